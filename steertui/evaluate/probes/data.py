"""Read a probe's examples from a table, and group those that belong on one side of a split."""

from dataclasses import dataclass
from pathlib import Path

from steertui.common.errors import UserError
from steertui.concepts.prompt_sets import normalised
from steertui.inputs import labelled
from steertui.inputs.chats import Chat
from steertui.inputs.column_choices import Chosen, UnclearColumnsError, parse_columns, read_with_advice
from steertui.inputs.table_formats import file_source

FEWEST = 10
"""The fewest groups that each label must be in. With fewer, a quarter of them is too few to test on."""
SAMPLE = 5000


@dataclass(frozen=True)
class Item(Chat):
    """One example. The probe sees its reply, or without one the end of its prompt. A text is a reply to no prompt."""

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
        """Assign each item a number, shared by those that are the same or share a group, whatever the rows' order."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        # Each item is an edge of a graph, from its text to its group.
        texts = [f"text {normalised(item.words)}" for item in self.items]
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
    source = file_source(path)

    def data(chosen: Chosen) -> Data:
        examples = labelled.read(source, chosen, sample)
        return _data(path, examples, examples.negative_and_positive(positive)).checked(FEWEST)

    return read_with_advice(data, columns, labelled.ROLES)


def read_other(path: Path, first: Data, columns: str = "", sample: int | None = SAMPLE) -> tuple[Data, int]:
    """Read a second set. Return it without the examples that the first has too, and how many of those there were."""
    try:
        examples = labelled.read(file_source(path), parse_columns(columns, labelled.ROLES), sample, "test")
    except UnclearColumnsError as doubt:  # One --columns serves both sets, so it can't mend this one alone.
        raise UserError(f"{doubt} Name its columns as {first.path} does.") from None
    if set(examples.labels) != set(first.labels):
        raise UserError(
            f"{path} has the labels {', '.join(map(repr, sorted(set(examples.labels))[:6]))}. It needs those of "
            f"{first.path}: {first.labels[0]!r} and {first.labels[1]!r}."
        )
    items = _data(path, examples, first.labels).items
    seen = {normalised(item.words) for item in first.items}
    if not (fresh := tuple(item for item in items if normalised(item.words) not in seen)):
        raise UserError(f"Every example of {path} is in {first.path} too. A test needs new ones.")
    return Data(path, fresh, first.labels).checked(FEWEST // 2), len(items) - len(fresh)


def _data(path: Path, examples: labelled.Labelled, names: tuple[str, str]) -> Data:
    items = [
        Item(chat.system, chat.history, chat.prompt, chat.reply, label == names[1], row.get("group", "").casefold())
        for chat, label, row in zip(examples.chats, examples.labels, examples.table.rows, strict=True)
    ]
    examples.describe(names, "--positive changes that.")
    # The items get a fixed order, so that sorting the file changes nothing.
    return Data(path, tuple(sorted(items, key=lambda item: (item.words, item.positive, item.group))), names)
