"""The modes, which are the ways in which a fader can push. To add one, describe it in a file and list it here."""

from steertui.steering.modes.ablate import ABLATE
from steertui.steering.modes.add import ADD
from steertui.steering.modes.clamp import CLAMP
from steertui.steering.modes.ease import EASE
from steertui.steering.modes.mode import Mode

MODES: dict[str, Mode] = {mode.name: mode for mode in (ADD, CLAMP, ABLATE, EASE)}
