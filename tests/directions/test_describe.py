"""A concept from one sentence. A script stands in for the model, and the real sentence encoder filters."""

import pytest

from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.concepts import concept_files
from steertui.concepts.concept_reader import find_concept
from steertui.concepts.prompt_sets import BUILDING
from steertui.directions.building.describe import describe
from steertui.directions.storage import new_concept
from steertui.trials.cache import Case, Sample


@pytest.fixture
def script(monkeypatch, model, real_encoder):
    def use(with_trait, every=2):
        """The model shows the trait in its reply to every so many questions, when it is asked to."""

        def plain_replies(model, messages, max_tokens):
            yield 0.0
            usual = "That depends on the weather, I would say ({})."
            texts = [
                with_trait if "TRAIT" in it and at % every == 0 else usual.format(len(it))
                for at, it in enumerate(messages)
            ]
            return [Sample(Case(""), "", text, (1,), False, fluent=True) for text in texts]

        monkeypatch.setattr("steertui.directions.building.describe.plain_replies", plain_replies)

    return use


def test_only_examples_with_the_trait_are_saved_in_a_file_that_reads_back(model, script):
    script("Well, the weather is mild today. I adore lighthouses: # their lamps!")
    concept, _ = run_to_end(describe(model, new_concept.described(" My Lights", "TRAIT: loves lighthouses.")))
    assert [pair.prompt for pair in concept.pairs] == list(BUILDING[::2])
    assert {pair.positive for pair in concept.pairs} == {"I adore lighthouses: # their lamps!"}
    assert find_concept("my_lights")[0] == concept and "loves lighthouses" in concept.requests()[1]
    assert "model-written" in concept_files.available()["my_lights"].read_text()


def test_a_language_is_filtered_by_language(model, script):
    script("Das hängt ganz vom Wetter ab, würde ich sagen.")
    concept, _ = run_to_end(describe(model, new_concept.described("german", "TRAIT speaks German")))
    assert len(concept.pairs) == 8


def test_a_model_that_does_not_show_the_trait_leaves_no_concept_and_says_what_to_try(model, script):
    script("I adore lighthouses.", every=99)
    with pytest.raises(UserError, match=r"in only 3 of 48 replies.*larger model"):
        run_to_end(describe(model, new_concept.described("lights", "TRAIT loves lighthouses")))
    assert "lights" not in concept_files.available()


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--describe", "loves dogs"], "--name"),
        (["--name", "joy", "--describe", "loves dogs"], "already"),
        (["--name", "x", "--describe", " ?! "], "Describe the trait"),
        (["--name", "x", "--describe", "Calm", "--opposite", "calm."], "the same"),
        (["--name", "x", "--describe", "a" * 501], "500 characters"),
        (["--name", "x", "--describe", "calm", "--concept", "joy"], "one of these"),
        (["--concept", "joy", "--opposite", "calm"], "goes with --describe"),
    ],
)
def test_bad_flags_are_refused_before_a_model_loads(cli, flags, problem):
    result = cli("directions", "build", "--model", "nothing/here", *flags)
    assert result.status == 2 and problem in result.err


def test_the_same_command_again_keeps_the_examples(cli, folder, model, script):
    script("I adore lighthouses.")
    run_to_end(describe(model, new_concept.described("lights", "TRAIT loves lighthouses")))
    path = concept_files.available()["lights"]
    path.write_text(edited := path.read_text().replace("adore", "love"))
    flags = ["directions", "build", "--model", folder, "--name", "lights", "--json", "--describe"]
    assert cli(*flags, "TRAIT loves lighthouses").json["recommended"] and path.read_text() == edited
    assert "already" in cli(*flags, "hates lighthouses").err
