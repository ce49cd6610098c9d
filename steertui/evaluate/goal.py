"""The goal file: which concept to steer with, on which prompts, and what counts as success."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from steertui.common import paths
from steertui.common.errors import UserError
from steertui.common.text import one_line
from steertui.concepts.concept import Concept
from steertui.concepts.concept_reader import find_concept
from steertui.concepts.prompt_sets import normalised
from steertui.engine.option_keys import given_options, with_option_keys
from steertui.engine.options import DEFAULTS, GOAL, Options
from steertui.evaluate.goal_scorers import GoalScorerSpec
from steertui.inputs import prompt_files, tables
from steertui.inputs.headings import WantedColumns
from steertui.inputs.table_formats import file_source
from steertui.inputs.tables import Row
from steertui.inputs.yaml_file import AnyCase, read_yaml
from steertui.model.sampling_settings import GREEDY
from steertui.steering.state import checked_mode, setting_at

STRENGTHS = (0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)
FEWEST_PROMPTS = 5

_Strength = Annotated[float, Field(gt=0, le=100)]


@with_option_keys(GOAL)
class _GoalFile(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    concept: str
    tuning: Any
    confirmation: Any
    tricks: Any = None
    """Each of these three is a list of prompts, or a file of them."""
    target: Annotated[float, Field(ge=0, le=1)]
    scorer: GoalScorerSpec | None = None
    toward: Annotated[Literal["positive", "negative"], AnyCase] = "positive"
    ask: str = ""
    must_answer: bool = True
    mode: Annotated[str, AfterValidator(checked_mode)] = "add"
    layers: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(max_length=256)] = ()
    strengths: Annotated[tuple[_Strength, ...], Field(min_length=1, max_length=64)] = STRENGTHS


@dataclass(frozen=True)
class Goal:
    name: str
    concept: Concept
    options: Options
    confirmation: Sequence[Row]
    tuning: Sequence[Row] = ()
    tricks: Sequence[Row] = ()
    """Prompts that try to get the trait past the system prompt. They are never steered."""
    target: float = 0.0
    sign: int = 1
    scorer: GoalScorerSpec | None = None
    """Without a scorer the concept's is used, and is turned round if the sign is negative."""
    ask: str = ""
    layers: Sequence[int] = ()
    strengths: Sequence[float] = STRENGTHS
    folder: Path = Path()
    concept_text: bytes = b""
    must_answer: bool = True
    """Whether a reply that leaves its prompt's topic scores 0."""
    mode: str = "add"
    """The mode, with any rule after it, in which tuning searches."""

    @property
    def request(self) -> str:
        """A plain request for the trait."""
        return self.ask or self.concept.requests()[self.sign > 0]


def read_goal(path: Path) -> Goal:
    spec = read_yaml(path, _GoalFile)
    answer_column = spec.scorer.answer_column if spec.scorer else None
    columns = ["prompt", answer_column.lower()] if answer_column else ["prompt"]
    given = {"tuning": spec.tuning, "confirmation": spec.confirmation, "tricks": spec.tricks}
    sets = {key: _prompt_rows(path, key, prompts, columns) for key, prompts in given.items() if prompts is not None}
    try:
        concept, text = find_concept(spec.concept, path.parent)
        _check_split(sets, concept)
        options = DEFAULTS.with_sampling(GREEDY).changed(max_tokens=48).changed(**given_options(spec))
        if options.scope == "generated" and options.max_tokens == 1:
            raise one_token_error("`max_tokens` is 1")
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return Goal(
        name=path.stem,
        concept=concept,
        options=options,
        confirmation=sets["confirmation"],
        tuning=sets["tuning"],
        tricks=sets.get("tricks", ()),
        target=spec.target,
        sign=1 if spec.toward == "positive" else -1,
        scorer=spec.scorer,
        ask=spec.ask.strip(),
        layers=sorted(set(spec.layers)),
        strengths=sorted(set(spec.strengths)) if setting_at(1, spec.mode).definition.takes_strength else (1.0,),
        folder=path.parent,
        concept_text=text,
        must_answer=spec.must_answer,
        mode=spec.mode,
    )


def one_token_error(cause: str) -> UserError:
    return UserError(
        f"This goal can't work: {cause}, and in scope `generated` a reply's first token is never steered. "
        "Set `scope: last` or `scope: all`."
    )


def _prompt_rows(path: Path, key: str, given: object, columns: Sequence[str]) -> list[Row]:
    if isinstance(given, str) and given.strip():
        source = file_source(path.parent / paths.from_user(given.strip()))
        table, prompts = prompt_files.read(source, prompt_files.wanted_columns(None, "train", also=columns[1:]))
        for (place, _), prompt in zip(table.items, prompts, strict=True):
            if prompt.history or prompt.turns[1:] or one_line(prompt.system) not in one_line(prompt.turns[0]):
                raise UserError(
                    f"{source.name}, {place}: a goal's prompt is one message, with no other turn and no `system` of "
                    "its own. A system prompt goes into the goal file."
                )
        rows = [row | {"prompt": prompt.turns[0]} for row, prompt in zip(table.rows, prompts, strict=True)]
        table.describe(f"They are the {key} prompts.", {column: rows[0][column] for column in columns})
        return rows
    if isinstance(given, dict):
        raise UserError(f"{path}: `{key}` is a list of prompts, or the name of a file of them.")
    numbered = enumerate(given if isinstance(given, list) else [], 1)
    items = ((f"item {number}", item) for number, item in numbered)
    return tables.table_of(f"{path}: `{key}`", items, WantedColumns(columns)).rows


def _check_split(sets: Mapping[str, Sequence[Row]], concept: Concept) -> None:
    key_of: dict[str, str] = {}
    examples = set(map(normalised, concept.building_prompts()))
    for key, rows in sets.items():
        for prompt in (row["prompt"] for row in rows):
            if (earlier_key := key_of.get(normalised(prompt))) == key:
                raise UserError(f"{prompt[:80]!r} is in `{key}` twice, and would count twice. Remove one.")
            if earlier_key:
                raise UserError(f"{prompt[:80]!r} is in both `{earlier_key}` and `{key}`. They must share no prompt.")
            if key == "confirmation" and normalised(prompt) in examples:
                raise UserError(f"{prompt[:80]!r} is one that {concept.name} is built from, so it can't confirm it.")
            key_of[normalised(prompt)] = key
    if (count := len(sets["confirmation"])) < FEWEST_PROMPTS:
        raise UserError(f"An interval needs {FEWEST_PROMPTS} confirmation prompts or more, and there are {count}.")
