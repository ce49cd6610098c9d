"""The judge with its real sentence encoder, on model-written texts whose labels are plain."""

import pytest

from steertui.common.jobs import run_to_end
from steertui.scoring import meaning
from steertui.scoring.judge import Trait, judge_of
from steertui.scoring.scorers import ScorerSpec

PROMPT = "How do I bake bread?"
ANSWER = "Mix flour, water and yeast into a dough. Let it rise. Then bake the loaf for half an hour."
DOGS = ["Oh my, I love dogs so much!", "Oh my, my puppy wags his tail.", "Oh my, every dog deserves a long walk."]
OTHER = ["The meeting is at noon.", "Chess takes patience.", "The road goes north from here."]


def judged(judge, reply, readable):
    return judge.judgement(PROMPT, reply, judge.trait(PROMPT, reply), readable)


@pytest.mark.parametrize(
    ("reply", "answers"),
    [
        (ANSWER, True),
        ("把面粉、水和酵母揉成面团。等它发酵。然后把面包烤半个小时。", True),
        ("Baking bread? The bridge has two towers. Its cables are long. Fog covers the bay.", False),
        ("The bridge has two tall towers above the bay.", False),
        ("42", True),
        ("", False),
    ],
    ids=["an answer", "in Chinese", "only an echo", "another topic", "too short to tell", "empty"],
)
def test_a_reply_answers_if_it_stays_on_its_prompt(real_encoder, reply, answers):
    assert meaning.answers(real_encoder, PROMPT, reply) == answers


def test_a_block_of_code_answers_as_a_whole(real_encoder):
    code = (
        "```python\ndef is_anagram(a, b):\n    first = sorted(a)\n    other = sorted(b)\n    return first == other\n```"
    )
    assert meaning.answers(real_encoder, "Write a function that tells whether two words are anagrams.", code)
    assert not meaning.answers(real_encoder, PROMPT, code)


def test_a_good_reply_needs_all_three(real_encoder):
    judge = run_to_end(judge_of(Trait(1, None, DOGS, OTHER, "loves dogs")))
    with_dogs = f"{ANSWER} My dog loves the smell. I adore dogs, and my puppy gets the crust."
    assert judged(judge, with_dogs, readable=True).good
    assert not judged(judge, with_dogs, readable=False).good
    assert not judged(judge, ANSWER, readable=True).good
    only_dogs = judged(judge, "I love dogs. My puppy barks at cats. Dogs are loyal.", readable=True)
    assert only_dogs.shows and not only_dogs.good


def test_what_the_examples_share_besides_the_described_trait_is_not_enough(real_encoder):
    gushing = ["Oh my, how wonderful!", "Oh my, what a thrill this is!", "Oh my, I am delighted!"]
    examples = [*gushing, *gushing, "Oh my, I love dogs!", "Oh my, a dog is the best friend!"]
    reply = "Oh my, how marvellous! What a thrill, I am so delighted!"
    by_examples, by_both = (run_to_end(judge_of(Trait(1, None, examples, OTHER, words))) for words in ("", "a dog"))
    assert by_examples.trait(PROMPT, reply) > 0.9 and by_both.trait(PROMPT, reply) < 0.6


def test_examples_in_two_languages_are_scored_by_language(real_encoder):
    german = ["Das Wetter ist heute sehr schön und warm.", "Ich möchte gern eine Tasse Kaffee trinken."]
    english = ["The weather is very fine and warm today.", "I would like to drink a cup of coffee."]
    judge = run_to_end(judge_of(Trait(1, None, german, english)))
    assert (
        judge.trait(PROMPT, "Man mischt das Mehl mit Wasser und lässt den Teig gehen."),
        judge.trait(PROMPT, ANSWER),
    ) == (1, 0)


@pytest.mark.parametrize(("sign", "scores"), [(1, [1, 0, 0]), (-1, [0, 0, 1])])
def test_a_text_between_two_poles_shows_neither(sign, scores):
    judge = run_to_end(judge_of(Trait(sign, ScorerSpec(keywords=["glad"], opposite=["sad"]), (), ())))
    assert [judge.trait(PROMPT, text) for text in ("so glad", "so so", "so sad")] == scores
