"""Check what a user types to make a new concept."""

from dataclasses import dataclass

from steertui.common import paths
from steertui.common.errors import UserError
from steertui.common.text import one_line
from steertui.concepts import concept_files
from steertui.concepts.concept_reader import read_concept
from steertui.directions.storage import store
from steertui.steering.direction import checked_name

_MAX_CHARACTERS = 500


@dataclass(frozen=True)
class Description:
    """A concept whose examples the model has yet to write."""

    name: str
    trait: str
    opposite: str = ""

    @property
    def summary(self) -> str:
        return f"{self.trait}, against {self.opposite}." if self.opposite else f"{self.trait}."


def described(name: str, trait: str, opposite: str = "", again: bool = False) -> Description:
    """With `again`, the name may be that of a concept which was made from the same sentences."""
    trait, opposite = (one_line(text).strip().rstrip(".") for text in (trait, opposite))
    if not any(map(str.isalpha, trait)):
        raise UserError('Describe the trait in a few words, such as "obsessed with lighthouses".')
    if trait.casefold() == opposite.casefold():
        raise UserError("The two descriptions are the same. Make them opposites, or leave the second out.")
    if max(len(trait), len(opposite)) > _MAX_CHARACTERS:
        raise UserError(f"A description has {_MAX_CHARACTERS} characters at most.")
    description = Description(checked_name(name), trait, opposite)
    earlier = concept_files.available().get(description.name)
    if not (again and earlier and read_concept(earlier)[0].description == description.summary):
        unused_name(name)
    return description


def from_file(name: str, file: str) -> str:
    """Add a concept file or a table of pairs to the user's concepts, and give its name."""
    concept, text = read_concept(paths.from_user(file.strip().strip("'\"")), name.strip())
    name = unused_name(name.strip() or concept.name)
    concept_files.save(name, text)
    return name


def unused_name(typed: str) -> str:
    name = checked_name(typed)
    if name in concept_files.available() or name in store.imported_names():
        raise UserError(f"There is a direction called {name} already. Choose another name.")
    return name
