"""A file of prompts gives each as it was written."""

import json
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow
import pytest
import yaml
from pyarrow import parquet

from steertui.common import table_writer
from steertui.common.errors import UserError
from steertui.concepts.concept_reader import read_concept
from steertui.evaluate import sweep
from steertui.evaluate.goal import read_goal
from steertui.inputs.table_formats import file_source
from tests.support import read_prompts, saved

SPACED = ["def add(a, b):\n", "  indented", "The capital is "]


def texts(path, **how):
    return [turn for prompt in read_prompts(path, **how) for turn in prompt.turns]


def written(name, text):
    Path(name).write_bytes(text.encode())
    return Path(name)


@pytest.mark.parametrize("raw", [False, True])
def test_outer_white_space_stays_where_a_format_has_quotes_for_it(raw):
    pd.DataFrame({"prompt": SPACED}).to_parquet("a.parquet")
    quoted = "id,prompt\n" + "".join(f'{n},"{text}"\n' for n, text in enumerate(SPACED))
    for path in (saved(SPACED), written("a.yaml", yaml.dump(SPACED)), Path("a.parquet"), written("a.csv", quoted)):
        assert texts(path, raw=raw) == SPACED


@pytest.mark.parametrize(
    ("name", "text"), [("a.txt", " one \r\n\ttwo\r\n"), ("a.csv", "id,prompt\n1, one \n2,\ttwo\n")]
)
def test_spaces_around_a_bare_cell_are_padding_unless_the_prompts_are_raw(name, text):
    assert texts(written(name, text)) == ["one", "two"] and texts(Path(name), raw=True) == [" one ", "\ttwo"]


def test_a_raw_prompt_is_never_taken_for_a_chat_and_a_raw_sweep_keeps_its_white_space():
    assert texts(saved([transcript := "\n\nHuman: Tea?\n\nAssistant:"]), raw=True) == [transcript]
    source = file_source(saved([{"prompt": "Tea?\n", "positive": "Yes", "negative": "No"}]))
    assert [sweep.read_pairs(source, "", None, raw)[0].prompt for raw in (True, False)] == ["Tea?\n", "Tea?"]


