"""`steertui replay`"""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from steertui.cli import flags
from steertui.cli.chat import open_app
from steertui.errors import UserError
from steertui.model.catalog import short
from steertui.model.setup import Choice
from steertui.text import one_line, printable

if TYPE_CHECKING:
    from steertui.engine.transcript import Transcript


def _names() -> list[str]:
    from steertui.sessions import shelf

    return ["last", *shelf.by_name()]


def replay(
    session: Annotated[str | None, flags.names_or_paths(_names)] = None,
    /,
    *,
    verify: bool = False,
    export: Path | None = None,
    list_: Annotated[bool, Parameter(name="--list")] = False,
    model: Annotated[str | None, flags.A_MODEL] = None,
    loading: flags.Loading = flags.AUTO,
) -> int:
    """Play a logged session without its model. Try `steertui replay demo`.

    Args:
        session: A file, a name from the list, a title, or `last`. Without one, choose from the list.
        verify: Compute every lane again, and exit with 1 unless every token matches.
        export: Write a .html, .md or .csv file, or as .jsonl the session itself, to replay and verify elsewhere.
        list_: Print the sessions. With SESSION, only those that match its words.
        model: Write the same prompts and schedule with this model, as a new session. With --verify: where
            the session's model is, if its folder has moved.
    """
    from steertui.sessions import reader, shelf
    from steertui.ui.launch import Launch

    choice = loading.of(model)
    if session is None and (verify or export or model):
        raise UserError("Name a session: a file, `last`, or one from `steertui replay --list`.")
    if list_ or (session is None and not sys.stdout.isatty()):
        _list(session or "")
        return 0
    if session is None:
        return open_app(Launch(choice, browse=True))
    opened = reader.read(shelf.find(session))
    if not (verify or export or model):
        return open_app(Launch(choice, browse=True, session=opened))
    if opened.notice:
        print(printable(opened.notice), file=sys.stderr)
    if export:
        from steertui.sessions.export import export as write

        write(opened.transcript, opened.path, export)
        print(printable(f"Wrote {export}"), file=sys.stderr)
    if verify:
        from steertui.cli.verify import verify_session

        return verify_session(opened, choice)
    if model:
        _rerun(opened.transcript, choice)
    return 0


def _list(query: str) -> None:
    from steertui.sessions import shelf

    for entry in shelf.entries():
        if entry.matches(query):
            about = "(does not open)"
            if it := entry.summary:
                used = ",".join(it.directions) or "-"
                about = f"{it.time.astimezone():%Y-%m-%d %H:%M}  {short(it.model):<22}  {used:<14}  {it.label[:60]}"
            print(printable(f"{entry.path.stem:<24}  {about}".replace("\n", " ")))


def _rerun(transcript: "Transcript", choice: Choice) -> None:
    from steertui.cli.headless import Headless, Progress
    from steertui.directions import concepts
    from steertui.engine.state import Steering
    from steertui.studio.rerun import requests

    names = dict.fromkeys(name for reply in transcript.replies for name in reply.used())
    if lacking := names.keys() - concepts.fader_names():
        raise UserError(
            f"The session uses {min(lacking)}, and another model needs its concept, which isn't here. "
            f"Add it with: steertui directions build --model {choice.model} --concept FILE"
        )
    progress = Progress()
    headless = Headless(choice, Steering(), progress, stream=True)
    for name in names:
        headless.require(name)
    with closing(headless.bench.conversation) as conversation:
        for ask in requests(transcript):
            progress.say(f"> {one_line(ask.message)}")
            headless.write(ask, side_lanes=True)
        progress.say(f"Session, with the control and plain lanes: {conversation.path}")
