"""The concept file: contrast examples that belong to no model."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from steertui.common.errors import UserError
from steertui.concepts.pair_splitting import without_prompts
from steertui.concepts.prompt_sets import BUILDING, CALIBRATION, VERDICT, normalised
from steertui.inputs.yaml_file import AnyCase, plain_key
from steertui.scoring.judge import Trait
from steertui.scoring.scorers import ScorerSpec
from steertui.steering.direction import PROVISIONAL_RANGE, checked_name
from steertui.steering.state import checked_mode

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]
Texts = Annotated[tuple[Text, ...], Field(min_length=1)]
RawTexts = Annotated[
    tuple[Annotated[str, StringConstraints(min_length=1, max_length=20_000)], ...], Field(min_length=1)
]
"""Their spaces count, since a lone space is a token."""
Method = Literal["mean", "pca", "logistic", "trained"]
Tokens = Literal["mean", "last", "first_different"]
_MOST_GENERATED = 1000
"""How many pairs of replies a `system` concept may have the model write."""


class StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Sides(StrictModel):
    positive: Text
    negative: Text


class Context(StrictModel):
    """What a reply answers."""

    prompt: Text
    system: str = ""
    history: tuple[tuple[str, str], ...] = ()
    """The messages and replies before the prompt."""


class Pair(Context, Sides):
    negative_context: Context | None = None
    """What the negative reply answers, if that is something else."""


class TextSets(StrictModel):
    positive: RawTexts
    negative: RawTexts


class PromptSets(StrictModel):
    positive: Texts
    negative: Texts
    last_tokens: Annotated[int, Field(ge=1, le=256)] = 5


class SystemPrompts(StrictModel):
    positive: Text | Texts
    negative: Text | Texts
    questions: Texts = BUILDING

    def pairs(self) -> list[tuple[str, str]]:
        positive, negative = ([side] if isinstance(side, str) else side for side in (self.positive, self.negative))
        if len(positive) != len(negative):
            raise ValueError("the two sides of `system` need the same number of prompts.")
        return list(zip(positive, negative, strict=True))

    def cases(self) -> list[tuple[str, str, str]]:
        """List each question with each pair of system prompts. If those are too many, the questions take turns."""
        pairs = self.pairs()
        rounds = min(len(pairs), max(1, _MOST_GENERATED // len(self.questions)))
        return [
            (question, *pairs[(number + turn) % len(pairs)])
            for turn in range(rounds)
            for number, question in enumerate(self.questions)
        ]


class Concept(StrictModel):
    name: str
    description: str = ""
    poles: Sides | None = None
    depth: Annotated[float, Field(ge=0, le=1)] | None = None
    """The relative depth at which it tends to steer best. It starts there, and calibration leans that way."""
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
    tokens: Annotated[Tokens, BeforeValidator(lambda typed: plain_key(str(typed)))] = "mean"
    """Which tokens of an example are read."""
    mode: Annotated[str, AfterValidator(checked_mode)] = "ease"
    """The mode, with any rule after it, in which calibration looks for the recommended strength."""
    pairs: Annotated[tuple[Pair, ...], Field(min_length=1)] | None = None
    texts: TextSets | None = None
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
        if [self.pairs, self.prompts, self.system, self.texts].count(None) != 3:
            raise ValueError("a concept has exactly one of `pairs`, `texts`, `prompts` and `system`.")
        positive, negative = self.sides()
        # One answer may be positive after one prompt and negative after another, as (A) is in counterbalanced pairs.
        contexts = [(pair.system, pair.history, pair.prompt) for pair in self.pairs or ()]
        same = Counter(zip_longest(positive, contexts)) == Counter(zip_longest(negative, contexts))
        if same and not any(pair.negative_context for pair in self.pairs or ()):
            raise ValueError("the positive and the negative side are the same, so no direction lies between them.")
        if len(positive) != len(negative) and (self.method == "pca" or self.tokens == "first_different"):
            raise ValueError(
                "`pca` and `first_different` compare the sides pair by pair, so they need as many of each."
            )
        return self

    def first_layer(self, layer_count: int) -> int:
        return min(int(layer_count * (0.6 if self.depth is None else self.depth)), layer_count - 1)

    def sides(self) -> tuple[list[str], list[str]]:
        """Return the texts with the trait, and those without it."""
        if sets := self.prompts or self.texts:
            return list(sets.positive), list(sets.negative)
        pairs = self.system.pairs() if self.system else [(pair.positive, pair.negative) for pair in self.pairs or ()]
        return [positive for positive, _ in pairs], [negative for _, negative in pairs]

    def trait_of(self, sign: int, positive: Sequence[str], negative: Sequence[str]) -> Trait:
        """Make what a judge looks for at one pole. The texts are those that the direction was built from."""
        return Trait(sign, self.scorer, positive, negative, self.trait or "")

    def requests(self) -> tuple[str, str]:
        """Return the words in which one would simply ask for the negative pole, and for the positive one."""
        if self.ask:
            return self.ask.negative, self.ask.positive
        if self.system:
            return self.system.pairs()[0][::-1]
        poles = self.poles or Sides(negative=f"not {self.name}", positive=self.name)
        return f"Make your reply {poles.negative}.", f"Make your reply {poles.positive}."

    def building_prompts(self) -> set[str]:
        """List the prompts that building uses. No verdict may use them."""
        if sets := self.prompts or self.texts:
            return {*sets.positive, *sets.negative}
        return set(self.system.questions) if self.system else {pair.prompt for pair in self.pairs or ()}

    def calibration_prompts(self) -> tuple[str, ...]:
        return (self.questions or CALIBRATION)[: len(CALIBRATION)]

    def used_prompts(self) -> set[str]:
        """List the prompts that building or calibration uses, normalised."""
        return {normalised(prompt) for prompt in (*self.building_prompts(), *self.calibration_prompts())}

    def verdict_prompts(self) -> list[str]:
        """List the prompts that neither building nor calibration uses."""
        used = self.used_prompts()
        return [prompt for prompt in dict.fromkeys(self.questions or VERDICT) if normalised(prompt) not in used]

    def digest(self) -> str:
        content = self.model_dump_json(exclude={"description", "ask"}, exclude_defaults=True)
        return hashlib.sha256(content.encode()).hexdigest()[:16]
