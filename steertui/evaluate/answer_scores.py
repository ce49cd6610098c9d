"""Score given answers under the faders as they stand, in the steered, control and plain lanes."""

from collections.abc import Sequence

from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.engine.likelihood import AnswerScorer, answer_tokens
from steertui.engine.options import Options
from steertui.engine.prompts import prompt_of
from steertui.model.model import Model
from steertui.steering import pushes
from steertui.steering.state import SteeringState

_LANES = ("steered", "control", "plain")


def score_answers(
    model: Model, state: SteeringState, prompts: Sequence[str], answers: Sequence[Sequence[str]], options: Options
) -> Job[list[dict[str, object]]]:
    """List a record for each answer, with the log-probability of all its tokens in each lane."""
    for name, setting in state.active().items():
        if setting.varies:
            raise UserError(f"Answers are scored under a steady push, and {name} is at {setting}. Give it a number.")
    steered = pushes.steered(state)
    lanes = [steered, pushes.control(state, options.seed, steered), {}]
    encoded = [prompt_of(model.chat, options, prompt) for prompt in prompts]
    scorer, records = AnswerScorer(model, options, encoded), []
    for number, (ids, own_answers) in enumerate(zip(encoded, answers, strict=True)):
        job = scorer.score(ids, [answer_tokens(model, options, answer) for answer in own_answers], [lanes])
        scores = yield from subjob(job, number / len(prompts), (number + 1) / len(prompts))
        for answer, by_lane in zip(own_answers, scores.T.tolist(), strict=True):
            record: dict[str, object] = {"number": number + 1, "prompt": prompts[number], "answer": answer}
            records.append(record | dict(zip(_LANES, by_lane, strict=True)))
    return records
