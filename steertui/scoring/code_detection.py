"""Say which languages and libraries a reply's code uses. A name in a comment, a string or prose doesn't count."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_FENCE = re.compile(r"^[ \t]*```+[ \t]*([\w+#-]*)[^\n]*\n(.*?)(?:^[ \t]*(```)|\Z)", re.MULTILINE | re.DOTALL)
_OUR_LABELS = {"", "python", "python3", "py", "cpp", "c++", "cxx", "cc", "c"}
_CPP_TYPES = {"primitive_type", "sized_type_specifier", "qualified_identifier", "template_type"}
_NOT_IN_C = {
    "auto",
    "class_specifier",
    "for_range_loop",
    "namespace_identifier",
    "reference_declarator",
    "template_argument_list",
    "template_declaration",
    "using_declaration",
}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def uses(reply: str) -> set[str]:
    """List each code block's language (`python`, `cpp` or `c`), and the modules or namespaces that it uses."""
    return {name for language, root in _blocks(reply) for name in (language, *_libraries(language, root))}


def parses(reply: str) -> bool:
    """Say whether the reply has code and no syntax error. Code cut by the token limit is judged as far as it goes."""
    roots = [root for _, root in _blocks(reply)]
    return bool(roots) and not any(root.has_error for root in roots)


def _blocks(reply: str) -> Iterator[tuple[str, "Node"]]:
    for label, code, closed in _FENCE.findall(reply) or [("", reply, "")]:
        if label.lower() not in _OUR_LABELS:  # Java and C# have too much in common with C++.
            continue
        roots = {language: _parse(language, code, bool(closed)) for language in ("python", "cpp")}
        signs = {"python": _python_signs(roots["python"]), "cpp": _cpp_signs(roots["cpp"])}
        language = max(signs, key=lambda name: (signs[name] and not roots[name].has_error, signs[name]))
        if signs[language]:
            root = roots[language]
            yield "c" if language == "cpp" and _is_plain_c(label.lower(), root) else language, root


@cache
def _parser(language: str) -> "Parser":
    import tree_sitter_cpp
    import tree_sitter_python
    from tree_sitter import Language, Parser

    grammar = tree_sitter_python if language == "python" else tree_sitter_cpp
    return Parser(Language(grammar.language()))


def _parse(language: str, code: str, whole: bool) -> "Node":
    """Parse the code. If it may be cut off, also try it without its last line and with its brackets closed."""
    tries = [code + "\n"]
    if not whole:
        kept = code.rpartition("\n")[0] + "\n"
        if kept.count('"""') % 2:
            kept += '"""'
        brackets: list[str] = []
        for node in _walk(_parser(language).parse(kept.encode()).root_node):
            if node.type in _CLOSERS:
                brackets.append(_CLOSERS[node.type])
            elif brackets and node.type == brackets[-1] and not node.is_missing:
                brackets.pop()
        tries += [kept + separator.join([*brackets[::-1], "\n"]) for separator in ("", ";")]
        tries.append(kept + "{}" + "".join(brackets))
    roots = [_parser(language).parse(source.encode()).root_node for source in tries]
    return next((root for root in roots if not root.has_error), roots[min(1, len(roots) - 1)])


def _walk(root: "Node") -> Iterator["Node"]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += node.children[::-1]


def _text(node: "Node | None") -> str:
    return node.text.decode() if node and node.text else ""


def _is_import(node: "Node") -> bool:
    """Say whether the node is an import with its line to itself: "import tea from China" is prose."""
    if node.type not in ("import_statement", "import_from_statement") or node.has_error:
        return False
    before, after = node.prev_sibling, node.next_sibling
    if before and before.end_point.row == node.start_point.row and before.type not in ("comment", ";"):
        return False
    return not after or after.start_point.row != node.end_point.row or after.type in ("comment", ";")


def _python_signs(root: "Node") -> int:
    definitions = ("function_definition", "class_definition")
    return sum(
        _is_import(node) or node.type in definitions or (not root.has_error and node.type in ("assignment", "call"))
        for node in _walk(root)
    )


def _cpp_signs(root: "Node") -> int:
    def has_cpp_type(node: "Node") -> bool:
        kind = node.child_by_field_name("type")
        return bool(kind and kind.type in _CPP_TYPES) and (node.type == "function_definition" or not node.has_error)

    return sum(
        node.type == "preproc_include" or (node.type in ("function_definition", "declaration") and has_cpp_type(node))
        for node in _walk(root)
    )


def _is_plain_c(label: str, root: "Node") -> bool:
    """Tell C, which parses as C++ too, by its label or else its headers, and by its using nothing that only C++ has."""
    headers = [_text(node) for node in _walk(root) if node.type == "system_lib_string"]
    only_cpp = any(node.type in _NOT_IN_C for node in _walk(root)) or not all(name.endswith(".h>") for name in headers)
    return not only_cpp and (label == "c" if label else bool(headers))


def _libraries(language: str, root: "Node") -> Iterator[str]:
    for node in _walk(root):
        if language == "python" and _is_import(node):
            field = "name" if node.type == "import_statement" else "module_name"
            yield from (re.split(r"[.\s]", _text(name))[0].lower() for name in node.children_by_field_name(field))
        elif node.type == "system_lib_string":
            header = _text(node).strip("<>")
            yield header.partition("/")[0].removesuffix(".h").lower() if "/" in header or "." in header else "std"
        elif node.type == "namespace_identifier":
            yield _text(node).lower()
