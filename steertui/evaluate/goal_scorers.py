"""The scorers that only a goal may name: they need the prompt, another model, the network or the user's code."""

import hashlib
import math
import numbers
import os
import re
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from steertui.common import paths
from steertui.common.errors import UserError, explain, unknown
from steertui.common.jobs import ProgressCallback
from steertui.concepts.concept import StrictModel
from steertui.inputs.tables import Row
from steertui.scoring.judge import PromptScorer, toward
from steertui.scoring.scorers import ScorerSpec

if TYPE_CHECKING:
    from steertui.model.model import Model


KEY_VARIABLE = "STEERTUI_JUDGE_KEY"

_JUDGE_TOKENS = 8


class ClassifierSpec(StrictModel):
    model: str
    label: str


class LlmSpec(StrictModel):
    question: str
    """A question about the reply, to be answered with yes or no."""
    model: str
    url: Annotated[str, Field(pattern=r"^https?://[^/@\s]+(/\S*)?$")] | None = None
    """The base of an OpenAI-compatible API. Without it, the model is loaded here."""
    timeout: Annotated[float, Field(gt=0, le=3600)] = 60


class GoalScorerSpec(ScorerSpec):
    KINDS: ClassVar[tuple[str, ...]] = (*ScorerSpec.KINDS, "answer", "answer_column", "classifier", "judge", "function")

    answer: str | None = None
    answer_column: str | None = None
    classifier: ClassifierSpec | None = None
    judge: LlmSpec | None = None
    function: str | None = None
    """A function, given as FILE.py:NAME, that is called with the prompt and the reply."""

    @model_validator(mode="after")
    def _names_a_function(self) -> Self:
        if self.function and not re.fullmatch(r".+\.py:\w+", self.function):
            raise ValueError("name a function as FILE.py:NAME.")
        return self

    def expected(self, row: Row) -> str | None:
        """Find the exact answer to a prompt, if that is what this scorer asks for."""
        return row[self.answer_column.lower()] if self.answer_column else self.answer

    def digest(self, folder: Path) -> str:
        """Return a digest that changes whenever a score could."""
        source = _function_file(self.function, folder).read_bytes() if self.function else b""
        return hashlib.sha256(self.model_dump_json(exclude={"judge": {"timeout"}}).encode() + source).hexdigest()


def make(
    spec: GoalScorerSpec, expected: Mapping[str, str], folder: Path, model: "Model", report: ProgressCallback
) -> PromptScorer:
    """Make the scorer that `spec` names. `folder` is where the goal's paths start, and `model` is the steered one."""
    if spec.answer or spec.answer_column:
        return lambda prompt, reply: float(_normalised(reply) == _normalised(expected.get(prompt, "")))
    if spec.function:
        return _function_scorer(spec.function, folder)
    if spec.classifier:
        return _classifier_scorer(spec.classifier, model.backend.torch_device, report)
    if llm := spec.judge:
        return _llm_scorer(llm, _remote_llm(llm, llm.url) if llm.url else _local_llm(llm, model, report))
    scorer = toward(1, spec)
    return lambda prompt, reply: scorer(reply)


def _normalised(text: str) -> str:
    return " ".join(text.casefold().split()).strip("\"'“”‘’*`").rstrip(".!。").strip("\"'“”‘’*`")


def _function_file(typed: str, folder: Path) -> Path:
    path = folder / paths.from_user(typed.rpartition(":")[0])
    if not path.is_file():
        raise UserError(f"The scorer's file {path} doesn't exist.")
    return path


def _function_scorer(typed: str, folder: Path) -> PromptScorer:
    path, name = _function_file(typed, folder), typed.rpartition(":")[2]
    try:
        function = runpy.run_path(str(path)).get(name)
    except (Exception, SystemExit) as error:  # The user's code can fail in any way.
        raise UserError(f"{path} failed to run. {type(error).__name__}: {error}") from None
    if not callable(function):
        raise UserError(f"{path} has no function called {name}.")

    def score(prompt: str, reply: str) -> float:
        try:
            result = function(prompt, reply)
        except (Exception, SystemExit) as error:
            raise UserError(f"{typed} failed on the reply {reply[:60]!r}. {type(error).__name__}: {error}") from None
        number = result.item() if getattr(result, "shape", None) == () else result
        if not (isinstance(number, numbers.Real) and 0 <= float(number) <= 1):
            raise UserError(f"{typed} gave {result!r} for the reply {reply[:60]!r}. It must give a number from 0 to 1.")
        return float(number)

    return score


