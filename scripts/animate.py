"""Record the README's animation, by pressing keys in the real app on `smol`. It plays at the speed it was made.

Run it from the repository's root: .venv/bin/python scripts/animate.py
"""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from rich.terminal_theme import MONOKAI
from textual.strip import Strip

from steertui.engine.options import DEFAULTS
from steertui.model.setup import LoadOptions
from steertui.ui.app import SteerApp
from steertui.ui.launch import Launch
from steertui.ui.screens.live import LiveScreen

ANIMATION = Path("docs/app.gif")
SIZE = (112, 30)
MESSAGE = "Describe a rainy Monday morning in the city."

_CELL_WIDTH, _CELL_HEIGHT = 9, 18
_FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
_REGULAR, _BOLD = (ImageFont.truetype(_FONTS / f"DejaVuSansMono{face}.ttf", 15) for face in ("", "-Bold"))


def picture(lines: Sequence[Iterable[Segment]], columns: int) -> Image.Image:
    """Draw a screen, cell by cell."""
    image = Image.new("RGB", (columns * _CELL_WIDTH, len(lines) * _CELL_HEIGHT), MONOKAI.background_color)
    pen = ImageDraw.Draw(image)
    for row, line in enumerate(lines):
        x, y = 0, row * _CELL_HEIGHT
        for text, style, _ in line:
            style = style or Style()
            ink = style.color.get_truecolor(MONOKAI) if style.color else MONOKAI.foreground_color
            paper = style.bgcolor.get_truecolor(MONOKAI, False) if style.bgcolor else MONOKAI.background_color
            ink, paper = (paper, ink) if style.reverse else (ink, paper)
            right = x + cell_len(text) * _CELL_WIDTH
            pen.rectangle((x, y, right, y + _CELL_HEIGHT - 1), paper)
            if style.underline:
                pen.line((x, y + _CELL_HEIGHT - 2, right, y + _CELL_HEIGHT - 2), ink)
            for character in text:
                if character != " ":  # The bold face lacks the signs that boxes are drawn with.
                    pen.text((x, y), character, ink, _BOLD if style.bold and character < "─" else _REGULAR)
                x += cell_len(character) * _CELL_WIDTH
    return image


async def until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.02)


async def calibrate_first_faders(live: LiveScreen) -> None:
    """Select the first four faders in turn until each is calibrated. Then select the first again."""
    for name in live.controls.names[:4]:
        live.controls.select(name)
        while not ((direction := live.steering.state.directions.get(name)) and direction.calibrated):
            await asyncio.sleep(0.02)
    live.controls.select(live.controls.names[0])


async def record() -> list[tuple[float, list[Strip]]]:
    launch = Launch(LoadOptions("smol"), DEFAULTS.changed(max_tokens=120), pace=12)
    app, frames = SteerApp(launch, theme="dark"), []

    async def press(*keys: str, pause: float) -> None:
        for key in keys:
            app.simulate_key(key)  # The pilot would wait for the CPU to be idle.
            await asyncio.sleep(pause)

    async with app.run_test(size=SIZE):
        live = app.live
        assert live
        await calibrate_first_faders(live)
        camera = app.set_interval(
            0.15, lambda: frames.append((time.monotonic(), app.screen._compositor.render_strips()))
        )
        await asyncio.sleep(1.5)
        await press("down", pause=0.6)
        await press(*MESSAGE, pause=0.025)
        await press("enter", pause=0)
        await until(lambda: live.live_state.head and len(live.live_state.head.tokens) >= 18)
        await press("space", "asterisk", pause=1.2)
        await press(*["enter"] * 5, pause=0.6)
        await press("space", pause=0)
        await until(lambda: live.live_state.head and all(live.live_state.head.endings))
        await asyncio.sleep(5)
        camera.stop()
    return frames


def main() -> None:
    frames = asyncio.run(record())
    pictures = [picture(lines, SIZE[0]) for _, lines in frames[:-1]]
    lengths = [1000 * (after - before) for (before, _), (after, _) in itertools.pairwise(frames)]
    # With one palette for all, a frame stores only what has changed.
    palette = pictures[-1].quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in pictures)
    first.save(ANIMATION, save_all=True, append_images=rest, duration=lengths, loop=0)


if __name__ == "__main__":
    main()
