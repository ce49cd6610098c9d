"""Get a concept from its name, its YAML file, or a file of contrast examples."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from steertui.common import paths
from steertui.common.errors import UserError, unknown
from steertui.concepts import concept_files, contrast_files
from steertui.concepts.concept import Concept
from steertui.concepts.contrast_files import Tree
from steertui.inputs import tables
from steertui.inputs.table_formats import Items, file_source, rows_source
from steertui.inputs.yaml_file import MAX_BYTES, MAX_VALUES, dump, first_fault, read_tree, read_yaml


@dataclass(frozen=True)
class Choices:
    """What a user may add to a concept's name or file. Each is the flag of the same name."""

    name: str | None = None
    negative: Path | None = None
    columns: str = ""
    sample: str | int | None = None
    tokens: str | None = None
    method: str | None = None

    def overrides(self) -> Tree:
        given = {"name": self.name, "tokens": self.tokens, "method": self.method}
        return {key: value for key, value in given.items() if value is not None}

    @property
    def are_for_a_table(self) -> bool:
        return bool(self.negative or self.columns or self.sample is not None)


NO_CHOICES = Choices()


def find_concept(typed: str, folder: Path = Path(), choices: Choices = NO_CHOICES) -> tuple[Concept, bytes]:
    """Find the concept that a user names, and its YAML text. A relative path starts at `folder`."""
    known = concept_files.available()
    name, path = typed.strip().lower(), folder / paths.from_user(typed.strip())
    if name in known and not path.is_file():
        concept = read_yaml(known[name], Concept).model_copy(update={"name": name})
        return _changed(known[name], concept, choices)
    if not path.suffix and not path.is_file():
        raise unknown("concept", typed, known)
    return read_concept(path, choices=choices)


def read_concept(path: Path, name: str = "", choices: Choices = NO_CHOICES) -> tuple[Concept, bytes]:
    """Read the concept in a file, and its YAML text. One from a table is called `name`, or else after its file."""
    if path.suffix.lower() in concept_files.SUFFIXES and not isinstance(read_tree(path), list):
        return _changed(path, read_yaml(path, Concept), choices)
    sample = tables.parse_sample(choices.sample, contrast_files.SAMPLE)

    def concept_of(contrast: Tree) -> tuple[Concept, bytes]:
        return from_tree(str(path), {"name": name or path.stem} | choices.overrides() | contrast)

    if choices.negative:
        return contrast_files.read_two((path, choices.negative), concept_of, choices.columns, sample)
    if not choices.columns and (trait := contrast_files.read_trait(path)):
        return concept_of(trait)
    return contrast_files.read(file_source(path), concept_of, choices.columns, sample)


def from_rows(source: str, rows: Items, choices: Choices) -> tuple[Concept, bytes]:
    if choices.name is None or choices.negative:
        raise UserError("A concept from rows needs a `name`, and takes no file of negative texts.")
    sample = tables.parse_sample(choices.sample, contrast_files.SAMPLE)
    return contrast_files.read(
        rows_source(source, rows), lambda tree: from_tree(source, choices.overrides() | tree), choices.columns, sample
    )


def validated(source: str, tree: Tree) -> Concept:
    try:
        return Concept.model_validate(tree)
    except ValidationError as error:
        raise UserError(f"{source}: {first_fault(error)[1]}") from None


def from_tree(source: str, tree: Tree) -> tuple[Concept, bytes]:
    concept = validated(source, tree)
    if _count_values(tree) > MAX_VALUES or len(text := dump(tree)) > MAX_BYTES:
        limits = f"{MAX_VALUES:,} values or {MAX_BYTES:,} bytes"
        raise UserError(f"{source} makes a concept of more than {limits}. Take fewer rows, with --sample N.")
    return concept, text


def _count_values(tree: object) -> int:
    branches = [*tree, *tree.values()] if isinstance(tree, dict) else tree if isinstance(tree, list) else []
    return 1 + sum(map(_count_values, branches))


def _changed(path: Path, concept: Concept, choices: Choices) -> tuple[Concept, bytes]:
    """Apply the choices to a concept file's concept. Without a change, its text stays as it was written."""
    if choices.are_for_a_table:
        raise UserError(f"{path} is a concept file. --negative, --columns and --sample are for tables and lists.")
    if all(getattr(concept, key) == value for key, value in choices.overrides().items()):
        return concept, path.read_bytes()
    return from_tree(str(path), concept.model_dump(mode="json", exclude_defaults=True) | choices.overrides())
