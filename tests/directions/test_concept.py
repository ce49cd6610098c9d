import pytest

from steertui.common import paths
from steertui.common.errors import UserError
from steertui.concepts import concept_files, prompt_sets
from steertui.concepts.concept import Concept
from steertui.inputs.yaml_file import read_yaml
from tests.support import CONCEPT

SHIPPED = ["chinese", "french", "golden_gate", "joy", "formal", "pirate", "poetic", "code"]


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_concept_has_32_different_pairs_and_no_test_prompt(name):
    path = paths.shipped("directions") / f"{name}.yaml"
    concept = read_yaml(path, Concept)
    assert concept.name == name and len(concept.building_prompts()) >= 32
    assert not concept.building_prompts() & {*prompt_sets.CALIBRATION, *prompt_sets.VERDICT}
    assert "model-written" in path.read_text()


def test_no_prompt_serves_two_purposes():
    prompts = [*prompt_sets.BUILDING, *prompt_sets.CALIBRATION, *prompt_sets.VERDICT]
    assert len(set(prompts)) == len(prompts)


@pytest.mark.parametrize(
    "saved",
    [
        ("\ufeff" + CONCEPT.replace("\n", "\r\n")),
        "---\n\n" + CONCEPT.replace("\n", "  \n\n"),
        CONCEPT.replace("name: mood", "Name: Mood").replace("prompt:", "PROMPT:"),
    ],
    ids=["windows", "blank lines", "letter case"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(concept_file, tmp_path, saved):
    (tmp_path / "saved.yaml").write_bytes(saved.encode())
    assert read_yaml(tmp_path / "saved.yaml", Concept) == read_yaml(concept_file, Concept)


def test_values_stay_the_text_that_was_typed(concept_file):
    concept_file.write_text(CONCEPT + "  - {prompt: 2024-01-02, positive: no, negative: 1.10}\n")
    assert list(read_yaml(concept_file, Concept).pairs[-1].model_dump(exclude_defaults=True).values()) == [
        "no",
        "1.10",
        "2024-01-02",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONCEPT + "  - {prompt: a, positive: b}\n", "line 9: pairs.negative: this key is missing"),
        (CONCEPT + "  - {prompt: a, positive: b,\n     negativ: c}\n", "line 10: pairs.negativ: no such key"),
        (CONCEPT + "  - {prompt: a, positive: b, negative: ' '}\n", "line 9: .*empty"),
        (CONCEPT + "\tdepth: 1\n", "line 9"),
        (CONCEPT + "name: twice\n", "line 9: 'name' is given twice"),
        (CONCEPT + "depth: .nan\n", "line 9: depth"),
        (CONCEPT + "scorer: {script: Elvish}\n", "line 9: .*no Unicode script"),
        (CONCEPT.replace("mood", "../mood"), "line 1: name"),
        ("name: a\npairs:\n" + "- {prompt: a, positive: b, negative: b}\n" * 2, "the same"),
        ("name: a\n", "exactly one of"),
        ("", "is empty"),
        ("[" * 5000, "nested too deeply"),
        ("#" * 64_000_001, "larger than the limit"),
        (CONCEPT.encode("utf-16"), "Save the file as UTF-8"),
    ],
    ids=range(14),
)
def test_a_broken_file_names_the_line_and_the_cause(concept_file, content, message):
    concept_file.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(UserError, match=message):
        read_yaml(concept_file, Concept)


def test_a_replaced_concept_is_kept():
    concept_files.save("mood", b"first")
    assert concept_files.save("mood", b"second").read_bytes() == b"second"
    assert [path.read_bytes() for path in (concept_files.own_folder() / "replaced").iterdir()] == [b"first"]
