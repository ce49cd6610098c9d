"""Join a goal, its direction and its run file, so that a search can ask for judged trials."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from steertui.common.digest import digest
from steertui.common.errors import UserError
from steertui.common.jobs import Job, ProgressCallback, subjob
from steertui.directions.storage.stored_direction import StoredDirection
from steertui.engine import batches
from steertui.engine.asking import with_request
from steertui.evaluate import earlier_runs, goal_scorers, runs
from steertui.evaluate.goal import Goal, one_token_error
from steertui.evaluate.runs import Run
from steertui.model.model import Model
from steertui.scoring.encoder import load_encoder
from steertui.scoring.judge import Judge, judge_of
from steertui.steering.direction import Direction
from steertui.steering.state import SteeringState, setting_at
from steertui.trials.runner import Judged, Runner
from steertui.trials.trial import Trial


@contextmanager
def open_goal(
    model: Model,
    goal: Goal,
    stored: StoredDirection,
    rows: int = batches.ROWS,
    report: ProgressCallback = lambda doing, progress: None,
) -> Iterator["GoalTrials"]:
    path = runs.path_for(model.setup, goal.concept.name)
    with runs.opened(path) as run:
        yield GoalTrials(model, goal, stored, run, path, rows, report)


def check_goal(model: Model, goal: Goal) -> None:
    """Refuse a goal that is impossible on this model, for a reason that the goal file alone doesn't show."""
    if (last := max(goal.layers, default=0)) >= model.layer_count:
        raise UserError(f"The goal names layer {last}, and this model has layers 0 to {model.layer_count - 1}.")
    options = goal.options
    for row in (*goal.tuning, *goal.confirmation, *goal.tricks):
        length = len(
            model.chat.prompt(with_request(row["prompt"], goal.request), options.system, thinking=options.thinking)
        )
        if length + options.max_tokens > model.context:
            raise UserError(
                f"{row['prompt'][:60]!r} takes {length:,} tokens and its reply up to {options.max_tokens:,}, but "
                f"the model reads {model.context:,} at most. Shorten it, or lower `max_tokens`."
            )
        if answer := goal.scorer and goal.scorer.expected(row):
            if options.scope == "generated" and not options.thinking and len(model.chat.encode(answer)) == 1:
                raise one_token_error(f"the answer {answer!r} is one token")
            if len(model.chat.encode(answer)) > options.max_tokens:
                raise UserError(f"This goal can't work: the answer {answer[:60]!r} is longer than `max_tokens`.")


class GoalTrials:
    def __init__(
        self,
        model: Model,
        goal: Goal,
        stored: StoredDirection,
        run: Run,
        path: Path,
        rows: int,
        report: ProgressCallback,
    ) -> None:
        self.goal, self.stored, self.run, self.path, self._report = goal, stored, run, path, report
        self.meters: Mapping[str, Direction] = {}
        """The direction of any other fader that the rule of the goal's mode goes by."""
        self._judge: Judge | None = None
        if goal.scorer:
            self.scorer = goal.scorer.digest(goal.folder)
        elif goal.concept.scorer or stored.by_layer.can_fit_scorer:
            self.scorer = digest((goal.concept.digest(), goal.sign, *([] if goal.concept.scorer else ["by meaning"])))
        else:
            raise UserError(
                f"The two sides of {goal.concept.name} have the same texts, so they can't score a reply. "
                "Give the goal a `scorer`."
            )
        for direction in (stored, stored.at_one_layer()):
            earlier_runs.refile(run, goal.options, direction, self.scorer)
        self.cache = runs.cache_of(path, run)
        self.runner = Runner(model, goal.options, self.cache, rows)

    def state(self, layer: int, strength: float) -> SteeringState:
        """Push at one layer alone, in the goal's mode."""
        direction = self.stored.at_one_layer().direction(layer)
        settings = {direction.name: setting_at(strength, self.goal.mode)}
        return SteeringState(settings, {**self.meters, direction.name: direction})

    def judged(self, lanes: Sequence[Sequence[Trial]]) -> Job[list[list[Judged]]]:
        """Generate and judge lists of trials together."""
        self._judge = self._judge or (yield from subjob(self._make_judge(), 0, 0))
        judged = iter((yield from self.runner.judged([trial for lane in lanes for trial in lane], self._judge)))
        return [[next(judged) for _ in lane] for lane in lanes]

    def _make_judge(self) -> Job[Judge]:
        goal, by_layer = self.goal, self.stored.by_layer
        if not (spec := goal.scorer):
            trait = goal.concept.trait_of(goal.sign, by_layer.positive, by_layer.negative)
            return (yield from judge_of(trait, goal.must_answer))
        rows = (*goal.tuning, *goal.confirmation, *goal.tricks)
        expected = {row["prompt"]: answer for row in rows if (answer := spec.expected(row))}
        scorer = goal_scorers.make(spec, expected, goal.folder, self.runner.model, self._report)
        encoder = (yield from load_encoder()) if goal.must_answer and not expected else None
        # Earlier releases kept the scores of two poles on another scale.
        return Judge(scorer, self.scorer + " from neither pole" * bool(spec.opposite), encoder, expected)
