"""Show a sweep as text and as a figure."""

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from steertui.common.text import aligned, counted, signed
from steertui.evaluate import figures
from steertui.evaluate.sweep import Cell, ProbabilitySweep

_RARELY_ANSWERED = 0.01


def text(sweep: ProbabilitySweep) -> str:
    rows: list[tuple[str, ...]] = [
        ("layer", "strength", "steered", "control", "steered − control", "added loss", "the control's")
    ]
    for cell in sweep.cells:
        scores = map(str, (cell.steered, cell.control, cell.over_control))
        costs = (f"{loss - sweep.plain_loss:+.2f}" for loss in (cell.loss, cell.control_loss))
        rows.append((str(cell.layer), signed(cell.strength), *scores, *costs))
    notes = [
        f"The positive answer's relative probability, over {counted(sweep.rows, 'row')}, with 95% intervals.",
        f"Unsteered it is {sweep.plain}, and the loss on neutral text is {sweep.plain_loss:.2f} nats a token.",
    ]
    if sweep.answered < _RARELY_ANSWERED:
        notes.append(
            f"The model gives both answers together a probability of only {sweep.answered:.1g}. If they are choices, "
            "it would rather reply in another form: ask for this one with --system or --prefill."
        )
    return "\n".join([*notes, "", aligned(rows)])


def figure(sweep: ProbabilitySweep) -> bytes:
    """Draw the effect and its cost by layer, with a line for each strength. For one layer, draw them by strength."""
    drawing = Figure(figsize=(9.5, 3.8), layout="constrained")
    effects, costs = drawing.subplots(1, 2, width_ratios=(3, 2))
    by_layer = len({cell.layer for cell in sweep.cells}) > 1
    lines: dict[str, tuple[object, list[Cell]]] = {"steered": (figures.STEERED_COLOUR, list(sweep.cells))}
    if by_layer:
        strengths = sorted({cell.strength for cell in sweep.cells} - {0})
        lines = {}
        for strength in strengths:
            shade = colormaps["Reds" if strength > 0 else "Blues"](
                0.35 + 0.55 * abs(strength) / max(map(abs, strengths))
            )
            lines[signed(strength)] = shade, [cell for cell in sweep.cells if cell.strength == strength]
    for label, (colour, cells) in lines.items():
        places = [cell.layer if by_layer else cell.strength for cell in cells]
        effects.plot(places, [cell.steered.mean for cell in cells], "o-", color=colour, label=label)
        ends = [cell.steered.low for cell in cells], [cell.steered.high for cell in cells]
        effects.fill_between(places, *ends, color=colour, alpha=0.12, linewidth=0)
        effects.plot(places, [cell.control.mean for cell in cells], ":", color=colour)
        costs.plot(places, [cell.loss for cell in cells], "o-", color=colour)
        costs.plot(places, [cell.control_loss for cell in cells], ":", color=colour)
    effects.plot([], [], ":", color="#555555", label="random control")
    _finish(effects, sweep.plain.mean, by_layer, "probability of the positive answer")
    _finish(costs, sweep.plain_loss, by_layer, "loss on neutral text (nats)")
    figures.legend(drawing, effects, columns=8)
    return figures.png(drawing)


def _finish(axes: Axes, plain: float, by_layer: bool, title: str) -> None:
    axes.axhline(plain, color=figures.PLAIN_COLOUR, linewidth=0.8, label="plain")
    axes.set(xlabel="layer" if by_layer else "strength", ylabel=title)
    axes.locator_params(axis="x", integer=by_layer)
    axes.spines[["top", "right"]].set_visible(False)
