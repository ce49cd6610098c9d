"""`steertui replay` lists, plays, exports, verifies and reruns logged sessions."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from steertui.cli import flags
from steertui.cli.chat import PaceFlag, open_app
from steertui.common.errors import UserError
from steertui.common.text import one_line, printable
from steertui.model.setup import LoadOptions
from steertui.model.sources.catalog import short_name

if TYPE_CHECKING:
    from steertui.engine.record.transcript import Transcript


def _session_names() -> list[str]:
    from steertui.sessions import index

    return ["last", *index.by_name()]


def replay(
    session: Annotated[str | None, flags.names_or_paths(_session_names)] = None,
    /,
    *,
    verify: bool = False,
    export: Path | None = None,
    list_: Annotated[bool, Parameter(name="--list")] = False,
    model: Annotated[str | None, flags.A_MODEL] = None,
    pace: PaceFlag = None,
    loading: flags.LoadFlags = flags.AUTO,
) -> int:
    """Play a logged session without its model. Try `steertui replay demo`.

    Args:
        session: A file, a name from the list, a title, or `last`. Without one, choose from the list.
        verify: Compute every lane again, and exit with 1 unless every token matches.
        export: Write a .html, .md or .csv file, or as .jsonl the session itself, to replay and verify elsewhere.
        list_: Print the sessions. With SESSION, only those that match its words.
        model: Run the same prompts and schedule on this model, as a new session. With --verify: where
            the session's model is, if its folder has moved.
    """
    from steertui.runtime.pace import checked_rate
    from steertui.sessions import index, reader
    from steertui.ui.launch import Launch

    load_options = loading.of(model)
    checked_rate(pace or 0)  # The app would find a bad one only once a session is resumed.
    if session is None and (verify or export or model):
        raise UserError("Name a session: a file, `last`, or one from `steertui replay --list`.")
    if list_ or (session is None and not sys.stdout.isatty()):
        _print_sessions(session or "")
        return 0
    if session is None:
        return open_app(Launch(load_options, browse=True, pace=pace))
    opened = reader.read(index.find(session))
    if not (verify or export or model):
        return open_app(Launch(load_options, browse=True, session=opened, pace=pace))
    if opened.notice:
        print(printable(opened.notice), file=sys.stderr)
    if export:
        from steertui.sessions.export import export as export_session

        export_session(opened.transcript, opened.path, export)
        print(printable(f"Wrote {export}"), file=sys.stderr)
    if verify:
        from steertui.cli.verify import verify_session

        return verify_session(opened, load_options)
    if model:
        _rerun(opened.transcript, load_options)
    return 0


def _print_sessions(query: str) -> None:
    from steertui.sessions import index

    for entry in index.entries():
        if entry.matches(query):
            details = "(does not open)"
            if summary := entry.summary:
                time = f"{summary.time.astimezone():%Y-%m-%d %H:%M}"
                used = ",".join(summary.directions) or "-"
                details = f"{time}  {short_name(summary.model):<22}  {used:<14}  {summary.label[:60]}"
            print(printable(f"{entry.path.stem:<24}  {details}".replace("\n", " ")))


def _rerun(transcript: "Transcript", load_options: LoadOptions) -> None:
    from steertui.cli.headless import Progress, ReplyPrinter
    from steertui.concepts import concept_files
    from steertui.sessions.rerun import requests
    from steertui.steering.state import Steering

    names = dict.fromkeys(name for reply in transcript.replies for name in reply.used())
    if lacking := names.keys() - concept_files.fader_names():
        raise UserError(
            f"The session uses {min(lacking)}, and another model needs its concept, which isn't here. "
            f"Add it with: steertui directions build --model {load_options.model} --concept FILE"
        )
    progress = Progress()
    printer = ReplyPrinter(load_options, Steering(), progress, stream=True)
    printer.prepare(names)
    with closing(printer.runtime.conversation) as conversation:
        for request in requests(transcript):
            progress.say(f"> {one_line(request.message)}")
            printer.generate(request, side_lanes=True)
        progress.say(f"Session, with the control and plain lanes: {conversation.path}")
