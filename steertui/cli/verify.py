"""`steertui replay --verify`"""

import itertools
from dataclasses import replace
from functools import partial

from steertui.cli.headless import Progress, load
from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.common.text import counted, printable
from steertui.model import hardware
from steertui.model.model import Model
from steertui.model.setup import LoadOptions, Setup
from steertui.sessions.consistency import Finding
from steertui.sessions.format import summarise
from steertui.sessions.reader import Session
from steertui.sessions.verify import differences, verify

_SHOWN = 5
_SCOPE = (
    "That covers the prompts, pushes, texts, endings and readings. The times, the title, and the faders' poles, "
    "ranges and verdicts are no part of computing a reply, so they are only the log's word."
)


def verify_session(session: Session, asked: LoadOptions) -> int:
    progress, transcript = Progress(), session.transcript
    findings: list[Finding] = []
    differing: dict[str, None] = {}
    longest = max(len(reply.started.prompt_ids) + len(reply.tokens) for reply in transcript.replies)
    asked = replace(asked, context=asked.context or max(16, longest + 1))
    for setup, replies in itertools.groupby(transcript.replies, key=lambda reply: reply.started.setup):
        model = _load_like(setup, asked, progress)
        differing |= dict.fromkeys(differences(setup, model.setup))
        for reply in replies:
            findings += run_to_end(verify(model, transcript, reply), partial(progress, f"Verifying reply {reply.id}"))
        del model
    if session.summary and session.summary != summarise(transcript, session.title):
        findings.append(Finding(len(transcript.replies) - 1, "the summary that lists show is not that of the replies"))
    progress.clear()
    tokens = sum(len(ids) - reply.first for reply in transcript.replies for ids in reply.ids)
    ties, real = ([it for it in findings if it.near_tie == near] for near in (True, False))
    if real:
        lines = [f"Not verified: {counted(len(real), 'mismatch', 'mismatches')}. The first is at {real[0]}"]
    elif ties:
        lines = [
            f"Verified up to rounding: {tokens - len(ties):,} of {tokens:,} tokens match, and no mismatch is real."
        ]
    else:
        replied = counted(len(transcript.replies), "reply", "replies")
        lines = [f"Verified: all {tokens:,} tokens match, in every lane of {replied}."]
    if ties:
        lines += [
            f"{counted(len(ties), 'near-tie')}, which rounding alone can flip:",
            *(f"  {it}" for it in ties[:_SHOWN]),
        ]
    if differing:
        lines += ["The set-ups differ:", *(f"  {it}" for it in differing)]
    elif real:
        lines.append("The set-ups are the same (revision, device, dtype, versions), so rounding is not the cause.")
    print(printable("\n".join(lines)))
    if not real:
        progress.say(_SCOPE)
    return 1 if real else 0


def _load_like(logged: Setup, asked: LoadOptions, progress: Progress) -> Model:
    """The logged model, device, precision and kernels, as far as this machine has them and no flag says otherwise."""
    device = asked.device
    if device == "auto" and logged.device in hardware.devices():
        device = logged.device
    dtype = logged.dtype if asked.dtype == "auto" else asked.dtype
    quantize = logged.quantize if asked.quantize == "auto" else asked.quantize
    like = LoadOptions(
        asked.model or logged.model, device, dtype, None, quantize, asked.context, force_transformers=not logged.fused
    )
    if not asked.model and not logged.revision.startswith("local-"):
        try:
            return load(replace(like, revision=logged.revision), progress)
        except UserError as error:
            progress.say(f"The logged revision doesn't load, so the current one is tried. {error}")
    return load(like, progress)
