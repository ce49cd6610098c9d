"""Generate every lane for every prompt of a table. A run that is stopped goes on from its last finished batch."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from msgspec import structs

from steertui.common import files, notices, paths, table_writer
from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.engine import many_replies
from steertui.engine.events import ReplyStarted
from steertui.engine.many_replies import Schedule
from steertui.engine.planning import plan
from steertui.engine.requests import MessageRequest
from steertui.engine.transcript import Reply, Transcript
from steertui.runtime.runtime import Runtime

Record = dict[str, object]
FORMAT = 1


class _Versioned(msgspec.Struct):
    format: int


class _Batch(_Versioned):
    """One line of the journal."""

    records: list[Record]


class PromptTable:
    def __init__(self, runtime: Runtime, rows: Sequence[Mapping[str, str]], request: MessageRequest) -> None:
        """Each row has a `prompt`, and perhaps a `system`. `request` has the options and the moves for all of them."""
        self._model, self._rows = runtime.model, rows
        names, state = runtime.prepare(request), runtime.steering.state
        used = {name: state.directions[name] for name in sorted(names)}
        self._schedule = Schedule(replace(state, directions=used), request.moves)
        self._planned: list[ReplyStarted] = []
        for number, row in enumerate(rows, 1):
            own = replace(request, message=row["prompt"], options=request.options.changed(system=row.get("system")))
            try:
                self._planned.append(plan(self._model, Transcript(), own, state))
            except UserError as error:
                raise UserError(f"Prompt {number}: {error}") from None
        self.records: list[Record] = []

    def generate(self) -> Iterator[list[Record] | float]:
        """Go on after the records that there are. Yield the share that is done, and each batch's new records."""
        count, done = len(self._planned), len(self.records) // len(self._planned[0].lanes)
        for batch in many_replies.batches(self._model, self._planned[done:], self._schedule):
            job = many_replies.generate_batch(self._model, batch, self._schedule)
            replies = yield from subjob(job, done / count, (done + len(batch)) / count)
            records = [record for number, reply in enumerate(replies, done) for record in self._records(number, reply)]
            self.records += records
            done += len(batch)
            yield records

    def write(self, out: Path) -> Job[None]:
        """Write the table, even if the run is stopped. Until it is whole, a journal holds each finished batch."""
        with self._journal() as journal:
            self.records = _finished_records(journal)
            earlier = table_writer.encode(out, self.records) if self.records else None
            if self.records:
                notices.show(f"Going on after prompt {self.records[-1]['number']} of {len(self._rows):,}.")
            try:
                for step in self.generate():
                    if isinstance(step, list):
                        _append(journal, step)
                    else:
                        yield step
            finally:
                if self.records:
                    is_ours = out.is_file() and out.read_bytes() == earlier
                    (files.export if is_ours else files.export_keeping)(out, table_writer.encode(out, self.records))
            journal.unlink()

    @contextmanager
    def _journal(self) -> Iterator[Path]:
        """Give the journal of exactly this work. Any change of model, prompts, faders or options has another."""
        schedule, first = self._schedule, self._planned[0]
        # The context, and the size of a batch, follow the memory that happens to be free.
        work = (
            structs.replace(first.setup, context=None),
            first.options,
            schedule.start,
            sorted(schedule.moves.items()),
            self._rows,
        )
        key = hashlib.sha256(msgspec.json.encode(work, order="deterministic")).hexdigest()[:24]
        path = paths.home() / "unfinished" / f"{key}.jsonl"
        if not path.exists():
            files.replace(path, b"")
        try:
            with FileLock(path.with_name(f".{key}.lock"), timeout=0):
                yield path
        except Timeout:
            raise UserError("Another steertui is generating this very table. Wait for it to end.") from None

    def _records(self, number: int, reply: Reply) -> Iterator[Record]:
        row, settings = self._rows[number], self._schedule.start.active()
        moves = [
            f"{token}:{name}={setting}"
            for token, move in sorted(self._schedule.moves.items())
            for name, setting in move.items()
        ]
        faders = ", ".join([*(f"{name}={setting}" for name, setting in settings.items()), *moves])
        for lane, spec in enumerate(reply.started.lanes):
            thinking, answer = reply.thinking_and_answer(lane)
            record: Record = {"number": number + 1, "prompt": row["prompt"], "lane": spec.kind, "text": answer}
            record |= {
                "thinking": thinking,
                "ending": reply.endings[lane],
                "tokens": len(reply.ids[lane]),
                "faders": faders,
            }
            yield record | {
                f"given_{name}" if name in record else name: cell for name, cell in row.items() if name != "prompt"
            }


def _finished_records(journal: Path) -> list[Record]:
    """Read the journal, and cut off a last line that a crash has left unfinished."""
    finished: list[Record] = []
    length = 0
    with suppress(msgspec.DecodeError):
        for line in journal.read_bytes().split(b"\n")[:-1]:
            if (found := msgspec.json.decode(line, type=_Versioned).format) > FORMAT:
                raise UserError(
                    f"{journal} has format {found}, and this steertui reads up to {FORMAT}. Upgrade steertui."
                )
            finished += msgspec.json.decode(line, type=_Batch).records
            length += len(line) + 1
    os.truncate(journal, length)
    return finished


def _append(journal: Path, records: list[Record]) -> None:
    with journal.open("ab") as file:
        file.write(msgspec.json.encode(_Batch(FORMAT, records)) + b"\n")
