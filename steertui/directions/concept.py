"""The concept file: contrast examples that belong to no model."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator, model_validator

from steertui.common.errors import UserError
from steertui.directions.pair_splitting import without_prompts
from steertui.directions.prompt_sets import BUILDING, CALIBRATION, VERDICT, gist
from steertui.inputs.yaml_file import AnyCase
from steertui.scoring.judge import Trait
from steertui.scoring.scorers import ScorerSpec
from steertui.steering.direction import PROVISIONAL_RANGE, checked_name

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]
Texts = Annotated[tuple[Text, ...], Field(min_length=2, max_length=5000)]
Method = Literal["mean", "trained"]


class StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Sides(StrictModel):
    positive: Text
    negative: Text


class Pair(Sides):
    prompt: Text
    system: str = ""


class PromptSets(StrictModel):
    positive: Texts
    negative: Texts
    last_tokens: Annotated[int, Field(ge=1, le=256)] = 5


class SystemPrompts(Sides):
    questions: Texts = BUILDING


class Concept(StrictModel):
    name: str
    description: str = ""
    poles: Sides | None = None
    depth: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of a model's depth at which it tends to steer best. It starts there, and calibration leans that way."""
    strength: Annotated[float, Field(gt=0, le=100)] = PROVISIONAL_RANGE[1]
    """The strength, of either sign, up to which its fader is taken to be fluent until it is calibrated."""
    scorer: ScorerSpec | None = None
    trait: Text | None = None
    """A few words for the positive pole. Without a scorer, a reply shows the trait only if it comes near them."""
    ask: Sides | None = None
    """What one would add to a prompt to get each pole by asking. A confirmation reports how well that does."""
    questions: Annotated[tuple[Text, ...], Field(min_length=len(CALIBRATION), max_length=5000)] | None = None
    """Prompts for a trait that everyday ones leave no room for. The first five calibrate; the rest give verdicts."""
    method: Annotated[Method, AnyCase] = "mean"
    pairs: Annotated[tuple[Pair, ...], Field(min_length=2, max_length=5000)] | None = None
    prompts: PromptSets | None = None
    system: SystemPrompts | None = None

    @field_validator("name")
    @classmethod
    def _name_is_safe(cls, name: str) -> str:
        try:
            return checked_name(name)
        except UserError as error:
            raise ValueError(str(error)) from None

    @field_validator("pairs")
    @classmethod
    def _replies_alone(cls, pairs: tuple[Pair, ...] | None) -> tuple[Pair, ...] | None:
        """Remove a prompt that the sides repeat. It would be averaged with the replies, and drown their difference."""
        if not pairs:
            return pairs
        replies = without_prompts([(pair.prompt, pair.positive, pair.negative) for pair in pairs])
        return tuple(
            pair.model_copy(update={"positive": positive, "negative": negative})
            for pair, (positive, negative) in zip(pairs, replies, strict=True)
        )

    @model_validator(mode="after")
    def _has_one_contrast(self) -> Self:
        if [self.pairs, self.prompts, self.system].count(None) != 2:
            raise ValueError("a concept has exactly one of `pairs`, `prompts` and `system`.")
        positive, negative = self.sides()
        # One answer may be positive after one prompt and negative after another, as (A) is in counterbalanced pairs.
        contexts = [(pair.system, pair.prompt) for pair in self.pairs or ()]
        if Counter(zip_longest(positive, contexts)) == Counter(zip_longest(negative, contexts)):
            raise ValueError("the positive and the negative side are the same, so no direction lies between them.")
        return self

    def first_layer(self, layer_count: int) -> int:
        return min(int(layer_count * (0.6 if self.depth is None else self.depth)), layer_count - 1)

    def sides(self) -> tuple[list[str], list[str]]:
        """Give the texts with the trait, and those without it."""
        if self.prompts:
            return list(self.prompts.positive), list(self.prompts.negative)
        pairs = self.pairs or ([self.system] if self.system else [])
        return [pair.positive for pair in pairs], [pair.negative for pair in pairs]

    def trait_of(self, sign: int, positive: Sequence[str], negative: Sequence[str]) -> Trait:
        """Give what a judge looks for at one pole. The texts are those that the direction was built from."""
        return Trait(sign, self.scorer, positive, negative, self.trait or "")

    def requests(self) -> tuple[str, str]:
        """Give the words in which one would simply ask for the negative pole, and for the positive one."""
        if sides := self.ask or self.system:
            return sides.negative, sides.positive
        poles = self.poles or Sides(negative=f"not {self.name}", positive=self.name)
        return f"Make your reply {poles.negative}.", f"Make your reply {poles.positive}."

    def building_prompts(self) -> set[str]:
        """Give the prompts that building uses. No verdict may use them."""
        if self.prompts:
            return {*self.prompts.positive, *self.prompts.negative}
        return set(self.system.questions) if self.system else {pair.prompt for pair in self.pairs or ()}

    def calibration_prompts(self) -> tuple[str, ...]:
        return (self.questions or CALIBRATION)[: len(CALIBRATION)]

    def verdict_prompts(self) -> list[str]:
        """Give the prompts that neither building nor calibration uses."""
        used = {gist(prompt) for prompt in (*self.building_prompts(), *self.calibration_prompts())}
        return [prompt for prompt in dict.fromkeys(self.questions or VERDICT) if gist(prompt) not in used]

    def digest(self) -> str:
        content = self.model_dump_json(exclude={"description", "ask"}, exclude_defaults=True)
        return hashlib.sha256(content.encode()).hexdigest()[:16]
