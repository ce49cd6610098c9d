import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steertui.common.errors import UserError
from steertui.concepts.concept_reader import read_concept
from tests.support import read_rows

PROMPTS = ["no", "1.10", "Hello, world; again", "你好 #1"]
CLEAN = {
    "a.txt": "\ufeffno\r\n\r\n 1.10 \r\nHello, world; again\r\n你好 #1",
    "a.yaml": "- no\n- 1.10\n-\n- Hello, world; again\n- '你好 #1'\n",
    "b.YML": "Prompts:\n  - {Prompt: no}\n  - 1.10\n  - Hello, world; again\n  - '你好 #1'\n",
    "a.jsonl": '{"Prompt": "no", "id": 1}\n\n{"prompt": 1.10}\n"Hello, world; again"\n{"prompt": "你好 #1"}\n',
    "a.json": json.dumps({"prompts": PROMPTS}, indent=1),
    "a.csv": 'Prompt\nno\n\n1.10\nHello, world; again\n"你好 #1"\n',
    "b.CSV": 'sep=;\nMy prompts;\n;\nID; PROMPTS \n1;no\n;\n2;1.10\n3;"Hello, world; again"\n4;你好 #1;\n',
    "a.tsv": "prompt\tnote\nno\n1.10\tx\nHello, world; again\t\n你好 #1\n",
}


@pytest.mark.parametrize("name", CLEAN)
def test_every_way_of_saving_prompts_gives_the_same(name, tmp_path):
    (tmp_path / name).write_bytes(CLEAN[name].encode())
    assert [row["prompt"] for row in read_rows(tmp_path / name, ["prompt"])] == PROMPTS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "\n \n", "holds no prompts"),
        ("a.csv", "", "holds no prompts"),
        ("a.csv", "Hello\nAgain\n", "no header row that names `prompt`"),
        ("a.csv", "id,prompt\n1,a\n2,Hello, world\n", "line 3: this row has more cells"),
        ("a.csv", 'id,prompt\n1,"open\n2,b\n', "line 2: .*Close each quote"),
        ("a.csv", "id,prompt\n1,a\n2,\n", "line 3: there is no text for `prompt`"),
        ("a.csv", "prompt,Prompt\na,b\n", "two columns"),
        ("a.jsonl", '"a"\n{"prompt": \n', "line 2"),
        ("a.jsonl", '"a"\n\n{"prompt": ["b"], "id": 2}\n', "line 3: there is no text"),
        ("a.yaml", "- Answer this: why?\n", "item 1: there is no text"),
        ("a.txt", "a\n" * 200_001, "limit of 200,000"),
        ("a.jsonl", '"cut \\ud83d"', "half a character"),
        ("a.xlsx", "PK", "is no .xlsx file"),
        ("a.ods", "PK", "Save it as .xlsx"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        read_rows(tmp_path / name, ["prompt"])


CELLS = st.text(' ab,;\t|"\n季', min_size=1).filter(str.strip).map(str.strip)


@settings(max_examples=200)
@given(rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), separator=st.sampled_from(",;\t|"))
def test_whatever_a_spreadsheet_writes_is_read_back(rows, separator, tmp_path):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([("Pairs", ""), ("Negative", "Positive"), *rows])
    (tmp_path / "a.csv").write_bytes(out.getvalue().encode("utf-8-sig"))
    read = read_rows(tmp_path / "a.csv", ["positive", "negative"])
    assert [(row["negative"], row["positive"]) for row in read] == rows


def test_a_table_of_pairs_is_a_concept_that_later_starts_find(cli, folder, tmp_path):
    path = tmp_path / "My Mood.csv"
    path.write_text("prompt;positive;negative\nHow?;no;I am sad\nWhy?;a happy day;1.10\n")
    assert cli("directions", "build", "--model", folder, "--concept", path, "--layer", 1).status == 0
    concept, _ = read_concept(path)
    path.unlink()
    assert read_concept(tmp_path / "home/concepts/my_mood.yaml")[0] == concept
    assert concept.sides() == (["no", "a happy day"], ["I am sad", "1.10"])
