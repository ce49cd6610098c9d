from hypothesis import given, settings
from hypothesis import strategies as st
from rich.style import Style
from rich.text import Span

from steertui.ui.render.markdown import Markdown
from steertui.ui.render.palette import Palette

LOOK = Palette("dark")
TINT = Style(bgcolor="red")
SAMPLE = "# Title\n\nSome **bold** and `code`.\n\n1. one\n2. two\n\n```python\nx = [1]\n```\n\n"
SAMPLE += "| a | b |\n|---|---|\n| 1 | 2 |"
PIECES = st.lists(
    st.sampled_from(
        ["word", " ", "\n", "\n\n", "- ", "1. ", "**", "`", "```", "> ", "# ", "|", "---", "季节", "[/", "\t", "\\"]
    ),
    max_size=25,
)


def text(lines):
    return [line.text.rstrip() for line in lines]


def test_markdown_is_drawn_without_its_marks():
    assert text(Markdown().draw(SAMPLE, [], 40, LOOK)) == [
        *("Title", "", "Some bold and code.", "", "1. one", "2. two", "", "│ x = [1]", ""),
        *("a │ b", "──┼──", "1 │ 2"),
    ]


def test_a_tint_stays_on_its_own_characters():
    starts = {word: SAMPLE.index(word) for word in ("bold", "two", "[1]")}
    paint = [Span(start, start + len(word), TINT) for word, start in starts.items()]
    segments = [it for line in Markdown().draw(SAMPLE, paint, 40, LOOK) for it in line]
    assert "".join(it.text for it in segments if it.style and it.style.bgcolor) == "boldtwo[1]"


def test_html_and_brackets_are_shown_as_written():
    source = "<script>&amp; [/INST] [b]x[/"
    assert text(Markdown().draw(source, [], 40, LOOK)) == [source]


@settings(max_examples=300)
@given(pieces=PIECES, back=st.integers(0, 25), width=st.integers(24, 60))
def test_growing_and_cutting_a_text_draws_what_drawing_it_whole_does(pieces, back, width):
    growing = Markdown()
    for count in [*range(len(pieces) + 1), back]:
        source = "".join(pieces[:count])
        lines = growing.draw(source, [], width, LOOK)
        assert text(lines) == text(Markdown().draw(source, [], width, LOOK))
        assert all(line.cell_length <= width for line in lines)
