"""Parse a reply's Markdown for the terminal, the pages and the exports, so that none of its text is lost.

A model writes sums, paths and code without escaping them, and CommonMark would take many of their characters for
marks. Here a mark counts only where it can hardly be anything else. In doubt it is text, since a stray asterisk costs
less than a missing one. Backslashes, underscores, entities and angle brackets are always text.
"""

from collections.abc import Iterator, Sequence

import regex
from markdown_it import MarkdownIt
from markdown_it.token import Token

from steertui.common.text import printable

# HTML is off in this preset. The library finds the blocks, and `_spans` the marks inside a line.
_BLOCKS = MarkdownIt("js-default").disable(["reference", "inline"])

_CODE = r"(?<![`\p{LC}\d])(?>(?P<ticks>`++)(?P<code_inline>.+?)(?<!`)(?P=ticks)(?!`))(?!(?<=\s`+)\w)"
_SPAN = regex.compile(
    rf"""(?=[`*~\[]) (?!(?<=["'])\*+["']) (?: {_CODE}
    # Bold may touch a script that has no spaces between its words, and may be a word's first letters.
    | (?<![\p{{LC}}\d)\]\\^_*]) \*\* (?=\*?[^\s*/,)]) (?P<strong> (?:(?&code)|(?!\*\*(?!\*)).)++ )
      (?<=[^\s*\\/^(]\*?) \*\* (?: (?![\p{{LC}}\d]) | (?<=\*\*\p{{L}}+\*\*) )
    # Italics enclose whole words, in which brackets and quotation marks are paired.
    | (?<![^\s\p{{Ps}}\p{{Pi}}\p{{Pd}}\p{{So}}"'，。：]) \* (?=[\p{{L}}\p{{N}}\p{{So}}\p{{Sc}}\p{{Pi}}(\["'`¿¡])
      (?P<em> (?: (?&code) | \*\*[^*]+\*\* | \([^()*]*\) | "[^\s,][^"*]*" | [^*()"] )++ )
      (?<![\s\\/^_\[]) \* (?![\w*(/\\]|\.\w)
    | (?<![\w~]) ~~ (?P<s> [^\s~][^~]*+ ) (?<!\s) ~~ (?![\w~])
    | (?<![\p{{LC}}\d\]\\]) \[ (?P<link> [^\[\]]+ ) \] (?=\((?:https?://|mailto:))
    ) (?(DEFINE)(?P<code>`[^`]+`))""",
    regex.VERBOSE,
)
_TAGS = {"strong": "strong", "em": "em", "s": "s", "link": "u"}

_NESTING = r"[ \t]*+(?:(?:>|[-*+]|\d{1,9}[.)])[ \t]++)"
# The parser drops what is nested too deep, as in a reply that loops. So past a depth no mark counts.
_DOUBTFUL = regex.compile(
    rf"""^(?: (?:{_NESTING}){{4}} | [ ]{{60}} | (?:{_NESTING})*?[ \t]*+ (?=
        >\S | >[ ]+\d++(?![.)][ ])       # Python's prompt, or a comparison
      | \#+(?:.*[ \t]\#)?[ \t]*$         # A heading with no title, or with one that ends in the sign
      | (?:==?|--?|\*{{4,}})[ \t]*$      # Too short for an underline, or a row of stars
      | ~~~++(?![\w+\#-]*[ \t]*$)        # An ornament
    ))""",
    regex.VERBOSE | regex.MULTILINE,
)
_BAR_AS_TEXT = regex.compile(r"`[^`\n]+`|\\\|")
_TEXT, _BAR = "\x01", "\x02"
"""The first stands before a mark that the parser must pass over, and the second for a bar that ends no cell. A
printable text has neither."""


