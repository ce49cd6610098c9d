"""Read texts or chats that each have one of two labels, and work out which label is the positive one."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from steertui.common.errors import UserError
from steertui.inputs import chats, column_guesses, tables
from steertui.inputs.chats import Chat
from steertui.inputs.column_choices import Choice, Chosen, UnclearColumnsError
from steertui.inputs.headings import WantedColumns
from steertui.inputs.table_formats import Source

ROLES = ("label", "text", "prompt", "reply", "messages", "system", "group")
_KINDS = ("text", "prompt", "messages")
_LABEL_SYNONYMS = {"true": "1", "yes": "1", "positive": "1", "false": "0", "no": "0", "negative": "0"}
_LABEL_SIGNS = dict.fromkeys(("pos", "y", "t", "1", "+", "chosen", "correct", "right", "good", "pass"), 1)
_LABEL_SIGNS |= dict.fromkeys(("neg", "n", "f", "0", "-", "rejected", "wrong", "bad", "fail"), -1)
_NEUTRAL = ("neutral", "none", "other", "control", "baseline")
_MAYBE_REPLY = re.compile(r"(.*_)?(answer|output|response|completion|reply)s?")


@dataclass(frozen=True)
class Labelled:
    table: tables.Table
    chats: list[Chat]
    """One for each row. A text is a reply to no prompt."""
    labels: list[str]

    def negative_and_positive(self, positive: str | None = None) -> tuple[str, str]:
        """Tell the two labels apart. `positive` names the positive one, if the user has."""
        names, source = sorted(set(self.labels)), self.table.source
        if len(names) != 2:
            raise UserError(f"{source} must have two labels, and has {len(names)}: {', '.join(map(repr, names[:6]))}.")
        wanted = _positive_label(*names) if positive is None else _normalised_label(positive)
        if wanted not in names:
            raise UserError(f"--positive {positive}: {source} has the labels {names[0]!r} and {names[1]!r}.")
        return names[1] if names[0] == wanted else names[0], wanted

    def describe(self, names: tuple[str, str], more: str) -> None:
        typed = {label: row["label"] for row, label in zip(self.table.rows, self.labels, strict=True)}
        first = self.chats[0]
        last = "reply" if first.prompt else "text"
        self.table.describe(
            f"The label {typed[names[1]]!r} is positive, and {typed[names[0]]!r} is negative. {more}",
            {"system": first.system, "prompt": first.prompt, last: first.reply, "label": self.table.rows[0]["label"]},
        )


def read(source: Source, chosen: Chosen, sample: int | None, split: str = "train") -> Labelled:
    table = _table(source, chosen, split).sampled(sample)
    examples = [_chat(f"{source.name}, example {number}", row, table) for number, row in enumerate(table.rows, 1)]
    labels = [_normalised_label(row["label"]) for row in table.rows]
    if table.unused and 2 * len(set(zip(examples, labels, strict=True))) > 3 * len(set(examples)):
        raise UserError(
            f"{source.name}: most examples come with both labels, so what tells them apart may be in an unread column: "
            f"`{'`, `'.join(table.unused)}`. Rename it to `system`, `prompt` or `reply`."
        )
    return Labelled(table, examples, labels)


def _table(source: Source, chosen: Chosen, split: str) -> tables.Table:
    if chosen.keys() & set(_KINDS):  # The user has said what an example is, so no other column may be taken for one.
        others = [*(["reply"] if "prompt" not in chosen else []), *(["system"] if "text" in chosen else [])]
        chosen = dict.fromkeys((*_KINDS, *others), "") | {**chosen}
    wanted = WantedColumns(ROLES[:1], ROLES[1:], chosen, split, nested=("prompt", "reply", "messages"))
    table = tables.read(source, wanted)
    # A column that has its own name counts before one that only has a synonym, as `statement` beside `prompt` does.
    kinds = [name for name in _KINDS if name in table.columns]
    if len(kinds) > 1 and (named := [name for name in kinds if list(table.columns[name]) == [name]]):
        kept = [name for name in wanted.optional if name in named or name not in kinds]
        table, kinds = tables.read(source, replace(wanted, optional=kept)), named
    heading = {column: headings[0] for column, headings in table.columns.items()}
    alone: list[Choice] = [(f"`{heading[kind]}` is read alone", {kind: heading[kind]}) for kind in kinds]
    if len(kinds) != 1:
        raise UnclearColumnsError(
            f"{source.name} needs, beside `label`, one of: `text`; `prompt`, perhaps with `reply`; `messages`. "
            f"It has `{'`, `'.join([*heading.values(), *table.unused])}`.",
            alone or column_guesses.text_guess(table.unused, "prompt" if "reply" in heading else "text"),
        )
    own, doubtful = heading[kinds[0]], list(filter(_MAYBE_REPLY.fullmatch, table.unused))
    strays = {"text": ("reply", "system"), "messages": ("reply",)}.get(kinds[0], ())
    if stray := next((heading[name] for name in strays if name in heading), None):
        problem = f"{source.name} has both `{own}` and `{stray}`, which needs a `prompt`."
        raise UnclearColumnsError(problem, [(f"`{own}` is the prompt", {"prompt": own}), *alone])
    if kinds == ["text"] and "text" not in chosen and doubtful:
        answered = (f"it replies to `{own}`", {"prompt": own, "reply": doubtful[0]})
        raise UnclearColumnsError(f"{source.name} has a column `{doubtful[0]}` beside the text.", [answered, *alone])
    if kinds == ["prompt"] and "reply" not in (*heading, *chosen) and (doubtful := doubtful or table.unused_text()):
        raise UnclearColumnsError(
            f"{source.name} has a column `{doubtful[0]}`, and none called `reply`.",
            [(f"`{doubtful[0]}` holds the reply", {"reply": doubtful[0]}), ("the prompts stand alone", {"reply": ""})],
        )
    return table


def _chat(place: str, row: tables.Row, table: tables.Table) -> Chat:
    if "text" in table.columns:
        return Chat("", (), "", row["text"])
    if "prompt" in table.columns:
        messages = chats.prompt_messages(row["prompt"])
    elif not (messages := chats.messages_in(row["messages"])):
        raise UserError(f"{place}: `messages` is a list of objects with a `role` and a text as `content`.")
    messages = chats.stripped([("system", row.get("system", "")), *messages])
    if "reply" in table.columns:
        if messages[-1][0] == "assistant":
            raise UserError(f"{place}: the prompt ends in a reply of its own, and there is a `reply` too.")
        reply = chats.messages_in(row["reply"]) or [("assistant", row["reply"])]
        messages = chats.joined(messages, chats.stripped(reply))
    if not (chat := chats.chat_of(messages)).prompt:
        raise UserError(f"{place}: the chat has no message from the user.")
    return chat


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


def _normalised_label(typed: str) -> str:
    label = " ".join(typed.casefold().split()).replace("−", "-")
    if number := re.fullmatch(r"([+-]?[01０１])(?:[.,]0+)?(?:e\+?0+)?", label):  # A spreadsheet may show 1 as 1.00.
        return str(int(number[1]))
    return _LABEL_SYNONYMS.get(label, label)
