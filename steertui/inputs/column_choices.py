"""Read `--columns`, and advise one where a table's headings leave a doubt. Only advice that has been tried is given."""

import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias, TypeVar

from steertui.common import notices
from steertui.common.errors import UserError, unknown
from steertui.common.text import printable
from steertui.inputs.yaml_file import plain_key

T = TypeVar("T")
Chosen: TypeAlias = Mapping[str, str]
"""The heading that the user has given to each role. A blank one leaves its role out."""
Choice: TypeAlias = tuple[str, Chosen]
"""A clause that says when it is the right one, and what it adds to `--columns`."""


class UnclearColumnsError(UserError):
    """The headings don't say how to read a table. Each of the choices might settle that."""

    def __init__(self, problem: str, choices: Sequence[Choice] = (), lacking: Sequence[str] = ()) -> None:
        super().__init__(problem)
        self.choices, self.lacking = choices, lacking


def read_with_advice(read: Callable[[Chosen], T], columns: str, roles: Collection[str]) -> T:
    """Read a table under the user's `--columns`. A refusal names each choice under which `read` succeeds."""

    def working(doubt: UnclearColumnsError, chosen: Chosen) -> Iterator[tuple[str, Chosen]]:
        for clause, change in doubt.choices:
            if change.keys() <= chosen.keys():
                continue
            with suppress(UserError):
                try:
                    read(tried := parse_columns(_typed({**chosen, **change}), roles))
                    yield clause, tried
                except UnclearColumnsError as further:
                    yield from ((f"{clause}, and {more}", full) for more, full in working(further, tried))

    chosen, said = parse_columns(columns, roles), list[str]()
    with notices.sent_to(said.append):
        try:
            result = read(chosen)
        except UnclearColumnsError as doubt:
            advice = [f"\n  If {clause}, give {flag(full)}" for clause, full in working(doubt, chosen)]
            raise UserError(f"{doubt}{''.join(advice)}") from None
    for notice in dict.fromkeys(said):
        notices.show(notice)
    return result


def parse_columns(typed: str, roles: Collection[str]) -> dict[str, str]:
    """Read a choice such as `positive=flattering,negative=frank`. A heading may hold a comma."""
    chosen: dict[str, str] = {}
    for part in filter(str.strip, re.split(r",(?=[^,=]*=)", typed.strip(", "))):
        role, equals, heading = map(str.strip, part.partition("="))
        if not equals:
            raise UserError(f"--columns takes pairs such as {next(iter(roles))}=COLUMN, not {part!r}.")
        if plain_key(role) not in roles:
            raise UserError(f"--columns: {unknown('role', role, roles)}")
        if plain_key(role) in chosen:
            raise UserError(f"--columns names {role} twice.")
        chosen[plain_key(role)] = heading
    return chosen


def flag(chosen: Chosen) -> str:
    return f"--columns {shlex.quote(_typed(chosen))}"


def _typed(chosen: Chosen) -> str:
    return printable(",".join(f"{role}={heading}" for role, heading in chosen.items()))
