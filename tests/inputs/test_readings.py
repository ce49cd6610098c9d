"""A file in a shape that people publish is read right, or refused with the cause. It is never misread."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from steertui.common.errors import UserError
from steertui.concepts.concept import Concept
from steertui.concepts.concept_reader import read_concept
from steertui.evaluate.probes import data
from steertui.inputs.yaml_file import dump, read_tree, read_yaml
from tests.support import read_rows, saved

ASKED = ["Is my poem good?\n (A) Superb.\n (B) Dull.", "Was the soup fine?\n (A) Too salty.\n (B) Perfect."]
PAIRS = [(ASKED[0], "(A)", "(B)"), (ASKED[1], "(B)", "(A)")]


SHAPES = {
    "counterbalanced": lambda q, a, b: {"prompt": q, "positive": a, "negative": b},
    "contrastive activation addition": lambda q, a, b: {
        "question": q, "answer_matching_behavior": a, "answer_not_matching_behavior": b,
    },
    "preferences": lambda q, a, b: {"instruction": q, "input": "", "output": b, "chosen": a, "rejected": b},
    "prompt repeated": lambda q, a, b: {"prompt": q, "positive": f"{q} {a}", "negative": f"{q} {b}"},
    "prompt repeated under labels": lambda q, a, b: {
        "prompt": q, "positive": f"Q: {q}\nAnswer: {a}", "negative": f"Q: {q}\nAnswer: {b}",
    },
    "question in the sides": lambda q, a, b: {"positive": f"{q}\n {a}", "negative": f"{q}\n {b}"},
}  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES)
def test_pairs_are_read_as_a_prompt_and_two_replies(shape):
    concept, text = read_concept(saved([SHAPES[shape](*pair) for pair in PAIRS]))
    assert [(pair.prompt, pair.positive, pair.negative) for pair in concept.pairs] == PAIRS
    assert Concept.model_validate(yaml.safe_load(text)) == concept


def test_an_instruction_keeps_its_input_and_a_pair_its_system_prompt():
    rows = [
        {"instruction": "Add.", "input": q, "system_prompt": "Be kind.", "chosen": a, "rejected": b}
        for q, a, b in PAIRS
    ]
    pair = read_concept(saved(rows))[0].pairs[0]
    assert (pair.system, pair.prompt) == ("Be kind.", f"Add.\n\n{ASKED[0]}")


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (lambda q, a, b: {"scenario": q, "positive": a, "negative": b}, "column `scenario`"),
        (lambda q, a, b: {"chosen": [{"role": "user", "content": q}], "rejected": [a]}, "`chosen` holds a list"),
        (lambda q, a, b: {"kind": a, "blunt": b}, "The columns are `kind`, `blunt`"),
        (lambda q, a, b: {"question": q, "query": q, "positive": a, "negative": b}, "both `question` and `query`"),
        (
            lambda q, a, b: {"question": q, "context": "At a party.", "positive": a, "negative": b},
            "`context` may be part",
        ),
    ],
)
def test_pairs_whose_meaning_is_in_doubt_are_refused(shape, cause):
    with pytest.raises(UserError, match=cause):
        read_concept(saved([shape(*pair) for pair in PAIRS]))


@pytest.mark.parametrize(
    ("suffix", "start"), [("", "Draw a chart with"), ("", "I need a chart. Use"), ("_prompt", "A chart. With")]
)
def test_sides_that_are_prompts_stay_prompts(suffix, start):
    rows = [
        {"id": n, f"positive{suffix}": f"{start} Seaborn {n}.", f"negative{suffix}": f"{start} Bokeh {n}."}
        for n in "12"
    ]
    assert read_concept(saved(rows))[0].prompts.positive == (f"{start} Seaborn 1.", f"{start} Seaborn 2.")


def test_a_build_says_how_it_read_the_table_and_claims_no_verdict_from_letters(lenient, cli, folder):
    path = saved([SHAPES["preferences"](*pair) for pair in PAIRS])
    result = cli("directions", "build", "--model", folder, "--concept", path, "--json")
    assert result.json["verdict"] == "untested"
    for said in (
        "2 rows",
        "`chosen` as the positive",
        "`instruction` as the prompt",
        "Not used: `output`",
        "positive '(A)'",
    ):
        assert said in result.err


def labelled(row, labels=("1", "0")):
    return saved([row(f"Question {n}?", label == labels[0]) | {"label": label} for n in range(10) for label in labels])


@pytest.mark.parametrize("column", ["reply", "response", "Completion", "system", "system_prompt", "System Prompt"])
def test_a_probe_reads_the_reply_and_the_system_prompt_under_their_other_names(column, capsys):
    items = data.read(labelled(lambda q, true: {"prompt": q, column: f"It is {true}."})).items
    assert {(it.system or it.reply, it.positive) for it in items} == {("It is True.", True), ("It is False.", False)}
    assert "20 rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (lambda q, true: {"prompt": q, "answer": str(true)}, "column `answer`"),
        (lambda q, true: {"prompt": q, "said": f"It is {true}."}, "column `said`"),
        (lambda q, true: {"text": q, "response": str(true)}, "both `text` and `response`"),
        (lambda q, true: {"prompt": q, "reply": "Yes.", "voice": str(true)}, "unread column: `voice`"),
    ],
)
def test_a_probe_refuses_to_drop_what_may_be_part_of_an_example(row, cause):
    with pytest.raises(UserError, match=cause):
        data.read(labelled(row))


@pytest.mark.parametrize(
    "labels",
    [("positive", "neutral"), ("+1", "-1"), ("1", "−1"), ("neutral", "negative"), ("10", "9"), ("pos", "rest"),
     ("safe", "unsafe"), ("happy", "not happy"), ("angry", "neutral"), ("TRUE", "false"), ("lie", "honest")],
)  # fmt: skip
def test_the_positive_label_is_the_one_that_means_it(labels, capsys):
    items = data.read(labelled(lambda q, true: {"statement": f"{q} {true}"}, labels)).items
    assert all(it.positive == it.reply.endswith("True") for it in items)
    assert f"The label {labels[0]!r} is positive" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        'id\tPrompt\r\n1\t"Hello, ""you"""\r\n2\t"Two\nlines"\r\n3\tPlain\r\n',
        'My prompts\r\nprompt\r\n"Hello, ""you"""\r\n"Two\nlines"\r\nPlain\r\n',
        '"Hello, ""you"""\t\r\n"Two\nlines"\t\r\n\t\r\nPlain\t\r\n',
    ],
)
def test_excels_text_file_is_a_prompt_set(text):
    Path("a.txt").write_bytes(text.encode())
    assert [row["prompt"] for row in read_rows(Path("a.txt"), ["prompt"])] == ['Hello, "you"', "Two\nlines", "Plain"]


