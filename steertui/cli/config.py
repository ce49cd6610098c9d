"""`steertui config` starts and checks the config file. The other commands get their defaults from it here."""

import json
import sys
from typing import TYPE_CHECKING

from cyclopts import App, ArgumentCollection
from cyclopts.config import Dict

from steertui.common import files, paths
from steertui.common.errors import UserError
from steertui.engine import lanes
from steertui.engine.options import CHAT, DEFAULTS, offered_in
from steertui.model.sampling_settings import GREEDY

if TYPE_CHECKING:
    from steertui.ui.keymap import Keymap

_TEMPLATE = """\
# Defaults for steertui. Remove the # from a line to use it. A flag on the command line wins.

# model: smol
# device: auto
# dtype: auto
# quantize: auto
# context: 4096

{options}

# pace: 0  # The most tokens a second in the app. 6 is reading speed, and 0 is full speed.
# theme: auto  # dark, light or terminal

# A command takes one key, or a list of keys.
keys:
"""


def config() -> None:
    """Print the config file's path, and check the file. If there is none, start one that lists every setting."""
    path = paths.config()
    if is_new := not path.exists():
        files.replace(path, _template().encode())
    print(path, flush=True)
    keys_and_theme()
    print("Started it, with every setting behind a #." if is_new else "No fault found in it.", file=sys.stderr)


def fill_in(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Fill in the flags that a command has from the file, where the command line leaves them out."""
    by_flag = {argument.name: argument for argument in arguments}
    # A listing covers every model, so it takes no default.
    if "--model" not in by_flag or "list" in commands or not paths.config().exists():
        return
    if commands == ("doctor",) and not by_flag["--test"].tokens:  # It must work even if the file is broken.
        return
    from steertui.cli.config_file import read

    values = read().flags()
    if commands == ("doctor",):  # The test has a small model of its own.
        values.pop("model", None)
    if commands == ("sweep",):  # A measurement doesn't change with how the user likes to chat.
        values = {key: value for key, value in values.items() if key not in ("scope", "system")}
    if commands == ("replay",):  # Verifying follows the log, and a default model would turn playing into a rerun.
        values = {} if by_flag["--verify"].tokens else {key: value for key, value in values.items() if key != "model"}
    Dict(values, source=str(paths.config()), allow_unknown=True, use_commands_as_keys=False)(app, commands, arguments)


def keys_and_theme() -> tuple["Keymap", str]:
    from steertui.ui.keymap import Keymap

    if not paths.config().exists():  # The file's reader takes a tenth of a second to import.
        return Keymap(), "auto"
    from steertui.cli.config_file import read

    settings = read()
    try:
        return Keymap(settings.keys), settings.theme
    except UserError as error:
        raise UserError(f"{paths.config()}, under `keys`: {error}") from None


def _template() -> str:
    from steertui.ui.keymap import Keymap
    from steertui.ui.keys import GROUPS

    examples, options = DEFAULTS.with_sampling(GREEDY).changed(lanes=lanes.chosen_kinds(None)), []
    for name, option in offered_in(CHAT).items():
        unset = f" Without it: {option.unset}." if option.unset else ""
        options.append(f"## {option.help}{unset}\n# {name}: {json.dumps(getattr(examples, name))}")
    keymap, lines = Keymap(), []
    for title, commands in GROUPS.items():
        lines.append(f"\n  ## {title}")
        for command in commands:
            keys = ", ".join(repr(key) if len(key) == 1 else key for key in keymap.keys_of(command.name))
            lines.append(f"  # {f'{command.name}: [{keys}]':<32} # {command.title}")
    return _TEMPLATE.format(options="\n".join(options)) + "\n".join(lines) + "\n"
