"""Describe a fader to a page, with all that the page needs to draw and move it."""

import itertools
from collections.abc import Sequence
from functools import lru_cache

from steertui.engine.record.transcript import Reply
from steertui.sessions import pushed, tint
from steertui.steering.fader import Fader
from steertui.steering.state import Setting
from steertui.web.live_stream import Frame


@lru_cache(maxsize=512)
def describe(name: str, fader: Fader) -> Frame:
    direction, setting = fader.direction, fader.setting
    return {
        "name": name,
        "colour": tint.colour(name),
        "setting": setting,
        "value": fader.value,
        "label": str(setting),
        "rule": str(setting.rule or ""),
        "range": fader.fluent,
        "ends": (fader.marks(-1)[-1], fader.marks(1)[-1]),
        "marks": sorted({*fader.marks(-1, fader.value), *fader.marks(1, fader.value)}),
        "poles": direction and direction.poles,
    }


def pushes_of(reply: Reply) -> list[Frame]:
    """Describe each fader that has pushed a token of the steered lane. Its label has the settings that did, in turn."""
    faders = []
    for name, settings in pushed.settings_in_turn(reply).items():
        latest = Fader(reply.schedule[-1][1].directions[name], next(filter(None, reversed(settings))))
        faders.append(describe(name, latest) | {"label": _history(settings)})
    return faders


def _history(settings: Sequence[Setting | None]) -> str:
    """Name a fader's settings in turn. Of many, as a drag leaves, only the first, the strongest and the last."""
    steps = [setting for setting, _ in itertools.groupby(settings)]
    strongest = steps.index(max(filter(None, steps), key=lambda setting: abs(setting.value)))
    shown = range(len(steps)) if len(steps) <= 3 else (0, strongest, len(steps) - 1)
    words = (str(setting or 0) if at in shown else "…" for at, setting in enumerate(steps))
    return " → ".join(word for word, _ in itertools.groupby(words))
