"""Generate every lane for every prompt of a table. A run that is stopped goes on from its last finished batch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from msgspec import structs

from steertui.common import files, notices, table_writer
from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.common.text import counted
from steertui.engine import batches
from steertui.engine.batches import Schedule
from steertui.engine.lanes import STEERED
from steertui.engine.planning import plan
from steertui.engine.record.events import ReplyStarted
from steertui.engine.record.transcript import Reply, Transcript
from steertui.engine.requests import MessageRequest
from steertui.inputs.prompt_files import Prompt
from steertui.runtime.prompt_tables import table_journal, table_journal_1
from steertui.runtime.prompt_tables.table_journal import FORMAT, Batch, LaneResult, Results
from steertui.runtime.runtime import Runtime

Record = dict[str, object]


class PromptTable:
    def __init__(self, runtime: Runtime, prompts: Sequence[Prompt], request: MessageRequest) -> None:
        """`request` has the options and the moves for all the prompts."""
        self._model, self._prompts, self._request = runtime.model, prompts, request
        names, self._state = runtime.prepare(request), runtime.steering.state
        used = {name: self._state.directions[name] for name in sorted(names)}
        self._schedule = Schedule(replace(self._state, directions=used), request.moves)
        self._time = datetime.now()
        self._answers: list[list[list[LaneResult]]] = [[] for _ in prompts]
        """The lanes of each finished turn of each prompt."""
        self.total = sum(len(prompt.turns) for prompt in prompts)

    @property
    def done(self) -> int:
        """How many of the `total` turns are answered."""
        return sum(map(len, self._answers))

    def generate(self) -> Iterator[Results | float]:
        """Answer each prompt's next turn until none is left. Yield the progress, and each batch's replies."""
        done = self.done
        while waiting := [index for index, prompt in enumerate(self._prompts) if prompt.turns[self._turn(index) :]]:
            planned, indices = [self._plan(index) for index in waiting], iter(waiting)
            for size, job in batches.replies(self._model, planned, self._schedule):
                replies = yield from subjob(job, done / self.total, (done + size) / self.total)
                results = list(map(_lanes, replies))
                for lanes in results:
                    self._answers[next(indices)].append(lanes)
                done += size
                yield {_key(reply.started): lanes for reply, lanes in zip(replies, results, strict=True)}

    def write(self, out: Path) -> Job[None]:
        """Write the table, even if the run is stopped. Until it is whole, a journal holds each finished batch."""
        settings = self._settings()
        with table_journal.opened(out, settings) as journal:
            old_journal = table_journal_1.path_for(self._plan(0), self._schedule, self._prompts)
            self._resume(table_journal.read(journal, Batch), old_journal)
            earlier = table_writer.encode(out, self.records()) if self.done else None
            try:
                for step in self.generate():
                    if isinstance(step, dict):
                        table_journal.append(journal, Batch(FORMAT, self._time, settings, step))
                    else:
                        yield step
            finally:
                if self.done:
                    is_ours = out.is_file() and out.read_bytes() == earlier
                    (files.export if is_ours else files.export_keeping)(out, table_writer.encode(out, self.records()))
            journal.unlink()
            old_journal.unlink(missing_ok=True)

    def records(self) -> list[Record]:
        """List a record for each lane of each finished turn."""
        moves = sorted(self._schedule.moves.items())
        faders = [f"{name}={setting}" for name, setting in self._schedule.start.active().items()]
        faders += [f"{token}:{name}={setting}" for token, move in moves for name, setting in move.items()]
        records: list[Record] = []
        for number, (prompt, answers) in enumerate(zip(self._prompts, self._answers, strict=True), 1):
            for turn, (message, lanes) in enumerate(zip(prompt.turns, answers, strict=False), 1):
                for lane in lanes:
                    record: Record = {"number": number, **({"turn": turn} if self.total > len(self._prompts) else {})}
                    record |= {"prompt": message, **structs.asdict(lane), "faders": ", ".join(faders)}
                    record |= {"system": prompt.system} if prompt.system else {}
                    for heading, cell in prompt.others.items():
                        while heading in record or heading.lower() in (*record, "system"):
                            heading = f"given_{heading}"
                        record[heading] = cell
                    records.append(record)
        return records

    def _turn(self, index: int) -> int:
        return len(self._answers[index])

    def _plan(self, index: int) -> ReplyStarted:
        """Plan a prompt's next turn. As in a chat, every lane of it follows the steered lane's earlier replies."""
        prompt, turn, options = self._prompts[index], self._turn(index), self._request.options
        replies = [options.prefill + lanes[STEERED].text for lanes in self._answers[index]]
        request = replace(
            self._request,
            message=prompt.turns[turn],
            options=options.changed(system=prompt.system or None),
            history=(*prompt.history, *zip(prompt.turns, replies, strict=False)),
            now=self._time,
        )
        try:
            return plan(self._model, Transcript(), request, self._state)
        except UserError as error:
            raise UserError(f"Prompt {index + 1}{f', turn {turn + 1}' if turn else ''}: {error}") from None

    def _settings(self) -> dict[str, str]:
        """Digest what all the replies share. The context follows free memory, so `_fits` compares it for each reply."""
        settings = structs.asdict(structs.replace(self._model.setup, context=None))
        settings |= structs.asdict(self._request.options)
        settings |= {"end token": sorted(self._model.end_tokens), "fader": self._schedule.start}
        settings |= {"move": sorted(self._schedule.moves.items())}
        return {name: table_journal.key(value) for name, value in settings.items()}

    def _resume(self, lines: Sequence[Batch], old_journal: Path) -> None:
        """Take each reply from the journals that would be generated again just so, and say how many those are."""
        old = table_journal_1.read(old_journal, self._prompts) if old_journal.exists() else {}
        if not lines and not old:
            return
        self._time = lines[-1].time if lines else datetime.fromtimestamp(old_journal.stat().st_mtime)
        finished = {_key(self._plan(index)): lanes for index, lanes in old.items()}
        finished |= {key: lanes for batch in lines for key, lanes in batch.replies.items()}
        unused = set(finished)
        for index, prompt in enumerate(self._prompts):
            while prompt.turns[self._turn(index) :]:
                started = self._plan(index)
                if not self._fits(started, lanes := finished.get(key := _key(started), [])):
                    break
                self._answers[index].append(lanes)
                unused.discard(key)
        if unused:
            notices.show(
                f"This leaves out {counted(len(unused), 'reply', 'replies')} of the stopped run, whose prompt, system "
                "prompt or context may not be what it is now."
            )
        if self.done:
            notices.show(f"Going on after prompt {self.done:,} of {self.total:,}.")
        else:
            self._time = datetime.now()

    def _fits(self, started: ReplyStarted, lanes: Sequence[LaneResult]) -> bool:
        """Tell whether each lane is there, and would end where it did under the present context."""
        room = self._model.context - started.longest_prompt()
        fitting = [lane.tokens == room if lane.ending == "context" else lane.tokens <= room for lane in lanes]
        return len(lanes) == len(started.lanes) and all(fitting)


def _key(started: ReplyStarted) -> str:
    return table_journal.key((started.options, started.prompts()))


def _lanes(reply: Reply) -> list[LaneResult]:
    results = []
    for lane, spec in enumerate(reply.started.lanes):
        thinking, answer = reply.thinking_and_answer(lane)
        results.append(LaneResult(spec.kind, answer, thinking, reply.endings[lane], len(reply.ids[lane])))
    return results