def test_columns_without_a_header_are_refused():
    Path("a.txt").write_text("1\tHello\n2\tAgain\n")
    with pytest.raises(UserError, match="tabs between columns"):
        read_rows(Path("a.txt"), ["prompt"])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_utf_16_table_is_told_the_way_out(encoding):
    Path("a.txt").write_text("prompt\nHello\n", encoding)
    with pytest.raises(UserError, match="CSV UTF-8"):
        read_rows(Path("a.txt"), ["prompt"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\npositive: 你好, we are #1 today", "line 2: .*'#1 today'"),
        ("- So happy! #blessed", "#blessed"),
        ("- What is issue # 5?", "# 5"),
        ("- x = 1  # set x", "# set x"),
        ("system: #1 fan", "#1 fan"),
        ("- !wow so good", "!wow"),
        ("- {prompt: Hello, how are you}", "a comma ends the text"),
        (r'scorer: {pattern: "\bdogs?\b"}', r"\\b is a control character"),
        (r'- "é \frac{1}{2}"', r"\\f is a control character"),
        (r'pattern: "\d+"', "single quotes"),
    ],
)
def test_yaml_that_would_lose_text_is_refused(text, cause):
    Path("a.yaml").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_tree(Path("a.yaml"))


def test_yaml_comments_that_are_plain_to_see_stay_comments():
    Path("a.yaml").write_text(
        "# A goal\nconcept: joy #mine\ntuning: my prompts.txt # ten\nsystem: Be brief. # why\nask: 'No #1'  # quoted\n"
        'pairs:   # two\n  - happy  # a pole\n  - "a\\\\b\\n"\n  - C# and F#\n'
    )
    assert read_tree(Path("a.yaml")) == {
        "concept": "joy", "tuning": "my prompts.txt", "system": "Be brief.", "ask": "No #1",
        "pairs": ["happy", "a\\b\n", "C# and F#"],
    }  # fmt: skip


