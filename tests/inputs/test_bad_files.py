"""Whatever is in a file that users write, its reader gives a result or a message, and never a traceback."""

import io
import json
import os
import subprocess
import sys
import zipfile
from datetime import date
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steertui.cli.config import keys_and_theme
from steertui.common.errors import UserError
from steertui.concepts.concept_reader import read_concept
from steertui.evaluate.goal import read_goal
from steertui.evaluate.probes import data
from steertui.steering import control_file, presets
from tests.support import CONCEPT, read_rows

PAIRS = [("Prompt", "Positive", "Negative"), ("How?", "no", "1.10"), ("2024-01-02", "a, b", 'c "d"')]
GOAL = """\
concept: joy
target: 0.5
system: no
ask: 2024-01-02
layers: [1, 2]
scorer: {keywords: [a, b*], opposite: [c]}
tuning: [1.10, no, ~]
confirmation: [a, b, c, d, {prompt: 010}]
"""
CHATS = [{"label": at % 2 == 0, "messages": [{"role": "user", "content": f"m{at}"}], "group": at} for at in range(24)]


def workbook(*sheets, change=lambda sheet: None):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Sheet {number}")
        for row in rows:
            sheet.append(row)
    change(sheet)
    book.save(out)
    return out.getvalue()


READERS = {
    "a.yaml": (read_concept, CONCEPT + "scorer: {pattern: 'a+'}\ndepth: 0.5\n"),
    "a.csv": (read_concept, 'Prompt,Positive,Negative\nHow?,no,1.10\nWhy?,"a, b","c ""d"""\n'),
    "a.xlsx": (read_concept, workbook(PAIRS)),
    "goal.yaml": (read_goal, GOAL),
    "a.json": (lambda path: read_rows(path, ["prompt"]), '{"prompts": ["a", {"prompt": 1.10}]}'),
    "a.jsonl": (data.read, "\n".join(map(json.dumps, CHATS))),
    "control.json": (
        lambda path: control_file.parse(path, control_file.read_text(path)),
        '{"a": 1, "b": {"mode": "ablate"}}',
    ),
    "config.yaml": (lambda path: keys_and_theme(), "seed: 1\ntheme: dark\nkeys:\n  sweep: ctrl+e\n  raise: [l, ']']\n"),
    "presets.json": (lambda path: presets.read(), '{"format": 1, "presets": [{"name": "a", "faders": {"b": {}}}]}'),
}
SPLICES = [
    *"\n\r\t\0\"'\\,;:-[]{}#&*!|>?% +0é",
    "",
    "\n- ",
    "&a ",
    "*a",
    "!!binary ",
    "---\n",
    "<<: ",
    "1e999",
    "9" * 5000,
]
SPLICES += ["null", "true", "[]", "{}", "\\ud83d", "\\x00", "\ufeff", "\u2028", "../", "~", "~no_such_user/", "(", "-1"]


@pytest.mark.parametrize("name", READERS)
def test_any_damage_gives_a_result_or_a_message(name, home):
    (read, sound), path = READERS[name], home / name
    sound = sound if isinstance(sound, bytes) else sound.encode()
    home.mkdir()
    path.write_bytes(sound)
    assert read(path)
    splice = st.sampled_from(SPLICES).map(str.encode) | st.binary(max_size=2)

    @settings(max_examples=int(os.environ.get("EXAMPLES", 150)))
    @given(st.lists(st.tuples(st.integers(0, len(sound)), st.integers(0, 8), splice), min_size=1, max_size=3))
    def check(changes):
        damaged = sound
        for at, length, new in changes:
            damaged = damaged[:at] + new + damaged[at + length :]
        path.write_bytes(damaged)
        try:
            read(path)
        except UserError as error:
            assert str(home) in str(error) or "Can't read" in str(error)

    check()


def test_a_goals_texts_stay_as_typed(tmp_path):
    (tmp_path / "goal.yaml").write_text(GOAL)
    goal = read_goal(tmp_path / "goal.yaml")
    assert (goal.options.system, goal.ask, goal.confirmation[-1]["prompt"]) == ("no", "2024-01-02", "010")
    assert [it["prompt"] for it in goal.tuning] == ["1.10", "no", "~"]


