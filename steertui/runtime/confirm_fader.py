"""Answer "is this real?" for a fader as it stands, by the same rule as `steertui confirm`."""

from msgspec.structs import replace

from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.concepts.prompt_sets import gist
from steertui.engine.options import Options
from steertui.evaluate import runs, summary
from steertui.evaluate.confirm import confirm
from steertui.evaluate.goal import FEWEST_PROMPTS, Goal
from steertui.evaluate.trial_runner import check_goal, open_runner
from steertui.model.sampling_settings import GREEDY
from steertui.runtime.runtime import Runtime
from steertui.runtime.service_events import Confirmed
from steertui.steering.state import Setting, best_setting

_PROMPTS = 12
_TOKENS = 48


def confirm_fader(runtime: Runtime, name: str, setting: Setting, options: Options) -> Job[Confirmed]:
    """A fader at 0 is confirmed at its best setting, or else at the top of its fluent range."""
    model = runtime.model
    concept, stored = runtime.directions.concept_and_stored(name)
    direction = runtime.steering.state.directions[name]
    if direction.vector != stored.by_layer.vectors[direction.layer].tobytes():
        raise UserError(f"A newer direction is waiting for {name}. Set the fader to 0 to take it, and ask again.")
    if not (concept.scorer or stored.by_layer.can_fit_scorer):
        raise UserError(
            f"Nothing says what {name} should do to a reply. Give its concept a `scorer`, or import it with --concept."
        )
    if not setting.adds:
        raise UserError(f"This test is of adding. Set the mode of {name} to add or ease, and ask again.")
    if not setting.value:
        setting = best_setting(direction) or Setting(direction.scale()[1])
    strength, eased = setting.value, setting.mode == "ease"
    seen = runs.read(runs.path_for(model.setup, name)).tuned_on
    prompts = [{"prompt": prompt} for prompt in concept.verdict_prompts() if gist(prompt) not in seen][:_PROMPTS]
    if len(prompts) < FEWEST_PROMPTS:
        raise UserError(f"Too few prompts are left that {name} has never seen. Use `steertui confirm` with new ones.")
    short_greedy = replace(options.with_sampling(GREEDY), max_tokens=_TOKENS, seed=0, thinking=False, raw=False)
    goal = Goal(name, concept, short_greedy, prompts, sign=1 if strength > 0 else -1)
    check_goal(model, goal)
    with open_runner(model, goal, stored.by_layer, model.batch_rows, baseline=direction.baseline) as runner:
        confirmation = yield from confirm(runner, direction.layer, strength, eased=eased)
    return Confirmed(
        name, summary.verdict(confirmation), summary.confirmation_text(confirmation), confirmation.answer.effect
    )
