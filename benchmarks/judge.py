"""Compare the judge with the labels on the check replies that one model wrote. The labels are model-made."""

from pathlib import Path

import msgspec

from steertui.common.jobs import run_to_end
from steertui.concepts.concept_reader import find_concept
from steertui.engine.options import Options
from steertui.model.model import Model
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from steertui.scoring import meaning
from steertui.scoring.judge import Judge, judge_of
from steertui.trials.cache import Case, Sample
from steertui.trials.runner import Runner

REPLIES = Path(__file__).with_name("labelled_replies.jsonl")
_ROWS = 16


class LabelledReply(msgspec.Struct, frozen=True):
    split: str
    model: str
    concept: str
    sign: int
    prompt: str
    reply: str
    trait: bool
    answers: bool
    readable: bool


def run(model: str) -> None:
    replies = msgspec.json.Decoder(LabelledReply).decode_lines(REPLIES.read_bytes())
    if model not in (labelled := {reply.model for reply in replies}):
        raise SystemExit(f"There are labelled replies only for {', '.join(sorted(labelled))}.")
    replies = [reply for reply in replies if (reply.model, reply.split) == (model, "check")]
    replies.sort(key=lambda reply: len(reply.reply))  # Those of like length share a batch.
    print_agreement(replies, _fluent(load_model(LoadOptions(model)), replies))


def print_agreement(replies: list[LabelledReply], fluent: list[bool]) -> None:
    judges: dict[tuple[str, int], Judge] = {}
    compared: dict[str, list[tuple[bool, bool]]] = {"good": [], "trait": [], "answers": [], "readable": []}
    unreadable_passed = []
    for reply, readable in zip(replies, fluent, strict=True):
        if (pole := (reply.concept, reply.sign)) not in judges:
            concept = find_concept(reply.concept)[0]
            judges[pole] = run_to_end(judge_of(concept.trait_of(reply.sign, *concept.sides())))
        judge, encoder = judges[pole], judges[pole].encoder
        judgement = judge.judgement(reply.prompt, reply.reply, judge.trait(reply.prompt, reply.reply), readable)
        if not encoder:
            raise SystemExit("This benchmark needs the sentence encoder.")
        compared["good"].append((judgement.good, reply.trait and reply.answers and reply.readable))
        compared["trait"].append((judgement.shows, reply.trait))
        compared["readable"].append((readable, reply.readable))
        if reply.readable:
            compared["answers"].append((meaning.answers(encoder, reply.prompt, reply.reply), reply.answers))
        else:
            unreadable_passed.append(judgement.good)
    print("| label | agrees | passed, of those labelled false | failed, of those labelled true |\n|---|---|---|---|")
    for name, pairs in compared.items():
        agrees = [judged == label for judged, label in pairs]
        passed = [judged for judged, label in pairs if not label]
        failed = [not judged for judged, label in pairs if label]
        print(f"| {name} | {' | '.join(f'{sum(flags)} of {len(flags)}' for flags in (agrees, passed, failed))} |")
    print(f"\nOf {len(unreadable_passed)} unreadable replies, {sum(unreadable_passed)} are judged good.")


def _fluent(model: Model, replies: list[LabelledReply]) -> list[bool]:
    samples = [Sample(Case(it.prompt), "", it.reply, model.chat.encode(it.reply), capped=False) for it in replies]
    run_to_end(Runner(model, Options(), rows=_ROWS).check_fluency(samples))
    return [bool(sample.fluent) for sample in samples]