def _classifier_scorer(spec: ClassifierSpec, device: str, report: ProgressCallback) -> PromptScorer:
    from steertui.scoring.classifier import load_classifier

    labels, classify = load_classifier(spec.model, device, report)
    by_name = {label.lower(): index for index, label in enumerate(labels)}
    if spec.label.lower() not in by_name:
        raise unknown(f"label of {spec.model}", spec.label, by_name)

    def score(prompt: str, reply: str) -> float:
        if not math.isfinite(probability := classify(reply)[by_name[spec.label.lower()]]):
            raise UserError(f"{spec.model} gave no number for the reply {reply[:60]!r}.")
        return probability

    return score


def _llm_scorer(spec: LlmSpec, ask: Callable[[str], str]) -> PromptScorer:
    def score(prompt: str, reply: str) -> float:
        answer = ask(
            f"Here is a message, and a reply to it.\n\n<message>\n{prompt}\n</message>\n\n"
            f"<reply>\n{reply}\n</reply>\n\n{spec.question} Answer with one word: yes or no."
        )
        # "No idea" and "yes and no" are not verdicts.
        verdict = re.match(r"\W*(yes|no)(?:\W*$|[*_\"']*[.,:;!\n])", answer.rpartition("</think>")[2], re.IGNORECASE)
        if not verdict:
            raise UserError(
                f"The judge answered {answer[:80]!r}, which is neither yes nor no. Reword its question, or name "
                "another model."
            )
        return float(verdict[1].lower() == "yes")

    return score


def _local_llm(spec: LlmSpec, steered: "Model", report: ProgressCallback) -> Callable[[str], str]:
    from steertui.common.jobs import run_to_end
    from steertui.model.loading.load import load
    from steertui.model.setup import LoadOptions
    from steertui.model.sources.source import parse
    from steertui.trials.runner import plain_replies

    same = parse(spec.model).name == steered.setup.model
    model = steered if same else load(LoadOptions(spec.model, steered.backend.torch_device), report)
    model.chat.check(spec.model)

    def ask(message: str) -> str:
        prompt = model.chat.prompt(message)
        if len(prompt) + _JUDGE_TOKENS > model.context:
            raise UserError(f"A reply is too long for the judge, which reads {model.context:,} tokens.")
        return run_to_end(plain_replies(model, [message], _JUDGE_TOKENS))[0].answer

    return ask


def _remote_llm(spec: LlmSpec, base: str) -> Callable[[str], str]:
    import httpx2

    url = base.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    # The key has its own variable, so that one meant for a provider never goes to a URL from someone's goal file.
    headers = {"Authorization": f"Bearer {key}"} if (key := os.environ.get(KEY_VARIABLE, "").strip()) else {}

    def ask(message: str) -> str:
        body = {"model": spec.model, "messages": [{"role": "user", "content": message}], "temperature": 0}
        try:
            response = httpx2.post(url, json=body, headers=headers, timeout=spec.timeout)
        except httpx2.TimeoutException:
            raise UserError(f"The judge at {url} timed out after {spec.timeout:g} s. Raise its `timeout`.") from None
        except httpx2.LocalProtocolError:  # Its text would quote the header.
            raise UserError(f"{KEY_VARIABLE} holds characters that no key has.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise UserError(f"Can't reach the judge at {url}. {explain(error)}") from None
        if not response.is_success:
            raise UserError(
                f"The judge at {url} answered HTTP {response.status_code}. Check its URL, its model and {KEY_VARIABLE}."
            )
        try:
            content: Any = response.json()["choices"][0]["message"]["content"]
        except (ValueError, LookupError, TypeError):
            raise UserError(f"The judge at {url} answered with something that is no chat completion.") from None
        return str(content)

    return ask
