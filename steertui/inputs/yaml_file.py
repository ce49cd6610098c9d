"""Read a YAML file that a user wrote into a validated model, naming the line of any fault."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ValidationError

from steertui.common.errors import UserError
from steertui.common.files import read_text
from steertui.inputs import yaml_traps

M = TypeVar("M", bound=BaseModel)

MAX_BYTES = 64_000_000
MAX_DEPTH = 32
MAX_VALUES = 1_000_000

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def plain_key(typed: str) -> str:
    return re.sub(r"[\s-]", "_", typed.strip().lower())


class _TextLoader(yaml.CBaseLoader):
    """Leaves scalars as typed (`no`, `1.10`), reads `Max-Tokens` as `max_tokens`, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                key.value = plain_key(key.value)
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Writes a control character by its number, since an escape such as \\b is refused as a likely mistake."""

    ESCAPE_REPLACEMENTS = {  # type: ignore[misc]  # noqa: RUF012
        sign: letter for sign, letter in yaml.SafeDumper.ESCAPE_REPLACEMENTS.items() if letter not in "abefv0"
    }


def dump(tree: object) -> bytes:
    return yaml.dump(tree, Dumper=_Dumper, allow_unicode=True, sort_keys=False).encode()


def read_tree(path: Path) -> Any:
    """Read a file's lists, dictionaries and texts, without validating them."""
    return _load(path)[1]


def read_yaml(path: Path, model: type[M], may_be_empty: bool = False) -> M:
    root, tree = _load(path, may_be_empty)
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        where, problem = first_fault(error)
        raise UserError(f"{path}, line {_line(root, where)}: {problem}") from None


def first_fault(error: ValidationError) -> tuple[Sequence[int | str], str]:
    # A misspelt key shows up as one missing and one unknown. The unknown one has the line.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    keys = ".".join(str(step) for step in fault["loc"] if isinstance(step, str))
    problem = _PLAIN_PROBLEMS.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "too_short":
        problem = f"this list needs {fault['ctx']['min_length']} or more."
    return fault["loc"], f"{keys}: {problem}" if keys else problem


def _load(path: Path, may_be_empty: bool = False) -> tuple[yaml.Node, Any]:
    text = read_text(path, MAX_BYTES)
    try:
        _check_size(path, text)
        loader = _TextLoader(text)
        root = loader.get_single_node()
        if root is not None and root.value:
            tree = loader.construct_document(root)
            yaml_traps.check(root, text)
            return root, tree
        if not may_be_empty:
            raise UserError(f"{path} is empty.")
        return yaml.MappingNode("", []), {}
    except yaml_traps.TrapError as error:
        raise UserError(f"{path}, line {error.line}: {error}") from None
    except yaml.MarkedYAMLError as error:
        if "nesting" in str(error.problem):  # The scanner reads ahead, and has a limit of its own.
            raise _too_deep(path) from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context} on line {error.context_mark.line + 1})" if error.context_mark else ""
        nearby = "".join(text.split("\n")[max(0, line - 2) : line])
        advice = next((advice for sign, advice in _ADVICE_BY_SIGN.items() if sign in nearby), _GENERAL_ADVICE)
        raise UserError(f"{path}, line {line}: {error.problem}{context}. {advice}") from None
    except RecursionError:  # Aliases can nest deeper than the text does.
        raise _too_deep(path) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise UserError(f"{path}, line {line}: YAML allows no control characters. Save it as UTF-8 text.") from None


def _too_deep(path: Path) -> UserError:
    return UserError(f"{path} is nested too deeply. The limit is {MAX_DEPTH} levels.")


def _check_size(path: Path, text: str) -> None:
    """Check the size before anything is built. An alias counts as all it stands for, so no file grows without end."""
    values = characters = 0
    opened: list[tuple[str | None, int, int]] = []
    anchored: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            anchored[anchor] = values - values_before, characters - characters_before
        elif isinstance(event, yaml.NodeEvent):
            size = anchored.get(event.anchor, (1, 0)) if isinstance(event, yaml.AliasEvent) else (1, 0)
            if isinstance(event, yaml.ScalarEvent):
                size = anchored[event.anchor] = 1, len(event.value)
            elif isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, values, characters))
            values, characters = values + size[0], characters + size[1]
        if len(opened) > MAX_DEPTH:
            raise _too_deep(path)
        if values > MAX_VALUES or characters > MAX_BYTES:
            raise UserError(f"{path} holds more than the limit of {MAX_VALUES:,} values or {MAX_BYTES:,} characters.")


_GENERAL_ADVICE = "Indent with spaces, and put text in quotes."
_ADVICE_BY_SIGN = {
    "```": "Remove the ``` lines around it.",
    "\xa0": "There is a no-break space here, as web pages have. Retype the spaces.",
    "\t": "There is a tab here. Indent with spaces.",
    "\\": "Text with a backslash, such as a pattern, goes in single quotes.",
}
_PLAIN_PROBLEMS = {
    "missing": "this key is missing.",
    "extra_forbidden": "no such key. Check its spelling and its indentation.",
    "model_type": "expected keys with values, such as `name: joy`.",
    "tuple_type": "expected a list, with each item on a line that starts with `- `.",
    "string_type": "expected text. Put it in quotes.",
    "dict_type": "expected keys with values, each on an indented line of its own.",
    "int_parsing": "expected a whole number, such as 512, with no other sign in it.",
    "float_parsing": "expected a number with a decimal point, such as 0.5.",
    "bool_parsing": "expected yes or no.",
    "string_too_short": "this text is empty.",
}


def _line(node: yaml.Node, steps: Sequence[int | str]) -> int:
    line = node.start_mark.line
    for step in steps:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == step:
                    node, line = value, key.start_mark.line
    return int(line) + 1
