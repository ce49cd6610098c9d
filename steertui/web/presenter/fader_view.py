"""Describe a fader to a page, in words that need no manual."""

import itertools
from collections.abc import Sequence

from steertui.directions.status import BuildStatus
from steertui.engine.lanes import STEERED
from steertui.engine.record.transcript import Reply
from steertui.sessions import tint
from steertui.steering import fader_steps
from steertui.steering.direction import PROVISIONAL_RANGE
from steertui.steering.state import Setting, SteeringState, moving_mode
from steertui.web.live_stream import Frame

_VERDICTS = {"works": "✓ works in tests", "no effect found": "no effect found in tests", "untested": "effect untested"}


def describe(name: str, state: SteeringState) -> Frame:
    direction, setting = state.directions.get(name), state.setting(name)
    mode = moving_mode(direction, setting)
    low, high = direction.scale(mode) if direction else PROVISIONAL_RANGE
    return {
        "name": name,
        "colour": tint.colour(name),
        "setting": setting,
        "label": str(setting),
        "rule": str(setting.rule or ""),
        "range": direction.fluent(mode) if direction else PROVISIONAL_RANGE,
        "moving": mode,
        "scale": (low, high),
        "step": fader_steps.fine_step(min(-low, high)),
        "poles": direction and direction.poles,
    }


def pushes_of(reply: Reply) -> list[Frame]:
    """Describe each fader that has pushed a token of the steered lane. Its label has the settings that did, in turn."""
    first, count = 0 if reply.started.options.pushes_prompt else 1, len(reply.ids[STEERED])
    starts = sorted({max(first, index) for index, _ in reply.schedule})
    states = [reply.state_at(start) for start in starts if start < count]
    active = [state.active() for state in states]
    latest = {name: state for state, settings in zip(states, active, strict=True) for name in settings}
    return [
        describe(name, state) | {"label": _history([settings.get(name) for settings in active])}
        for name, state in sorted(latest.items())
    ]


def _history(settings: Sequence[Setting | None]) -> str:
    """Name a fader's settings in turn. Of many, as a drag leaves, only the first, the strongest and the last."""
    steps = [setting for setting, _ in itertools.groupby(settings)]
    strongest = steps.index(max(filter(None, steps), key=lambda setting: abs(setting.value)))
    shown = range(len(steps)) if len(steps) <= 3 else (0, strongest, len(steps) - 1)
    words = (str(setting or 0) if at in shown else "…" for at, setting in enumerate(steps))
    return " → ".join(word for word, _ in itertools.groupby(words))


def status_label(name: str, state: SteeringState, status: BuildStatus | None) -> str:
    direction, stage = state.directions.get(name), status.stage if status else "waiting"
    if not direction:
        if status and stage == "building":
            return f"being built, {status.share:.0%}"
        return "couldn't be built" if stage == "failed" else "gets built when you move it"
    if stage == "held" and state.setting(name).moved:
        return "set to 0 to get a better version"
    if not direction.calibrated:
        return "provisional: its range is a guess"
    return _VERDICTS[direction.verdict] if any(direction.fluent(direction.mode)) else "always garbles replies"
