"""`steertui replay --verify` computes a session again, and reports whether every token matches."""

import itertools
from dataclasses import replace
from functools import partial

from steertui.cli.headless import Progress, load
from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.common.text import counted, printable
from steertui.model.model import Model
from steertui.model.planning import hardware
from steertui.model.setup import LoadOptions, Setup
from steertui.model.sources.catalog import short_name
from steertui.model.sources.gguf_files import GgufSource
from steertui.model.sources.source import parse
from steertui.sessions.consistency import Finding
from steertui.sessions.format import summarise
from steertui.sessions.reader import Session
from steertui.sessions.verify import differences, verify

_TIES_SHOWN = 5
_WHAT_IS_COVERED = (
    "That covers the prompts, pushes, texts, endings and readings. The times, the title, and the faders' poles, "
    "ranges and verdicts are no part of computing a reply, so they are only the log's word."
)


def verify_session(session: Session, requested: LoadOptions) -> int:
    progress, transcript = Progress(), session.transcript
    findings: list[Finding] = []
    setup_differences: dict[str, None] = {}
    longest = max(reply.started.longest_prompt() + len(reply.tokens) for reply in transcript.replies)
    requested = replace(requested, context=requested.context or max(16, longest + 1))
    for setup, replies in itertools.groupby(transcript.replies, key=lambda reply: reply.started.setup):
        model = _load_like(setup, requested, progress)
        if short_name(setup.model) != short_name(model.setup.model):
            progress.say(f"The log calls its model {setup.model}. It is checked against {model.setup.model}.")
        setup_differences |= dict.fromkeys(differences(setup, model.setup))
        for reply in replies:
            findings += run_to_end(verify(model, transcript, reply), partial(progress, f"Verifying reply {reply.id}"))
        del model
    if session.summary and session.summary != summarise(transcript, session.title):
        findings.append(Finding(len(transcript.replies) - 1, "the summary that lists show is not that of the replies"))
    progress.clear()
    tokens = sum(len(ids) - reply.first for reply in transcript.replies for ids in reply.ids)
    scores = sum(len(lane) for reply in transcript.replies for lane in reply.prompt_logprobs or ())
    ties = [finding for finding in findings if finding.near_tie]
    mismatches = [finding for finding in findings if not finding.near_tie]
    if mismatches:
        lines = [f"Not verified: {counted(len(mismatches), 'mismatch', 'mismatches')}. The first is at {mismatches[0]}"]
    elif ties:
        matching = tokens - len(ties)
        lines = [f"Verified up to rounding: {matching:,} of {tokens:,} tokens match, and no mismatch is real."]
    else:
        reply_count = counted(len(transcript.replies), "reply", "replies")
        checked = [f"{tokens:,} tokens"] if tokens or not scores else []
        checked += [f"{scores:,} scores of prompt tokens"] if scores else []
        lines = [f"Verified: all {' and '.join(checked)} match, in every lane of {reply_count}."]
    if ties:
        lines.append(f"{counted(len(ties), 'near-tie')}, which rounding alone can flip:")
        lines += [f"  {tie}" for tie in ties[:_TIES_SHOWN]]
    if setup_differences:
        lines += ["The set-ups differ:", *(f"  {difference}" for difference in setup_differences)]
    elif mismatches:
        lines.append("The set-ups are the same (revision, device, dtype, versions), so rounding is not the cause.")
    print(printable("\n".join(lines)))
    if not mismatches:
        rounding = " As the set-ups differ, readings need only agree up to rounding." if setup_differences else ""
        progress.say(_WHAT_IS_COVERED + rounding)
    return 1 if mismatches else 0


def _load_like(logged: Setup, requested: LoadOptions, progress: Progress) -> Model:
    """Load the logged model, device, precision and kernels, where this machine has them and no flag says otherwise."""
    model, device = requested.model or logged.model, requested.device
    requested = replace(requested, logged_revision=logged.revision)
    if isinstance(parse(model), GgufSource):  # Without a device, llama.cpp takes the GPU if it has one.
        device = "cpu" if device == "auto" and logged.device == "cpu" else device
        return load(replace(requested, model=model, device=device), progress)
    if logged.gguf:
        return load(requested, progress)
    dtype = logged.dtype if requested.dtype == "auto" else requested.dtype
    quantize = logged.quantize if requested.quantize == "auto" else requested.quantize
    if device == "auto" and quantize != "none":
        device = "cpu"
    elif device == "auto" and logged.device in hardware.devices():
        device = logged.device
    options = replace(requested, model=model, device=device, dtype=dtype, quantize=quantize)
    options = replace(options, round_inputs=logged.rounds_inputs, force_transformers=logged.backend != "fused")
    if not requested.model and not logged.revision.startswith("local-"):
        try:
            return load(replace(options, revision=logged.revision), progress)
        except UserError as error:
            progress.say(f"The logged revision doesn't load, so the current one is tried. {error}")
    return load(options, progress)
