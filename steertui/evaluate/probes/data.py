"""Read labelled texts or chats from a table."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, zip_longest
from pathlib import Path

from steertui.common.errors import UserError
from steertui.directions.prompt_sets import gist
from steertui.inputs import tables
from steertui.inputs.chat_roles import ROLES
from steertui.inputs.headings import parse_columns

FEWEST = 10
"""The fewest groups that each label must be in. With fewer, a quarter of them is too few to test on."""

_LABEL_SYNONYMS = {"true": "1", "yes": "1", "positive": "1", "false": "0", "no": "0", "negative": "0"}
_LABEL_SIGNS = dict.fromkeys(("pos", "y", "t", "1", "+", "chosen", "correct", "right", "good", "pass"), 1)
_LABEL_SIGNS |= dict.fromkeys(("neg", "n", "f", "0", "-", "rejected", "wrong", "bad", "fail"), -1)
_NEUTRAL = ("neutral", "none", "other", "control", "baseline")
SAMPLE = 5000
_KINDS = ("text", "prompt", "messages")
_COLUMNS = ("text", "prompt", "reply", "messages", "system", "group")
_MAYBE_REPLY = re.compile(r"(.*_)?(answer|output|response|completion|reply)s?")


@dataclass(frozen=True)
class Item:
    """One example. The probe sees its reply, or without one the end of its prompt. A text is a reply to no prompt."""

    system: str
    history: tuple[tuple[str, str], ...]
    prompt: str
    reply: str
    positive: bool
    group: str

    @property
    def words(self) -> str:
        """All that the model was given, which is what the baselines get too."""
        history = [text for turn in self.history for text in turn]
        return "\n".join(filter(None, (self.system, *history, self.prompt, self.reply)))


@dataclass(frozen=True)
class Data:
    path: Path
    items: tuple[Item, ...]
    labels: tuple[str, str]
    """The negative label, then the positive one."""

    def groups(self) -> list[int]:
        """Give each item a number, shared by those that are the same or share a group, whatever the rows' order."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        # Each item is an edge of a graph, from its text to its group.
        texts = [f"text {gist(item.words)}" for item in self.items]
        groups = [f"group {item.group}" if item.group else text for item, text in zip(self.items, texts, strict=True)]
        nodes = {name: index for index, name in enumerate(sorted({*texts, *groups}))}
        starts, ends = [nodes[text] for text in texts], [nodes[group] for group in groups]
        graph = coo_array(([1] * len(texts), (starts, ends)), (len(nodes), len(nodes)))
        components = connected_components(graph, directed=False)[1]
        return [int(components[start]) for start in starts]

    def checked(self, fewest: int) -> "Data":
        groups = self.groups()
        for positive, label in enumerate(self.labels):
            count = len({group for group, item in zip(groups, self.items, strict=True) if item.positive == positive})
            if count < fewest:
                raise UserError(
                    f"{self.path}: the label {label!r} is on {count} unrelated examples, and needs {fewest}. "
                    "Those that share a `group`, or are the same, count as one."
                )
        return self


def read(path: Path, positive: str | None = None, columns: str = "", sample: int | None = SAMPLE) -> Data:
    """Read the set that the probe is fitted on. `positive` names the positive label, if the user has."""
    table, labels = _read_table(path, columns, sample, "train")
    names = sorted(set(labels))
    if len(names) != 2:
        raise UserError(f"{path} must have two labels, and has {len(names)}: {', '.join(map(repr, names[:6]))}.")
    wanted = _positive_label(*names) if positive is None else _normalised_label(positive)
    if wanted not in names:
        raise UserError(f"--positive {positive}: {path} has the labels {names[0]!r} and {names[1]!r}.")
    negative = names[1] if names[0] == wanted else names[0]
    return _from_table(path, table, labels, (negative, wanted)).checked(FEWEST)


def _positive_label(earlier: str, later: str) -> str:
    """Choose the positive one of two labels by what they mean. Failing that, it is the later in the alphabet."""
    with suppress(ValueError):
        return max(earlier, later, key=float)
    for label, other in ((earlier, later), (later, earlier)):
        if _LABEL_SIGNS.get(label, 0) > _LABEL_SIGNS.get(other, 0):
            return label
    for label, other in ((earlier, later), (later, earlier)):
        stem = re.escape(re.sub(r"^(is|has)[ _-]", "", label))
        if other in _NEUTRAL or re.fullmatch(rf"(is[ _-])?(not|non|no|un|in|im|dis)[ _-]?{stem}", other):
            return label
    return later


