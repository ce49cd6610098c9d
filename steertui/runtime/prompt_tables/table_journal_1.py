"""Find a journal of format 1, and the replies in it that are known to be of the present settings.

Its name is a digest of the model's setup, the first prompt's options, the faders and the file's texts.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from steertui.engine.batches import Schedule
from steertui.engine.record.events import ReplyStarted
from steertui.inputs.prompt_files import Prompt
from steertui.runtime.prompt_tables import table_journal
from steertui.runtime.prompt_tables.table_journal import LaneResult

# The fields that went into the digest, in their order. A field that is added later must not change it.
_SETUP = """model revision template device dtype kernel processor threads torch transformers quantize context
    kernel_version gguf"""
_OPTIONS = """system scope thinking max_tokens temperature top_k top_p min_p seed repetition_penalty loop_guard lanes
    raw prefill positions frequency_penalty presence_penalty"""
_DIRECTION = """name layer class_gap midpoint range poles verdict calibrated vector tuned others feature requests
    baseline eased_range recommended trained"""
_SETTING = "value on mode rule"


class _Record(LaneResult, frozen=True):
    number: int
    prompt: str
    system: str = ""


class _Batch(Struct):
    records: list[_Record]


def path_for(first: ReplyStarted, schedule: Schedule, prompts: Sequence[Prompt]) -> Path:
    options = first.options.changed(system=prompts[0].system.strip() or None)
    settings, *moves = (
        {name: _fields(setting, _SETTING) for name, setting in move.items()}
        for move in (schedule.start.settings, *(schedule.moves[token] for token in sorted(schedule.moves)))
    )
    directions = {name: _fields(it, _DIRECTION, type="direction") for name, it in schedule.start.directions.items()}
    work = (
        _fields(structs.replace(first.setup, context=None), _SETUP),
        _fields(options, _OPTIONS),
        _in_order({"settings": settings, "directions": directions}),
        list(zip(sorted(schedule.moves), moves, strict=True)),
        list(map(_texts, prompts)),
    )
    return table_journal.folder() / f"{table_journal.key(work)}.jsonl"


def read(path: Path, prompts: Sequence[Prompt]) -> dict[int, list[LaneResult]]:
    """List the finished lanes by the index of their prompt. Those of a reply that can't be trusted are none."""
    finished: dict[int, list[LaneResult]] = {}
    for record in (record for batch in table_journal.read(path, _Batch) for record in batch.records):
        if 0 <= (index := record.number - 1) < len(prompts):
            prompt, lanes = prompts[index], finished.setdefault(index, [])
            # If the first prompt has a system prompt of its own, nothing says what --system was for the others.
            is_known = bool(prompt.system or not prompts[0].system)
            if is_known and ((record.prompt,), record.system) == (prompt.turns, prompt.system):
                lanes.append(msgspec.convert(structs.asdict(record), LaneResult))
    return finished


def _texts(prompt: Prompt) -> dict[str, str]:
    texts = {**prompt.texts, "prompt": prompt.turns[0], "system": prompt.system}
    return {name: text.strip() for name, text in texts.items() if text.strip()}


def _fields(value: Struct, names: str, **tag: str) -> msgspec.Raw:
    fields = {name: getattr(value, name) for name in names.split()}
    return _in_order(tag | {name: field for name, field in fields.items() if field is not msgspec.UNSET})


def _in_order(fields: dict[str, object]) -> msgspec.Raw:
    """Encode the fields in the order given, as a struct's are, and any dictionary within them sorted."""
    encoded = {name: msgspec.Raw(msgspec.json.encode(it, order="deterministic")) for name, it in fields.items()}
    return msgspec.Raw(msgspec.json.encode(encoded))
