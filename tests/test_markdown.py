"""The terminal and the HTML of the pages and exports lose none of a reply's text, and still draw its real marks."""

import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steertui.sessions.markdown_html import render
from steertui.ui.render.markdown import Markdown
from steertui.ui.render.palette import Palette

# Each of these is text wherever it stands in a line, beside any of the others.
TEXTS = [
    *("2*3*4", "a*b*c", "2 * 3 * 4", "2**3**4", "x**2 + y**2", "(a+b)*(c+d)*(e+f)", "长*宽*高", "*args, **kwargs"),
    *("f(*args, **kwargs)", "COUNT(*)", "'*', '*'", '"**", "**"', "*.txt", "src/**/*.py", "*test*.py", "/*a*/"),
    *("__init__", "__name__", "_private", "coef_", "a_b_c", "x^* + y^*", ".*a.*", "f**k", "****", "a~~b~~c", "~5"),
    *(r"C:\Users\_x\*.txt", r"\\server\share", r"\(x\)", r"\[y\]", r"\{1\}", r"a\\b", r"\*a\*", r"\d+\.\d+", "C:\\"),
    *("&amp;", "&#65;", "<b>", "</b>", "<std::vector>", "<a@b.example>", "<http://a.example/%C3%A9>", "<!-- a -->"),
    *("table[key](a)", "[0](x)", "[a]: b", "don`t", "word"),
]
LINES = [
    *("1. a\n1. b\n1. c", "3. a\n2. b\n1. c", "1) a\n2) b", "007. a", "42.", "1. a\n\n   7. b", "- 5", "*", "-", ">"),
    *("12\n+ 30\n= 42", "12\n* 3", "+ fast\n- costly", "- old\n+ new", "a\n=", "a\n--", "a\n-", "*****", "#"),
    *(">>> 1 + 1\n2", ">= 3", "> 5", ">_<", "~~~ a ~~~", "[a]: http://b.example", "C:\\\nD:\\"),
    "# Press #",
    *("int *p = (int*)q;", "`a' and `b'", '"*a" or "b*"', "**kwargs and char*", "- " * 150 + "7"),
]
MARKS = {"**": "strong", "*": "em", "~~": "s", "`": "code"}


def in_html(source):
    return html.unescape(re.sub("<[^>]+>", "", render(source)))


def in_terminal(source):
    return "\n".join(line.text for line in Markdown().draw(source, [], 400, Palette("dark")))


def characters(text):
    """Leave out white space, and what the terminal draws where HTML has a style."""
    return re.sub(r"[\s•│▎─┼]", "", text)


@pytest.fixture(params=[in_html, in_terminal], scope="module")
def shown(request):
    return request.param


def test_what_only_looks_like_a_mark_is_shown_as_written(shown):
    assert [text for text in (*TEXTS, *LINES) if characters(shown(text)) != characters(text)] == []


@settings(max_examples=500)
@given(
    start=st.sampled_from(["", "- ", "> ", "## "]),
    pieces=st.lists(st.sampled_from([*TEXTS, *MARKS]), max_size=8),
    gap=st.sampled_from([" ", ", ", " and "]),
)
def test_in_any_mix_only_the_real_marks_are_taken_out(shown, start, pieces, gap):
    source = start + gap.join(["So", *(f"{it}real words{it}" if it in MARKS else it for it in pieces)])
    text = gap.join(["So", *("real words" if it in MARKS else it for it in pieces)])
    assert characters(shown(source)) == characters(text)
    assert re.findall(r"<(\w+)>real words</", render(source)) == [MARKS[it] for it in pieces if it in MARKS]


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from([*"\n\n  *_`~#>-+=|.[]()<\\&;7季", "\n```", "\n|-|-|\n", "\n1. ", "\n> "]), max_size=30)
)
def test_whatever_the_marks_no_word_or_number_is_lost_and_no_sign_that_marks_nothing(shown, pieces):
    source = "".join(pieces)
    kept = re.compile(r"[\d季+.\[\]()<\\&;]")
    assert kept.findall(shown(source)) == kept.findall(source)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("## Title ##", "Title"),
        ("> a\n>\n>= 3", "a >= 3"),
        ("```ls -la\npwd\n```", "ls -la pwd"),
        ("```hello\n```", "hello"),
        ("```c++\n*a* > b\n>c\n```", "*a* > b >c"),
        ("| a | b |\n|-|-|\n| 1 | x || y |", "a b 1 x || y"),
        ("> | a | b |\n> |-|-|\n> | `x | y` | \\|v\\| |", "a b x | y \\|v\\|"),
        ('[a](http://b.example/é\\_ "c")', 'a (http://b.example/é\\_ "c")'),
    ],
)
def test_a_block_keeps_all_but_its_own_marks(shown, source, text):
    assert characters(shown(source)) == characters(text)


def test_code_without_a_fence_keeps_its_indentation(shown):
    assert shown("def f():\n    return 1") == "def f():\n    return 1"


@pytest.mark.parametrize(
    ("source", "drawn"),
    [
        ("***a***", "<strong><em>a</em></strong>"),
        ("**a *b***", "<strong>a <em>b</em></strong>"),
        ("*a **b** c*", "<em>a <strong>b</strong> c</em>"),
        ("**1) Note:** a", "<strong>1) Note:</strong> a"),
        ("**2*3*4**.", "<strong>2*3*4</strong>."),
        ("**Use *args here**", "<strong>Use *args here</strong>"),
        ("**`**kwargs`**", "<strong><code>**kwargs</code></strong>"),
        ("**R**ed", "<strong>R</strong>ed"),
        ("这是**重点：**内容", "这是<strong>重点：</strong>内容"),
        ("(*Emma*, *a (b)*)—*c.*", "(<em>Emma</em>, <em>a (b)</em>)—<em>c.</em>"),
        ('*"a"* "*b*"', '<em>"a"</em> "<em>b</em>"'),
        ("`a`s ``b`c``", "<code>a</code>s <code>b`c</code>"),
        ("[**a**](https://b.example)", "<u><strong>a</strong></u> (https://b.example)"),
        ("- a\n  * b", "<ul><li>a<ul><li>b</li></ul></li></ul>"),
        ("Title\n===", "<h4>Title</h4>"),
        ("***", "<hr>"),
    ],
)
def test_real_marks_are_drawn(source, drawn):
    assert re.sub("</?div[^>]*>", "", html.unescape(render(source))) == drawn
