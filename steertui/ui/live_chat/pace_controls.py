"""The pace of the user's own replies, as the keyboard works it. A newcomer's first reply comes at reading speed."""

import math
from contextlib import suppress

from steertui.common import files, paths
from steertui.common.errors import UserError
from steertui.engine.requests import MessageRequest
from steertui.runtime.pace import FULL_SPEED, READING_SPEED, Pace
from steertui.ui.live_chat.state import LiveState

_RATES = (1.0, 3.0, READING_SPEED, 12.0)


class PaceControls:
    def __init__(self, pace: Pace, live_state: LiveState, rate: float | None) -> None:
        """Without a `rate`, replies come at full speed, except for the first that this user ever gets in the app."""
        self._pace, self._live_state = pace, live_state
        self._mark = paths.home() / "welcomed"
        self._is_newcomer = not self._mark.exists()
        self._slowed_for_newcomer = self._is_newcomer and rate is None
        self.just_sped_up = False
        """Whether the newcomer's slow reply was the last one."""
        pace.set_rate(READING_SPEED if self._slowed_for_newcomer else rate or FULL_SPEED)

    @property
    def rate(self) -> float:
        return self._pace.rate

    @property
    def applies(self) -> bool:
        """Whether a reply is under way that can be held back, which a sweep can't."""
        request, reply = self._live_state.pending, self._live_state.latest_reply
        if request:
            return not (isinstance(request, MessageRequest) and request.sweep)
        return bool(reply and reply.generating and not reply.started.sweep)

    @property
    def paused(self) -> bool:
        return self._pace.paused and self.applies

    @property
    def stepping(self) -> bool:
        return self._pace.stepping and self.applies

    def toggle_pause(self) -> None:
        self._require_reply()
        self._pace.pause(not self._pace.paused)

    def step(self) -> None:
        self._require_reply()
        self._pace.step()

    def set_rate(self, rate: float) -> None:
        if rate != self.rate:
            self._pace.set_rate(rate)
            self._slowed_for_newcomer = self.just_sped_up = False

    def slow_down(self) -> None:
        self.set_rate(max((rate for rate in _RATES if rate < (self.rate or math.inf)), default=self.rate))

    def speed_up(self) -> None:
        self.set_rate(min((rate for rate in _RATES if rate > (self.rate or math.inf)), default=FULL_SPEED))

    def note_lane_ended(self) -> None:
        """End the welcome with the first reply. One that is broken off for another doesn't count."""
        reply = self._live_state.latest_reply
        if self._live_state.generating or not reply or reply.started.sweep or not self._is_newcomer:
            return
        self._is_newcomer = False
        if self._slowed_for_newcomer:
            self.set_rate(FULL_SPEED)
            self.just_sped_up = True
        with suppress(UserError):  # Then the next start is a welcome too.
            files.replace(self._mark, b"")

    def _require_reply(self) -> None:
        if not self.applies:
            raise UserError("No reply of yours is being written.")
