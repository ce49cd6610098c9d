"""Generate and judge trials, many in a batch. One that the cache has isn't generated again."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from msgspec import structs

from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.engine import batches
from steertui.engine.lane_group import LaneGroup, Row, Step, surprise
from steertui.engine.lanes import STEERED
from steertui.engine.options import Options
from steertui.engine.prompts import prompt_of
from steertui.model.chat.thinking import parts
from steertui.model.model import Model
from steertui.scoring import fluency
from steertui.scoring.judge import Judge, Judgement
from steertui.steering import easing
from steertui.steering.state import SteeringState
from steertui.trials.cache import Cache, Case, Sample, key
from steertui.trials.trial import Trial


@dataclass(frozen=True)
class Judged:
    trial: Trial
    sample: Sample
    judgement: Judgement
    thinking_score: float


@dataclass
class _Progress:
    """What is known of a group's first lane so far, beside its tokens."""

    surprise: list[float] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)
    gains: list[float] = field(default_factory=list)


class Runner:
    def __init__(
        self, model: Model, options: Options, cache: Cache | None = None, rows: int = 0, watch: bool = False
    ) -> None:
        """A batch has `rows` rows at most: by default, few enough to give way to a chat soon.

        With `watch`, each reply but a control is checked for fluency as it is written, and stopped once it has broken
        down. Otherwise that takes a second pass, which is made only where a score depends on it.
        """
        self.model, self.options, self._cache = model, options, cache or Cache()
        self._rows, self._watch = rows or model.batch_rows, watch

    def key(self, state: SteeringState) -> str:
        return key(self.options, state, self._watch)

    def samples(self, trials: Sequence[Trial]) -> Job[list[Sample]]:
        places = [(self.key(it.state), _case(it)) for it in trials]
        waiting: dict[tuple[Case, str], dict[int | None, Trial]] = defaultdict(dict)
        for trial, (name, case) in zip(trials, places, strict=True):
            if not self._cache.find(name, case):
                waiting[structs.replace(case, seed=None), name][case.seed] = trial
        groups: dict[LaneGroup, tuple[str, list[Case]]] = {}
        # Rows with one prompt share its prefill, so they go side by side.
        for (case, name), by_seed in sorted(waiting.items(), key=lambda item: item[0][0].prompt):
            state = next(iter(by_seed.values())).state
            for seeds in self._together(state, list(by_seed)):
                groups[self._group(case, name, state, seeds)] = (
                    name,
                    [structs.replace(case, seed=seed) for seed in seeds],
                )
        yield from self._run(list(groups), self.options, lambda group, seen: self._keep(group, *groups[group], seen))
        return [sample for place in places if (sample := self._cache.find(*place))]

    def traits(self, trials: Sequence[Trial], judge: Judge) -> Job[list[tuple[float, float]]]:
        """Score how much of the trait each answer shows, and each thinking."""
        samples = yield from self.samples(trials)
        keys = [judge.key(trial.prompt) for trial in trials]
        unscored = [it for it in zip(trials, samples, keys, strict=True) if it[2] not in it[1].traits]
        try:
            for trial, sample, name in unscored:
                if name not in sample.traits:  # Two trials may have one sample.
                    sample.traits[name] = (
                        judge.trait(trial.prompt, sample.answer),
                        judge.trait(trial.prompt, sample.thinking),
                    )
                    yield 1.0
        except UserError as error:
            raise UserError(f"{error} The finished trials are kept: run the command again to go on.") from None
        finally:
            if unscored:
                self._cache.save()
        return [sample.traits[name] for sample, name in zip(samples, keys, strict=True)]

    def judged(self, trials: Sequence[Trial], judge: Judge) -> Job[list[Judged]]:
        end = 1 if self._watch else 0.8
        traits = yield from subjob(self.traits(trials, judge), 0, end)
        samples = yield from self.samples(trials)
        with_trait = [sample for sample, scores in zip(samples, traits, strict=True) if any(scores)]
        yield from subjob(self.check_fluency([it for it in with_trait if it.fluent is None]), end, 1)
        results = []
        for trial, sample, (trait, of_thinking) in zip(trials, samples, traits, strict=True):
            judgement = judge.judgement(trial.prompt, sample.answer, trait, readable=sample.fluent is not False)
            results.append(Judged(trial, sample, judgement, of_thinking * judgement.readable))
            if trait and judgement.readable:  # The sentence encoder has run.
                yield 1.0
        return results

    def check_fluency(self, samples: Sequence[Sample]) -> Job[None]:
        """Have the unsteered model read each reply, and note whether it is fluent to its end."""
        groups: dict[LaneGroup, Sample] = {}
        for sample in {id(sample): sample for sample in samples}.values():
            row = Row(self._prompt(sample.case), given=sample.tokens, alternatives={0})
            groups[LaneGroup([row], lambda index: SteeringState(), self._easer())] = sample

        def note(group: LaneGroup, seen: _Progress) -> None:
            groups[group].fluent = self._is_fluent(groups[group].tokens, seen.surprise)

        longest = max((len(sample.tokens) for sample in samples), default=1)
        yield from self._run(list(groups), structs.replace(self.options, max_tokens=longest), note)

    def _together(self, state: SteeringState, seeds: Sequence[int | None]) -> list[Sequence[int | None]]:
        """Split one prompt's trials into groups. Unless the push is fixed, a control needs its steered lane."""
        if all(setting.adds and not setting.varies for setting in state.active().values()):
            return [[seed] for seed in seeds]
        controls, room = [seed for seed in seeds if seed is not None], max(1, self._rows - 2)
        return [[None, *controls[at : at + room]] for at in range(0, len(controls) or 1, room)]

    def _group(self, case: Case, name: str, state: SteeringState, seeds: Sequence[int | None]) -> LaneGroup:
        prompt, active = self._prompt(case), state.active().values()
        lanes = [Row(prompt, "directions") if seed is None else Row(prompt, "random", seed) for seed in seeds]
        watched = self._watch and seeds[STEERED] is None
        if seeds[STEERED] is None and (earlier := self._cache.find(name, case)):
            lanes[STEERED].given = earlier.tokens  # The controls must match the reply that was scored.
        if watched and not active:  # A plain reply is its own shadow.
            lanes[STEERED].alternatives = {0}
        has_shadow = any(watched or setting.varies for setting in active)
        return LaneGroup(lanes, lambda index: state, self._easer(), 0 if has_shadow else None)

    def _run(
        self, groups: Sequence[LaneGroup], options: Options, finish: Callable[[LaneGroup, _Progress], None]
    ) -> Job[None]:
        progress: dict[LaneGroup, _Progress] = defaultdict(_Progress)

        def on_step(group: LaneGroup, step: Step) -> None:
            if STEERED in step.tokens and step.ended.get(STEERED) != "end":
                self._observe(group, step, progress[group])

        done = 0
        for batch in batches.split(self.model, groups, options, self._rows):
            job = batches.run(self.model, batch, options, self.model.chunk, on_step)
            yield from subjob(job, done / len(groups), (done + len(batch)) / len(groups))
            for group in batch:
                finish(group, progress[group])
            self._cache.save()
            done += len(batch)

    def _observe(self, group: LaneGroup, step: Step, seen: _Progress) -> None:
        """Note a token of a group's first lane, and stop the lane if there is no more to learn from it."""
        lane, tokens = group.lanes[STEERED], group.tokens[STEERED]
        if step.gains:
            seen.gains.append(fmean(step.gains.values()))
        if logprobs := step.reading.shadow if step.reading else step.sampled[STEERED].logprobs.get(0):
            seen.surprise.append(surprise(logprobs))
            seen.pieces.append(self.model.chat.piece(tokens[-1]))
        last = slice(-fluency.STRETCH, None)
        broken = (
            self._watch
            and len(seen.surprise) > fluency.STRETCH
            and fluency.stretch_breakdown(tokens[last], seen.pieces[last], seen.surprise[last])
        )
        if broken or (lane.push == "none" and len(tokens) == len(lane.given)):
            lane.ending = lane.ending or "stopped"

    def _keep(self, group: LaneGroup, name: str, cases: Sequence[Case], seen: _Progress) -> None:
        chat, options = self.model.chat, self.options
        for number, (case, lane, ids) in enumerate(zip(cases, group.lanes, group.tokens, strict=True)):
            tokens = tuple(ids[:-1] if lane.ending == "end" else ids)
            text, capped = chat.reply_text(tokens), len(tokens) == options.max_tokens
            markers, starts_thinking = chat.markers(options.thinking), chat.opens_thinking(lane.prompt)
            thinking, answer = parts(text, markers, starts_thinking, unfinished=capped and options.thinking)
            sample = Sample(case, text[thinking].strip(), text[answer], tokens, capped)
            sample.gains, surprises = (tuple(seen.gains), seen.surprise) if number == STEERED else ((), [])
            # Without its surprise a loop still shows, and only a pushed reply can be strange to the model.
            fluent = self._is_fluent(tokens, surprises)
            if surprises or not fluent or name == self.key(SteeringState()):
                sample.fluent = fluent
            self._cache.add(name, sample)

    def _is_fluent(self, tokens: Sequence[int], surprises: Sequence[float]) -> bool:
        text, pieces = self.model.chat.reply_text(tokens), list(map(self.model.chat.piece, tokens))
        return bool(text.strip()) and not fluency.breakdown_anywhere(text, tokens, pieces, surprises)

    def _prompt(self, case: Case) -> tuple[int, ...]:
        return prompt_of(self.model.chat, self.options.changed(system=case.system or None), case.prompt)

    def _easer(self) -> easing.Easer:
        return easing.Easer(easing.USUAL, self.options.temperature, self.options.pushes_prompt)


def _case(trial: Trial) -> Case:
    return Case(trial.message, trial.seed if trial.state.active() else None, trial.system)


def plain_replies(model: Model, messages: Sequence[str], max_tokens: int) -> Job[list[Sample]]:
    """Generate the unsteered, greedy reply to each message."""
    return Runner(model, Options(max_tokens=max_tokens)).samples([*map(Trial, messages)])
