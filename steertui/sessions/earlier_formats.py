"""Fill in what the replies of earlier formats didn't record, so that nothing after the reader has to know of them."""

from msgspec import structs

from steertui.engine.options import Options
from steertui.engine.record.events import ReplyStarted
from steertui.model.setup import Setup
from steertui.steering.easing import Easing

_EASING_OF_FORMAT_3 = Easing(
    first=0.0,
    least=0.05,
    level_tokens=12,
    surprise_tokens=16,
    enough=1.0,
    usual_surprise=0.8,
    most_surprise=2.8,
    first_surprise=1.8,
    run=4,
    repeat_surprise=5.0,
    surprise_cap=10.0,
)


class LoggedReply(ReplyStarted, frozen=True, tag="reply"):
    """A reply's line in any format. Where a field is absent, its default is what the earlier release did."""

    easing: Easing = _EASING_OF_FORMAT_3

    def upgraded(self) -> ReplyStarted:
        return structs.replace(ReplyStarted(**structs.asdict(self)), setup=_with_backend(self.setup))


def _with_backend(setup: Setup) -> Setup:
    """Before format 4, only the kernel's name said which back end ran, and whether it rounded its inputs."""
    if setup.backend:
        return setup
    backend = "llama.cpp" if setup.gguf else "fused" if setup.kernel.startswith("fused") else "transformers"
    rounds_inputs = bool(setup.gguf) or "vnni" in setup.kernel or "avx2" in setup.kernel
    return structs.replace(setup, backend=backend, rounds_inputs=rounds_inputs)


def checks_stretches(started: ReplyStarted) -> bool:
    """Formats 1 and 2, which name no version, looked for a breakdown only in the last few tokens."""
    return bool(started.steertui)


def resumed_options(started: ReplyStarted, current: Options) -> Options:
    """Choose the options of the turn after a logged one. Before format 3, a temperature of 0 and a penalty of 1.15 were
    the defaults, and nobody's choice."""
    options = started.next_turn_options()
    if not started.markers and options.temperature == 0:
        options = structs.replace(options, temperature=None)
    if not started.markers and options.repetition_penalty == 1.15:
        options = options.changed(repetition_penalty=current.repetition_penalty, loop_guard=current.loop_guard)
    return options