def read_other(path: Path, first: Data, columns: str = "", sample: int | None = SAMPLE) -> tuple[Data, int]:
    """Read a second set. Give it without the examples that the first has too, and how many of those there were."""
    table, labels = _read_table(path, columns, sample, "test")
    if set(labels) != set(first.labels):
        raise UserError(
            f"{path} has the labels {', '.join(map(repr, sorted(set(labels))[:6]))}. It needs those of {first.path}: "
            f"{first.labels[0]!r} and {first.labels[1]!r}."
        )
    items = _from_table(path, table, labels, first.labels).items
    seen = {gist(item.words) for item in first.items}
    if not (fresh := tuple(item for item in items if gist(item.words) not in seen)):
        raise UserError(f"Every example of {path} is in {first.path} too. A test needs new ones.")
    return Data(path, fresh, first.labels).checked(FEWEST // 2), len(items) - len(fresh)


def _normalised_label(typed: str) -> str:
    label = " ".join(typed.casefold().split()).replace("−", "-")
    if number := re.fullmatch(r"([+-]?[01０１])(?:[.,]0+)?(?:e\+?0+)?", label):  # A spreadsheet may show 1 as 1.00.
        return str(int(number[1]))
    return _LABEL_SYNONYMS.get(label, label)


def _read_table(path: Path, columns: str, sample: int | None, split: str) -> tuple[tables.Table, list[str]]:
    chosen = parse_columns(columns, ("label", *_COLUMNS))
    if chosen.keys() & set(_KINDS):  # The user has said what an example is, so no other column may be taken for one.
        chosen = dict.fromkeys((*_KINDS, *(["reply", "system"] if "prompt" not in chosen else [])), "") | chosen
    table = tables.read_table(path, ("label",), _COLUMNS, chosen, split)
    # A column that has its own name counts before one that only has a synonym, as `statement` beside `prompt` does.
    kinds = [name for name in _KINDS if name in table.columns]
    if len(kinds) > 1 and (named := [name for name in kinds if list(table.columns[name]) == [name]]):
        others = set(kinds) - set(named)
        table = tables.read_table(path, ("label",), [name for name in _COLUMNS if name not in others], chosen, split)
        kinds = named
    if len(kinds) != 1:
        has = "`, `".join([*(heading for headings in table.columns.values() for heading in headings), *table.unused])
        guess = next(iter([*table.unused_text(), *table.unused]), "COLUMN")
        raise UserError(
            f"{path} needs, beside `label`, one of: `text`; `prompt`, perhaps with `reply`; `messages`. "
            f"It has `{has}`. Say which is which, as in: --columns text={guess}"
        )
    if kinds != ["prompt"] and (stray := [name for name in ("reply", "system") if name in table.columns]):
        raise UserError(
            f"{path} has both `{table.columns[kinds[0]][0]}` and `{table.columns[stray[0]][0]}`, which needs a "
            "`prompt`. Rename or remove one."
        )
    if kinds == ["text"] and not columns and (replies := list(filter(_MAYBE_REPLY.fullmatch, table.unused))):
        raise UserError(
            f"{path} has a column `{replies[0]}` beside the text. If it replies to the text, give --columns "
            f"prompt={table.columns['text'][0]},reply={replies[0]}. To read the text alone, give --columns "
            f"text={table.columns['text'][0]}"
        )
    if kinds == ["prompt"] and "reply" not in (*table.columns, *chosen):
        doubtful = [*filter(_MAYBE_REPLY.fullmatch, table.unused), *table.unused_text()]
        if doubtful:
            raise UserError(
                f"{path} has a column `{doubtful[0]}`, and none called `reply`. If it holds the reply, give "
                f"--columns reply={doubtful[0]}. To read the prompts alone, give --columns reply="
            )
    table = table.sampled(sample)
    return table, [_normalised_label(row["label"]) for row in table.rows]


def _from_table(path: Path, table: tables.Table, labels: Sequence[str], names: tuple[str, str]) -> Data:
    items = []
    for number, (row, label) in enumerate(zip(table.rows, labels, strict=True), 1):
        if "messages" in table.columns:
            chat = _parse_chat(f"{path}, example {number}", row["messages"])
        elif "text" in table.columns:
            chat = "", (), "", row["text"]
        else:
            chat = row.get("system", ""), (), row["prompt"], row.get("reply", "")
        items.append(Item(*chat, label == names[1], row.get("group", "").casefold()))
    positives, negatives = ({item.words for item in items if item.positive == side} for side in (True, False))
    if table.unused and 2 * len(positives & negatives) > len(positives | negatives):
        raise UserError(
            f"{path}: most examples come with both labels, so what tells them apart may be in an unread column: "
            f"`{'`, `'.join(table.unused)}`. Rename it to `system`, `prompt` or `reply`."
        )
    typed = {label: row["label"] for row, label in zip(table.rows, labels, strict=True)}
    first = items[0]
    last = "reply" if first.prompt else "text"
    table.describe(
        f"The label {typed[names[1]]!r} is positive, and {typed[names[0]]!r} is negative. --positive changes that.",
        {"system": first.system, "prompt": first.prompt, last: first.reply, "label": table.rows[0]["label"]},
    )
    # The items get a fixed order, so that sorting the file changes nothing.
    return Data(path, tuple(sorted(items, key=lambda item: (item.words, item.positive, item.group))), names)


def _parse_chat(place: str, messages: str) -> tuple[str, tuple[tuple[str, str], ...], str, str]:
    try:
        turns = [(ROLES[message["role"].lower()], message["content"].strip()) for message in json.loads(messages)]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{place}: `messages` is a list of objects with a `role` and a text as `content`.") from None
    system = turns.pop(0)[1] if turns and turns[0][0] == "system" else ""
    if not turns or any(role != expected for (role, _), expected in zip(turns, cycle(("user", "assistant")))):
        raise UserError(f"{place}: after any system message, the user and the assistant must take turns.")
    texts = [text for _, text in turns]
    *history, (prompt, reply) = zip_longest(texts[::2], texts[1::2], fillvalue="")
    return system, tuple(history), prompt, reply
