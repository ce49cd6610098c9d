"""Describe a fader to a page, in words that need no manual."""

from steertui.directions.status import BuildStatus
from steertui.sessions import tint
from steertui.steering import fader_steps
from steertui.steering.direction import PROVISIONAL_RANGE
from steertui.steering.state import SteeringState, moving_mode
from steertui.web.live_stream import Frame

_VERDICTS = {"works": "✓ works in tests", "no effect found": "no effect found in tests", "untested": "effect untested"}


def describe(name: str, state: SteeringState) -> Frame:
    direction, setting = state.directions.get(name), state.setting(name)
    mode = moving_mode(direction, setting)
    low, high = direction.scale(eased=mode == "ease") if direction else PROVISIONAL_RANGE
    return {
        "name": name,
        "colour": tint.colour(name),
        "setting": setting,
        "rule": str(setting.rule or ""),
        "range": direction.fluent(eased=mode == "ease") if direction else PROVISIONAL_RANGE,
        "moving": mode,
        "scale": (low, high),
        "step": fader_steps.fine_step(min(-low, high)),
        "poles": direction and direction.poles,
    }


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
    return _VERDICTS[direction.verdict] if any(direction.fluent(eased=True)) else "always garbles replies"
