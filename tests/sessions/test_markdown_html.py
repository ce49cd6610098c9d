from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steertui.sessions.markdown_html import GrowingMarkdown, Span, render

MARKUP = [
    *("\n", "\n\n", " ", "    ", "\t", "*", "**", "_", "~~", "`", "\n```\n", "\n# ", "\n- ", "\n1. ", "\n2", "."),
    *("\n> ", "\n---", "\n===", "|", "\n-|-\n", "\\", "\\*", "\r", "\0"),
]
HOSTILE = [
    *("<script>", "<img src=x onerror=a>", "<!--", "&lt;", '"', "![", "[", "]", "](", ")", "<", ">", "]: "),
    *("javascript:a", "http://a.example/b", "data:text/html,a", '\n```"><b\n'),
]
ALLOWED = {"div", "span", "strong", "em", "s", "u", "code", "pre", "h4", "h5", "h6", "ul", "ol", "li", "blockquote"}
ALLOWED |= {"hr", "table", "thead", "tbody", "tr", "th", "td"}


class Parsed(HTMLParser):
    """The tags, and each character with the number of the span around it."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.characters, self._span = [], [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._span = int(dict(attributes)["id"]) if tag == "span" else None

    def handle_endtag(self, tag):
        self._span = None

    def handle_data(self, data):
        self.characters += [(character, self._span) for character in data]


def texts(pieces):
    """Texts of these pieces and of letters, no two of which are alike."""
    lists = st.lists(st.none() | st.sampled_from(pieces), max_size=30)
    return lists.map(lambda chosen: "".join(piece or chr(0x4E00 + at) for at, piece in enumerate(chosen)))


def span_for_each_character(text):
    return [Span(at, at + 1, f' id="{at}"') for at in range(len(text))]


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("**a** *b*\n`<c>`", '<div class="text"><strong>a</strong> <em>b</em>\n<code>&lt;c&gt;</code></div>'),
        ("# a\n```py\nb\n  c", "<h4>a</h4><pre><code>b\n  c</code></pre>"),
        ("3. a", '<ol><li class="marked"><div>3.</div><div class="text">a</div></li></ol>'),
        ("![a](http://b.example/c)", '<div class="text">!<u>a</u> (http://b.example/c)</div>'),
        ("[a](javascript:b)", '<div class="text">[a](javascript:b)</div>'),
    ],
)
def test_markdown_is_rendered_and_an_address_stays_text(source, html):
    assert render(source) == html


@settings(max_examples=300)
@given(texts(MARKUP + HOSTILE))
def test_no_tag_and_no_attribute_comes_from_the_text(text):
    for tag, attributes in Parsed(render(text)).tags:
        assert tag in ALLOWED
        assert attributes in ({}, {"class": "text"}, {"class": "marked"})


@settings(max_examples=300)
@given(texts(MARKUP))
def test_each_letter_keeps_its_own_tint(text):
    whole = f"skipped{text}"
    shown = Parsed(render(whole, span_for_each_character(whole), slice(7, None))).characters
    letters = [(character, span) for character, span in shown if character.isalpha()]
    assert letters == [(character, whole.index(character)) for character, _ in letters]
    assert [character for character, _ in letters] == list(filter(str.isalpha, text))


@settings(max_examples=200)
@given(texts(MARKUP), st.integers(1, 4))
def test_a_text_that_grows_is_rendered_as_the_whole_one_is(text, step):
    growing, blocks = GrowingMarkdown(), []
    for end in range(0, len(text) + step, step):
        if update := growing.update(text[:end]):
            blocks[update[0] :] = update[1]
        assert "".join(blocks) == render(text[:end])
