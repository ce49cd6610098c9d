"""Read a YAML file that a user wrote into a validated model, naming the line of any fault."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from steertui.errors import UserError
from steertui.files import read_text

M = TypeVar("M", bound=BaseModel)

MAX_BYTES = 4_000_000


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as typed (`no`, `1.10`), ignores the case of keys, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                key.value = key.value.lower()
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_tree(path: Path) -> Any:
    """Lists, dictionaries and texts, as the file has them."""
    return _load(path)[1]


def read_yaml(path: Path, model: type[M]) -> M:
    root, tree = _load(path)
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        where, problem = first_fault(error)
        raise UserError(f"{path}, line {_line(root, where)}: {problem}") from None


def first_fault(error: ValidationError) -> tuple[Sequence[int | str], str]:
    # A misspelt key shows up as one missing and one unknown. The unknown one has the line.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    keys = ".".join(str(step) for step in fault["loc"] if isinstance(step, str))
    problem = _PLAIN.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    return fault["loc"], f"{keys}: {problem}" if keys else problem


def _load(path: Path) -> tuple[yaml.Node, Any]:
    text = read_text(path, MAX_BYTES)
    try:
        loader = _TextLoader(text)
        root = loader.get_single_node()
        if root is None:
            raise UserError(f"{path} is empty.")
        return root, loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        begun = f" ({error.context} on line {error.context_mark.line + 1})" if error.context_mark else ""
        raise UserError(
            f"{path}, line {line}: {error.problem}{begun}. Indent with spaces, and put text in quotes."
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UserError(f"{path}, line {line}: YAML allows no control characters. Save it as UTF-8 text.") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply.") from None


_PLAIN = {
    "missing": "this key is missing.",
    "extra_forbidden": "no such key. Check its spelling and its indentation.",
    "model_type": "expected keys with values, such as `name: joy`.",
    "tuple_type": "expected a list, with each item on a line that starts with `- `.",
    "string_type": "expected text. Put it in quotes.",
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