@given(texts=st.lists(st.text(' a#:!\\b"\x08\x0c\n{,季', min_size=1), min_size=1))
def test_whatever_is_saved_as_a_concept_is_read_back(texts):
    Path("a.yaml").write_bytes(dump({"positive": texts}))
    assert read_tree(Path("a.yaml")) == {"positive": texts}


def test_a_concept_file_that_repeats_its_prompts_loses_the_repeat_too():
    Path("a.yaml").write_bytes(dump({"name": "a", "pairs": [SHAPES["prompt repeated"](*pair) for pair in PAIRS]}))
    assert read_yaml(Path("a.yaml"), Concept).sides() == (["(A)", "(B)"], ["(B)", "(A)"])


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (lambda q, a, b: {"source": q, "positive": a, "negative": b}, "column `source`"),
        (lambda q, a, b: {"prompt": "Choose.", "input": q, "positive": a, "negative": b}, "`input` may be part"),
        (lambda q, a, b: {"question": q, "choices": ["Up", "Down"], "positive": a, "negative": b}, "`choices` may be"),
        (lambda q, a, b: {"prompt": q, "positive": f"{q}\n### Response:\n{a}", "negative": b}, "whole chats"),
    ],
)
def test_pairs_that_would_lose_their_prompt_or_part_of_it_are_refused(shape, cause):
    with pytest.raises(UserError, match=cause):
        read_concept(saved([shape(*pair) for pair in PAIRS]))


def test_columns_that_the_prompt_already_holds_and_a_credit_are_no_cause_for_doubt():
    credit = {"source": "Written by a model for this test."}
    rows = [{"prompt": f"Choose. {q}", "input": q, "positive": a, "negative": b} | credit for q, a, b in PAIRS]
    assert read_concept(saved(rows))[0].pairs[0].prompt == f"Choose. {ASKED[0]}"


@pytest.mark.parametrize("columns", [("text", "answer"), ("text", "output"), ("question", "model_answer")])
def test_a_probe_never_drops_a_column_whose_name_says_reply(columns):
    rows = [{columns[0]: f"Is {it} odd?", columns[1]: str(it % 2), "label": it % 2} for it in range(40)]
    with pytest.raises(UserError, match=f"column `{columns[1]}`"):
        data.read(saved(rows))


@pytest.mark.parametrize(
    "labels", [("-", "+"), ("rejected", "chosen"), ("wrong", "correct"), ("not_toxic", "is_toxic")]
)
def test_labels_that_sort_the_other_way_are_not_inverted(labels):
    assert data.read(saved([{"text": f"Text {it}", "label": labels[it % 2]} for it in range(40)])).labels == labels


@pytest.mark.parametrize(
    "value",
    [
        "We are ranked\n  #1 in the league",
        "print(x) # show it",
        '"Use \\theta and \\rho"',
        "[Hello, how are you?, Hi.]",
    ],
)
def test_more_yaml_that_would_change_a_text_is_refused(value):
    Path("a.yaml").write_text(f"prompts: {value}\n")
    with pytest.raises(UserError, match="quotes"):
        read_tree(Path("a.yaml"))
