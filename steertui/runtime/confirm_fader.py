"""Answer "is this real?" for a fader as it stands, by the same rule as `steertui confirm`."""

from msgspec.structs import replace

from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.concepts.prompt_sets import normalised
from steertui.engine.options import Options
from steertui.evaluate import runs, summary
from steertui.evaluate.confirm import confirm
from steertui.evaluate.goal import FEWEST_PROMPTS, Goal
from steertui.evaluate.goal_trials import check_goal, open_goal
from steertui.model.sampling_settings import GREEDY
from steertui.runtime.runtime import Runtime
from steertui.runtime.service_events import Confirmed
from steertui.steering.state import Setting, SteeringState, best_setting

_PROMPTS = 12
_TOKENS = 48


def confirm_fader(runtime: Runtime, name: str, setting: Setting, options: Options) -> Job[Confirmed]:
    """A fader at 0 is confirmed at its best setting, or else at the top of its fluent range."""
    model = runtime.model
    concept, stored = runtime.directions.concept_and_stored(name)
    state = runtime.steering.state
    direction = state.directions[name]
    if not (concept.scorer or stored.by_layer.can_fit_scorer):
        raise UserError(
            f"Nothing says what {name} should do to a reply. Give its concept a `scorer`, or import it with --concept."
        )
    setting = replace(setting, on=True) if setting.moved else best_setting(direction) or Setting(direction.scale()[1])
    if setting.meter and setting.meter not in state.directions:
        raise UserError(f"The rule of {name} goes by {setting.meter}, which isn't built yet. Try again when it is.")
    seen = runs.read(runs.path_for(model.setup, name)).tuned_on
    prompts = [{"prompt": prompt} for prompt in concept.verdict_prompts() if normalised(prompt) not in seen][:_PROMPTS]
    if len(prompts) < FEWEST_PROMPTS:
        raise UserError(f"Too few prompts are left that {name} has never seen. Use `steertui confirm` with new ones.")
    short_greedy = replace(options.with_sampling(GREEDY), max_tokens=_TOKENS, seed=0, thinking=False, raw=False)
    goal = Goal(
        name, concept, short_greedy, prompts, sign=1 if setting.value > 0 and setting.definition.takes_strength else -1
    )
    check_goal(model, goal)
    with open_goal(model, goal, stored, model.batch_rows) as trials:
        confirmation = yield from confirm(trials, SteeringState({name: setting}, state.directions))
    return Confirmed(
        name, summary.verdict(confirmation), summary.confirmation_text(confirmation), confirmation.answer.works
    )
