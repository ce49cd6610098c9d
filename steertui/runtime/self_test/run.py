"""Load a model in a data folder that is thrown away afterwards, and run every check on it."""

import os
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

from steertui import __version__
from steertui.common import paths, signals
from steertui.common.errors import UserError, explain
from steertui.common.jobs import ProgressCallback
from steertui.model.model import Model
from steertui.model.setup import LoadOptions
from steertui.model.sources.source import parse
from steertui.runtime.self_test import checks
from steertui.runtime.self_test.network_watch import network_calls
from steertui.runtime.self_test.report import Outcome, Report, anonymous
from steertui.runtime.self_test.subject import FADER, BrokenPromiseError, fresh_runtime, generate_at
from steertui.runtime.steerable_model import load_model
from steertui.steering.state import Setting

_PROMISES = ("Live", "Precise", "Honest", "Reproducible", "Local", "Nothing lost")
_LIBRARIES = ("torch", "transformers", "numpy", "numba", "textual")


def run_self_test(load_options: LoadOptions, progress: ProgressCallback) -> Report:
    source, data_folder = parse(load_options.model, load_options.revision), paths.home()
    path = Path(source.name)
    with _temporary_home() as temporary, network_calls() as calls:
        folders = {data_folder: "<data folder>", temporary: "<temporary folder>"}
        hide = partial(anonymous, folders=folders | ({path: path.name} if path.is_absolute() else {}))
        try:
            downloads = not source.on_this_machine()
            model = load_model(load_options, progress)
        except Exception as error:  # This too may be pasted into a bug report.
            raise UserError(hide(explain(error))) from None
        if downloads:
            calls.clear()
        progress(f"Building {FADER}, and timing a reply", None)
        speed = _tokens_per_second(model)
        by_promise: dict[str, Callable[[Model], str]] = {
            "Live": checks.live,
            "Precise": checks.precise,
            "Honest": checks.honest,
            "Reproducible": checks.reproducible,
            "Nothing lost": checks.nothing_lost,
            "Local": partial(checks.local, network_calls=calls),  # It is the last, so it covers all the others.
        }
        outcomes = {}
        for promise, check in by_promise.items():
            progress(f"Checking: {promise}", None)
            passed, detail = _attempt(check, model)
            outcomes[promise] = Outcome(promise, passed, detail if passed else hide(detail))
    setup = model.setup
    versions = {"steertui": __version__, "python": platform.python_version()}
    return Report(
        versions=versions | {library: version(library) for library in _LIBRARIES},
        os=hide(platform.platform()),
        processor=setup.processor,
        device=setup.device,
        model=hide(setup.model),
        revision=setup.revision,
        precision=str(setup.precision),
        kernel=setup.kernel,
        threads=setup.threads,
        tokens_per_second=speed,
        promises=[outcomes[promise] for promise in _PROMISES],
        passed=all(outcome.passed for outcome in outcomes.values()),
    )


def _attempt(check: Callable[[Model], str], model: Model) -> tuple[bool, str]:
    try:
        return True, check(model)
    except BrokenPromiseError as error:
        return False, str(error)
    except Exception as error:  # The other checks still have something to say.
        return False, f"The check stopped. {explain(error)}"


def _tokens_per_second(model: Model) -> float | None:
    """Time a reply under a push, so that every lane has work of its own. If that fails, the checks will say why."""
    with suppress(Exception), fresh_runtime(model) as runtime:
        generate_at(runtime, Setting(1.0))  # The first reply warms the device up.
        return round(generate_at(runtime, Setting(1.0)).tokens_per_second(), 1)
    return None


@contextmanager
def _temporary_home() -> Iterator[Path]:
    before, folder = os.environ.get("STEERTUI_HOME"), tempfile.mkdtemp(prefix="steertui-test-")
    remove = partial(shutil.rmtree, folder, ignore_errors=True)
    signals.exit_hooks.append(remove)
    os.environ["STEERTUI_HOME"] = folder
    try:
        yield Path(folder)
    finally:
        if before is None:
            del os.environ["STEERTUI_HOME"]
        else:
            os.environ["STEERTUI_HOME"] = before
        remove()
        signals.exit_hooks.remove(remove)
