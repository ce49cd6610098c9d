"""Refuse YAML that is valid, but would silently lose or change part of a text that the user typed."""

import itertools
import re

import yaml

# After the value of one of these keys, a # can only start a comment. Every other key may hold prose.
_SETTINGS = {
    *("name", "concept", "scope", "toward", "target", "layers", "strengths", "depth", "strength", "last_tokens"),
    *("model", "device", "dtype", "quantize", "context", "theme", "keys", "thinking", "max_tokens", "temperature"),
    *("seed", "repetition_penalty", "loop_guard", "script", "language", "code", "label", "url", "timeout"),
    *("function", "answer_column", "id", "group", "top_k", "top_p", "min_p", "lanes"),
}
_FILE_OR_LIST = ("tuning", "confirmation", "tricks")
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
SENTENCE_MARKS = tuple(".?!。？！")


def check(root: yaml.Node, text: str) -> None:
    """Raise a TrapError at the first trap. The keys must have been put in lower case already."""
    lines = _LINE_BREAK.split(text)
    stack, seen = [(root, True)], set()
    while stack:
        node, is_prose = stack.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, yaml.SequenceNode):
            if node.flow_style and is_prose:
                _check_commas(node)
            stack += [(item, is_prose) for item in reversed(node.value)]
        elif isinstance(node, yaml.MappingNode):
            for key, value in reversed(node.value):
                lacks_value = node.flow_style and value.value == "" and not value.style
                if lacks_value and not _rest_of_line(key, lines).lstrip().startswith(":"):
                    raise TrapError(key, "inside { }, a comma ends the text before it. Put that text in quotes.")
                names_file = key.value in _FILE_OR_LIST and isinstance(value, yaml.ScalarNode)
                stack.append((value, is_prose and key.value not in _SETTINGS and not names_file))
        elif isinstance(node, yaml.ScalarNode):
            _check_scalar(node, is_prose, lines)


class TrapError(Exception):
    def __init__(self, node: yaml.Node, problem: str) -> None:
        super().__init__(problem)
        self.line = node.end_mark.line + 1


def _check_scalar(node: yaml.ScalarNode, is_prose: bool, lines: list[str]) -> None:
    if node.style == '"':
        typed = "\n".join(lines[node.start_mark.line : node.end_mark.line + 1])
        typed = typed[node.start_mark.column : len(typed) - len(_rest_of_line(node, lines))]
        for escape, following in re.findall(r"(\\.)(?=(.?))", typed):
            if escape[1] in "abefv0" or (escape[1] in "tr" and following.islower()):  # As in \theta and \rho.
                advice = f"Use single quotes, or write \\{escape}."
                raise TrapError(node, f"inside double quotes, {escape} is a control character. {advice}")
    elif is_prose and not node.style:
        if node.tag.startswith("!"):
            raise TrapError(node, f"YAML drops the {node.tag} at the start of this text. Put the text in quotes.")
        comment = re.match(r"\s*(#.*)", _rest_of_line(node, lines))
        below = "".join(lines[node.end_mark.line + 1 : node.end_mark.line + 2])
        # The text may go on in the next line, as in "#1 in the league".
        comment = comment or (None if node.value.endswith(SENTENCE_MARKS) else re.match(r"\s+(#\d.*)", below))
        if comment and not _is_comment(node.value, comment[1]):
            problem = f"YAML takes {comment[1][:40]!r} for a comment, and would cut the text there."
            raise TrapError(node, f"{problem} Put the text in quotes, with any comment outside them.")


def _check_commas(sequence: yaml.SequenceNode) -> None:
    """Find a sentence that a comma has cut in two: its second part starts in lower case, and only that part ends."""
    for first, second in itertools.pairwise(sequence.value):
        unquoted = all(isinstance(item, yaml.ScalarNode) and not item.style for item in (first, second))
        goes_on = unquoted and second.value[:1].islower() and not first.value.endswith(SENTENCE_MARKS)
        if goes_on and second.value.endswith(SENTENCE_MARKS):
            raise TrapError(first, "inside [ ], a comma ends the text before it. Put each text in quotes.")


def _is_comment(value: str, comment: str) -> bool:
    """A comment is plain to see where `# ` follows a whole sentence, or stands between a lone word and more words."""
    after_word = bool(re.fullmatch(r"[\w'.-]+", value)) and comment[2:3].isalpha()
    return comment.startswith("# ") and (value.endswith(SENTENCE_MARKS) or after_word)


def _rest_of_line(node: yaml.Node, lines: list[str]) -> str:
    return lines[node.end_mark.line][node.end_mark.column :] if node.end_mark.line < len(lines) else ""
