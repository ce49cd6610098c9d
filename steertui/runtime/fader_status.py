"""Say how a fader stands, in words that need no manual. The terminal and the desk both show these."""

from typing import Literal, NamedTuple

from steertui.common.text import one_line, signed
from steertui.directions.status import BuildStatus
from steertui.steering.fader import Fader
from steertui.steering.state import setting_at

RECOMMENDED_MARK = "*"


class FaderStatus(NamedTuple):
    label: str
    tone: Literal["muted", "accent", "good", "warning", "bad"]
    explanation: str = ""
    phrase: str = ""
    """A longer label, for where the explanation has no place."""


_VERDICTS = {
    "works": FaderStatus("✓ works", "good", "Tested: it beats a random push", "✓ works in tests"),
    "no effect found": FaderStatus(
        "no effect found", "muted", "Tested: no sure gain over random", "no effect found in tests"
    ),
    "untested": FaderStatus("untested", "muted", "Nothing here can score its replies", "effect untested"),
}


def fader_status(fader: Fader, build: BuildStatus | None, gain: float | None) -> FaderStatus:
    """Say what the setting does if that needs saying, or else how the direction stands. `gain` is a token's."""
    setting, mode = fader.setting, fader.setting.definition
    if not fader.direction:
        return direction_status(fader, build)
    if not setting.on:
        return FaderStatus("muted", "muted", "Muted, it doesn't push")
    if setting.rule:
        label = one_line(str(setting.rule)) if gain is None else f"pushing at {gain:.0%}"
        return FaderStatus(label, "accent", f"Its rule: {setting.rule}")
    if mode.gain and gain is not None:
        pushing = signed(round(gain * setting.value, 1))
        return FaderStatus(f"pushing {pushing}", "accent", f"This token got {gain:.0%} of the strength")
    if mode.name not in ("add", fader.direction.mode):  # Calibration has tried only these two.
        return FaderStatus(mode.status or mode.title, "accent", mode.explanation)
    return direction_status(fader, build)


def direction_status(fader: Fader, build: BuildStatus | None) -> FaderStatus:
    direction, stage, progress = fader.direction, build and build.stage, f"{build.progress if build else 0:.0%}"
    if not direction:
        if stage == "building":
            return FaderStatus(f"building {progress}", "warning", "The model is reading examples of the trait")
        if stage == "failed":
            return FaderStatus("failed", "bad", phrase="couldn't be built")
        return FaderStatus("not built yet", "muted", phrase="gets built when you move it")
    if stage == "held" and fader.setting.moved:
        return FaderStatus("zero to update", "warning", "Another version is waiting", "set to 0 to get another version")
    if direction.tuned is not None:
        tuned = f"tuned {setting_at(direction.tuned, direction.tuned_as)}"
        return FaderStatus(f"{RECOMMENDED_MARK} {tuned}", "accent", "Tuned by `steertui tune`", tuned)
    if not direction.calibrated:
        best = (
            f"Finding its best strength: {progress} done"
            if stage == "calibrating"
            else "Its best strength is not known yet"
        )
        return FaderStatus("provisional", "warning", f"Usable now. {best}", "provisional: its range is a guess")
    if not any(direction.fluent(direction.mode)):
        return FaderStatus("always garbles", "bad", "Every strength that was tried broke the replies")
    verdict = _VERDICTS[direction.verdict]
    if direction.verdict == "no effect found" and direction.recommended is not None:
        return verdict._replace(explanation=f"Even {RECOMMENDED_MARK}, its best try, didn't beat random")
    return verdict