def test_a_workbook_gives_what_its_csv_gives(tmp_path):
    messy = [("My pairs", date(2024, 1, 2)), (), *((None, *row, date(2024, 1, 2)) for row in PAIRS), (), (" ",)]
    (tmp_path / "a.XLSX").write_bytes(workbook([("Notes",)], messy))
    concept = read_concept(tmp_path / "a.XLSX")[0]
    assert [(it.prompt, it.positive, it.negative) for it in concept.pairs] == PAIRS[1:]
    (tmp_path / "b.xlsx").write_bytes(workbook([("label", "text"), (True, 7), (0, 1.5)]))
    assert read_rows(tmp_path / "b.xlsx", ["label", "text"]) == [
        {"label": "TRUE", "text": "7"},
        {"label": "0", "text": "1.5"},
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (workbook(PAIRS, PAIRS), "on each of Sheet 0, Sheet 1"),
        (workbook([*PAIRS, ("a", date(2024, 1, 2), "b")]), "cell B4 holds a date"),
        (workbook([*PAIRS, ("a", "b", 1.1)], change=lambda it: setattr(it["C4"], "number_format", "0.00")), "C4"),
        (workbook([*PAIRS, ("a", "#N/A", "b")]), "the error #N/A"),
        (workbook([*PAIRS, ("a", None, "b")]), "row 4: there is no text for `positive`"),
        (workbook([("a", "b")]), "no header row"),
    ],
    ids=range(6),
)
def test_an_ambiguous_workbook_names_the_cell_or_the_sheets(content, message, tmp_path):
    (tmp_path / "a.xlsx").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_concept(tmp_path / "a.xlsx")


def swollen_workbook():
    with zipfile.ZipFile(out := io.BytesIO(workbook(PAIRS)), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", b" " * 101_000_000)
    return out.getvalue()


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{at + 1}: &a{at + 1} [*a{at}, *a{at}]\n" for at in range(60))
CAPPED = """
import resource, sys
from pathlib import Path
from steertui.cli.main import run

import steertui.evaluate.goal, steertui.evaluate.probes.data, openpyxl
size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 400_000_000,) * 2)
for line in sys.argv[1:]:
    run(line.split())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory as Linux does")
def test_input_past_a_limit_is_refused_within_400_mb():
    files = {
        "aliases.yaml": ALIASES.encode(),
        "long.yaml": b"- &a " + b"x" * 1_000_000 + b"\n" + b"- *a\n" * 5000,
        "deep.yaml": b"- " * 1_000_000,
        "many.yaml": b"[" + b"a," * 1_900_000 + b"]",
        "deep.json": b"[" * 1_000_000,
        "rows.csv": b"positive,negative\n" + b"a,b\n" * 900_000,
        "swollen.xlsx": swollen_workbook(),
    }
    for name, content in files.items():
        Path(name).write_bytes(content)
    Path("endless.csv").symlink_to("/dev/zero")
    with Path("line.jsonl").open("wb") as file:
        file.write(b'{"type": "session", "format": 2}\n')
        file.truncate(1_900_000_000)
    lines = [f"directions build --model tiny --concept {name}" for name in (*files, "endless.csv")]
    lines += ["replay line.jsonl --export a.md", "control show --file endless.csv"]
    said = subprocess.run([sys.executable, "-c", CAPPED, *lines], capture_output=True, text=True).stderr.splitlines()
    assert len(said) == len(lines) and all("limit" in it or "too deeply" in it for it in said), said


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "Scene,positive,negative\nWhy?,b,c\nHow?,e,f\n", "--columns prompt=scene"),
        ("a.yaml", CONCEPT.replace("description: ", "description:\xa0"), "no-break space"),
        ("a.yaml", CONCEPT.replace("  - ", "\t- "), "a tab"),
        ("a.yaml", f"```yaml\n{CONCEPT}```", "Remove the ```"),
    ],
    ids=range(4),
)
def test_a_common_slip_is_named(name, text, cause):
    Path(name).write_text(text, "utf-8")
    with pytest.raises(UserError, match=cause):
        read_concept(Path(name))


def test_a_label_is_the_same_however_a_spreadsheet_shows_it():
    spellings = ["0", "1", "0.00", "1,0", "0E+00", "1.00E+00", "０", "TRUE"] * 3
    Path("a.tsv").write_text("text\tlabel\n" + "".join(f"t{at:02}\t{it}\n" for at, it in enumerate(spellings)), "utf-8")
    assert [it.positive for it in data.read(Path("a.tsv")).items] == [False, True] * 12
