"""Say how a fader stands: in a few words for its line, and in a sentence for when it is selected."""

from typing import Literal, NamedTuple

from steertui.common.text import one_line, signed
from steertui.directions.status import BuildStatus
from steertui.steering.direction import Direction
from steertui.steering.state import Setting

RECOMMENDED_MARK, UNFLUENT_MARK = "*", "~"


class FaderStatus(NamedTuple):
    label: str
    tone: Literal["muted", "accent", "good", "warning", "bad"]
    explanation: str = ""


_VERDICTS = {
    "works": FaderStatus("✓ works", "good", "Tested: it beats a random push"),
    "no effect found": FaderStatus("no effect found", "muted", "Tested: no sure gain over random"),
    "untested": FaderStatus("untested", "muted", "Nothing here can score its replies"),
}


def fader_status(
    direction: Direction | None, setting: Setting, status: BuildStatus | None, share: float | None
) -> FaderStatus:
    """`share` is how much of its strength a fader that varies gave the token in view."""
    stage, progress = (status.stage, f" {status.share:.0%}") if status else ("", "")
    if not direction:
        if stage == "building":
            return FaderStatus(f"building{progress}", "warning", "The model is reading examples of the trait")
        return FaderStatus("failed", "bad") if stage == "failed" else FaderStatus("not built yet", "muted")
    if not setting.on:
        return FaderStatus("muted", "muted", "Muted, it doesn't push")
    if setting.rule:
        label = one_line(str(setting.rule)) if share is None else f"rule gives {share:.0%}"
        return FaderStatus(label, "accent", f"Its rule: {setting.rule}")
    if setting.mode == "ease" and share is not None:
        pushing = signed(round(share * setting.value, 1))
        return FaderStatus(f"pushing {pushing}", "accent", f"This token got {share:.0%} of the strength")
    # The verdict and the range are those of adding.
    if setting.mode == "clamp":
        return FaderStatus("trait held", "accent", "It is held at this level, whatever the text")
    if setting.mode == "ablate":
        return FaderStatus("trait removed", "accent", "The model's own use of the trait is taken out")
    if stage == "held" and setting.moved:
        return FaderStatus("zero to update", "warning", "A better version is waiting")
    if direction.tuned is not None:
        return FaderStatus(f"* tuned {signed(direction.tuned)}", "accent", "Tuned by `steertui tune`")
    if not direction.calibrated and stage == "calibrating":
        return FaderStatus("provisional", "warning", f"Usable now. Finding its best strength:{progress} done")
    if not direction.calibrated:
        return FaderStatus("provisional", "warning", "Usable now. Its best strength is not known yet")
    if not any(direction.fluent(direction.mode)):
        return FaderStatus("always garbles", "bad", "Every strength that was tried broke the replies")
    if direction.verdict == "no effect found" and direction.recommended is not None:
        return FaderStatus(direction.verdict, "muted", f"Even {RECOMMENDED_MARK}, its best try, didn't beat random")
    return _VERDICTS[direction.verdict]
