"""Put the faders into words for the asked lane, which gets a plain request in place of a push."""

from collections.abc import Mapping

from steertui.steering.state import Setting, SteeringState


def request_for(state: SteeringState, moves: Mapping[int, Mapping[str, Setting]]) -> str:
    """Ask for the pole that each fader pushes toward at the start, or else at its first planned move.

    A prompt can't change in mid-reply, so a move that isn't planned is not asked for. Nor is an ablation, which has no
    pole.
    """
    requests: dict[str, str] = {}
    at_start = state.with_settings(moves.get(0, {})).settings
    for settings in (at_start, *(moves[index] for index in sorted(moves))):
        for name, setting in sorted(settings.items()):
            direction = state.directions.get(name)
            if direction and direction.requests and setting.on and setting.value and setting.definition.takes_strength:
                negative, positive = direction.requests
                requests.setdefault(name, positive if setting.value > 0 else negative)
    return " ".join(requests.values())


def with_request(message: str, request: str) -> str:
    return f"{message}\n\n{request}" if request else message