def blocks(source: str) -> list[Token]:
    """Parse only the blocks. A list item's `content` is the mark to show, and is empty for a bullet."""
    source = _DOUBTFUL.sub(rf"\g<0>{_TEXT}", printable(source))
    source = _BAR_AS_TEXT.sub(lambda match: match[0].replace("|", _BAR), source)
    tokens, lines = _mended(_BLOCKS.parse(source)), source.split("\n")
    opened: list[int] = []
    for at, token in enumerate(tokens):
        if token.nesting > 0:
            opened.append(at)
        elif token.nesting < 0:
            start = opened.pop()
            if token.tag == "tr":
                _keep_surplus_cells(tokens[start:at], lines)
            elif token.tag in ("ul", "ol"):
                _mark_items(tokens[start:at], lines)
    for token in tokens:
        token.content = token.content.replace(_TEXT, "").replace(_BAR, "|")
    return tokens


def parse(source: str) -> list[Token]:
    """Parse the blocks and the marks inside them. A link's address stays in the text, after the link."""
    tokens = blocks(source)
    for token in tokens:
        if token.type == "inline":
            lines = ([Token("softbreak", "br", 0), *_spans(line.rstrip())] for line in token.content.split("\n"))
            token.children = [child for line in lines for child in line][1:]
    return tokens


def _spans(line: str) -> Iterator[Token]:
    done = 0
    for match in _SPAN.finditer(line):
        yield Token("text", "", 0, content=line[done : match.start()])
        done = match.end()
        if kind := next((kind for kind in _TAGS if match[kind]), None):
            yield Token(f"{kind}_open", _TAGS[kind], 1)
            yield from _spans(match[kind])
            yield Token(f"{kind}_close", _TAGS[kind], -1)
        else:
            yield Token("code_inline", "code", 0, content=match["code_inline"])
    yield Token("text", "", 0, content=line[done:])


def _mended(parsed: Sequence[Token]) -> list[Token]:
    """Join pluses and minuses into one list, and show an empty quotation and the text after a fence's opening."""
    tokens: list[Token] = []
    for token in parsed:
        before = tokens[-1] if tokens else token
        if (before.type, token.type) == ("bullet_list_close", "bullet_list_open"):
            tokens.pop()
            continue
        if (before.type, token.type) == ("blockquote_open", "blockquote_close") and before.map:
            before.type, token.type = "paragraph_open", "paragraph_close"
            signs = "\n".join(">" for _ in range(*before.map))
            tokens.append(Token("inline", "", 0, content=signs, level=token.level + 1))
        elif token.type == "fence" and not _names_language(token):
            token.type, token.content, token.info = "code_block", f"{token.info}\n{token.content}", ""
        tokens.append(token)
    return tokens


def _names_language(fence: Token) -> bool:
    """Say whether what follows a fence's opening may be left out. If the fence closes at once, that was its code."""
    closes_at_once = fence.map and len(range(*fence.map)) == 2 and not fence.content
    name = fence.info.strip()
    return not name or (bool(regex.fullmatch(r"[A-Za-z][\w+#-]*", name)) and not closes_at_once)


def _keep_surplus_cells(tokens: Sequence[Token], lines: Sequence[str]) -> None:
    """Put what a row has beyond the table's columns in its last cell."""
    assert tokens[0].map
    cells = [token for token in tokens if token.type == "inline"]
    row = regex.sub(rf"^(?:{_NESTING})*\s*\|?|\|\s*$", "", lines[tokens[0].map[0]])
    if len(typed := row.split("|")) > len(cells):
        cells[-1].content = "|".join(typed[len(cells) - 1 :]).strip()


def _mark_items(tokens: Sequence[Token], lines: Sequence[str]) -> None:
    """Keep each item's own number. A sign gives way to a bullet only before words, and in a list with no plus."""
    items = [token for token in tokens if token.type == "list_item_open" and token.level == tokens[0].level + 1]
    signs = any(item.markup == "+" for item in items)
    for item in items:
        assert item.map
        if item.info or signs or not any(map(str.isalpha, lines[item.map[0]])):
            item.content = item.info + item.markup