@pytest.mark.parametrize(
    "lines",
    [
        ["Question, where do swifts sleep?", "Name a bird, any bird.", "Why?"],
        ["User, tell me a long story", "Then stop, please"],
        ["Input; output", "Name a bird."],
        ["Name a bird.", "Question", "Name a fish."],
        ["Name a bird.", '"It began', "at dawn", 'and it ended"', "Why?"],
        ['"It began, at dawn', 'and it ended"'],
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_each_line_of_a_text_file_is_a_prompt(lines, end):
    assert texts(written("a.txt", end.join(lines) + end)) == lines


@pytest.mark.parametrize(
    "text",
    ['"Two\nlines"\r\nPlain\r\n', 'id,question\n1,"Two\nlines"\n2,Plain\n', 'id, prompt\n1, "Two\nlines"\n2, Plain'],
)
def test_a_text_file_that_is_a_table_or_from_excel_keeps_its_cells(text):
    assert texts(written("a.txt", text)) == ["Two\nlines", "Plain"]


@pytest.mark.parametrize("name", ["a.json", "a.parquet"])
def test_nan_is_an_empty_cell(name):
    def save(**columns):
        parquet.write_table(pyarrow.table(columns), "a.parquet")
        saved(pyarrow.table(columns).to_pylist(), "a.json")
        return Path(name)

    nan = [float("nan")] * 2
    assert [(*it.turns, it.system) for it in read_prompts(save(prompt=["NaN", "b"], system=nan))] == [
        ("NaN", ""),
        ("b", ""),
    ]
    with pytest.raises(UserError, match="2: there is no text for `negative`"):
        read_concept(save(prompt=["a", "b"], chosen=["c", "d"], rejected=[1.0, nan[0]]))


def test_parquet_bytes_are_utf_8_text_and_others_are_refused_only_where_they_are_read():
    parquet.write_table(pyarrow.table({"prompt": ["Où est le thé ?".encode()], "image": [b"\xff\xd8"]}), "a.parquet")
    (prompt,) = read_prompts(Path("a.parquet"))
    assert (prompt.turns, prompt.others) == (("Où est le thé ?",), {"image": "/9g="})
    with pytest.raises(UserError, match="row 1: a cell holds bytes that are not UTF-8"):
        read_prompts(Path("a.parquet"), chosen={"prompt": "image"})


TURNS = ["Name a bird.", "And another?"]


@pytest.mark.parametrize(
    "row",
    [
        {"question_id": 1, "turns": TURNS},
        {"turns": [{"content": turn} for turn in TURNS]},
        {"messages": [{"role": "user", "content": turn} for turn in TURNS]},
        [{"role": "user", "content": turn} for turn in TURNS],
    ],
)
@pytest.mark.parametrize("count", [1, 2])
def test_a_list_of_turns_is_one_prompt(row, count):
    prompts = read_prompts(written("a.jsonl", f"{json.dumps(row)}\n" * count))
    assert [list(prompt.turns) for prompt in prompts] == [TURNS] * count


@pytest.mark.parametrize("turns", [3, [["a"]], [{"text": 1, "by": 2}]])
def test_turns_that_are_no_messages_are_refused(turns):
    with pytest.raises(UserError, match="`turns` holds no list of messages"):
        read_prompts(saved([{"turns": turns}]))


def test_a_list_beside_other_keys_gives_its_prompts_and_a_system_prompt_beside_it_goes_with_each():
    trait = {"instruction": [{"pos": "Be tidy.", "neg": "Be messy."}], "questions": TURNS, "eval_prompt": "Rate it."}
    assert texts(saved(trait)) == TURNS
    prompts = read_prompts(saved({"name": "birds", "tags": ["a", "b", "c"], "system": "Be brief.", "prompts": TURNS}))
    assert [(*it.turns, it.system) for it in prompts] == [(turn, "Be brief.") for turn in TURNS]


def test_a_goal_takes_single_turns_as_written_and_refuses_several():
    goal = written("goal.yaml", "concept: joy\ntarget: 0.5\ntuning: rows.json\nconfirmation: [a, b, c, d, e]\n")
    saved([{"turns": [text]} for text in SPACED])
    assert [row["prompt"] for row in read_goal(goal).tuning] == SPACED
    for row in ({"turns": TURNS}, {"prompt": "Tea?", "system": "Be brief."}):
        saved([row])
        with pytest.raises(UserError, match="item 1: a goal's prompt is one message"):
            read_goal(goal)


def passed_on(path, out):
    Path(out).write_bytes(table_writer.encode(Path(out), [prompt.others for prompt in read_prompts(path)]))
    return Path(out)


OTHERS = [
    {"Score": -1.5, "Item ID": "007", "ok": True, "tags": ["a"], "meta": {"n": 7}, "sum": "-1.5", "gap": None},
    {"Score": 2, "Item ID": "8", "ok": False, "tags": [], "meta": {"n": -0.5}, "sum": "=1+1", "gap": None},
]


@pytest.mark.parametrize("name", ["rows.json", "rows.parquet"])
def test_other_columns_keep_their_headings_and_types(name):
    saved(rows := [{"prompt": "Hi"} | row for row in OTHERS])
    parquet.write_table(pyarrow.Table.from_pylist(rows), "rows.parquet")
    assert json.loads(passed_on(Path(name), "t.json").read_text()) == OTHERS
    assert parquet.read_table(passed_on(Path(name), "t.parquet")).to_pylist() == OTHERS
    assert passed_on(Path(name), "t.tsv").read_text("utf-8-sig").splitlines()[:2] == [
        "Score\tItem ID\tok\ttags\tmeta\tsum\tgap",
        f'-1.5\t007\tTrue\t"[""a""]"\t"{{""n"": {7 if name == "rows.json" else 7.0}}}"\t\'-1.5\t',
    ]


def test_a_number_in_a_csv_file_stays_as_typed_and_a_formula_stays_text():
    path = written("a.csv", "prompt,score,code,note,\nHi,-1.50,007,-1+2,\nHo,,12,-3,\n")
    assert passed_on(path, "t.csv").read_text("utf-8-sig") == "score,code,note\n-1.50,007,'-1+2\n,12,-3\n"
    assert json.loads(passed_on(path, "t.json").read_text()) == [
        {"score": -1.5, "code": "007", "note": "-1+2"},
        {"score": None, "code": "12", "note": "-3"},
    ]


def test_a_workbooks_dates_and_numbers_reach_the_table():
    pd.DataFrame({"prompt": ["Hi"], "day": [date(2024, 1, 2)], "score": [-1.5]}).to_excel("a.xlsx", index=False)
    assert json.loads(passed_on(Path("a.xlsx"), "t.json").read_text()) == [
        {"day": "2024-01-02 00:00:00", "score": -1.5}
    ]


def test_a_column_that_no_type_of_parquet_fits_holds_json():
    rows = [{"prompt": "Hi", "a": [{}], "b": True, "c": 2**70}, {"prompt": "Ho", "a": [{}], "b": [1], "c": 1}]
    assert parquet.read_table(passed_on(saved(rows), "t.parquet")).to_pydict() == {
        "a": ["[{}]", "[{}]"], "b": ["true", "[1]"], "c": [str(2**70), "1"],
    }  # fmt: skip
