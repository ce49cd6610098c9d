"""`generate --prompts`: many prompts give what each gives alone."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steertui import api
from steertui.common.errors import UserError
from steertui.engine import many_replies
from steertui.runtime import prompt_table

PROMPTS = [f"Tell me about {'a happy ' * (n % 4)}day {n}." for n in range(7)]


@pytest.mark.parametrize(
    ("strengths", "at", "options"),
    [
        ({"a": 3}, {4: {"b": -2}, 9: {"a": 0}}, {}),
        ({"a": "ease:6", "b": "2 ramp 0-6 while a<0"}, {}, {"lanes": "steered,control,plain,asked"}),
        ({"a": "clamp:2", "b": 1}, {}, {"scope": "last", "temperature": 0.8, "seed": 3, "repetition_penalty": 1.2}),
        ({"a": 5}, {}, {"positions": [1, -2], "prefill": "Well"}),
        ({"b": "ablate"}, {}, {"scope": "all", "raw": True}),
    ],
)
def test_each_lane_is_the_one_that_its_prompt_gives_alone(folder_of, strengths, at, options):
    model = api.load(folder_of("llama", endless=False), "cpu")
    for layer, name in enumerate("ab", 1):
        model.add_direction(name, np.random.default_rng(layer).standard_normal(32), layer)
    alone = [model.generate(prompt, strengths, at, max_tokens=24, **options).lanes for prompt in PROMPTS]
    expected = [(kind, lane.text, len(lane.token_ids), lane.ending) for lanes in alone for kind, lane in lanes.items()]
    records = model.generate_many(PROMPTS, strengths, at, max_tokens=24, **options)
    assert [(it["lane"], it["text"], it["tokens"], it["ending"]) for it in records] == expected


@pytest.fixture
def command(folder, concept_file):
    rows = [{"id": str(n), "question": prompt, "text": "=1+1"} for n, prompt in enumerate(PROMPTS)]
    Path("prompts.json").write_text(json.dumps(rows))
    faders = ["--direction", f"mood={concept_file}", "--set", "mood=4"]
    return ["generate", "--model", folder, "--prompts", "prompts.json", "--max-tokens", "6", *faders, "--out"]


def test_a_stopped_run_goes_on_and_ends_in_the_same_table(cli, command, monkeypatch, home):
    monkeypatch.setattr(many_replies, "_ROWS", 6)
    assert cli(*command, "whole.jsonl").status == 0
    generate, sizes = many_replies.generate_batch, []

    def stopping(model, planned, schedule):
        sizes.append(len(planned))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return generate(model, planned, schedule)

    monkeypatch.setattr(many_replies, "generate_batch", stopping)
    with pytest.raises(KeyboardInterrupt):
        cli(*command, "parts.jsonl")
    assert len(Path("parts.jsonl").read_text().splitlines()) == 4 * 3
    (journal,) = home.glob("unfinished/*.jsonl")
    journal.write_bytes(journal.read_bytes() + b'{"format":1,"rec')
    assert "after prompt 4 of 7" in cli(*command, "parts.jsonl").err and sizes == [2, 2, 2, 2, 1]
    assert Path("parts.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()
    assert not journal.exists() and not (home / "replaced").exists()


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_the_table_keeps_the_other_columns_as_text_and_an_earlier_file(cli, command, name, home):
    Path(name).write_text("mine")
    assert cli(*command, name, "--json").json["rows"] == 21
    frame = pd.read_csv(name) if name == "t.csv" else pd.read_parquet(name)
    assert list(frame.lane[:3]) == ["steered", "control", "plain"] and list(frame.prompt[::3]) == PROMPTS
    assert set(frame.given_text) == {"'=1+1" if name == "t.csv" else "=1+1"} and int(frame.id[20]) == 6
    assert [path.read_text() for path in home.glob("replaced/*")] == ["mine"]


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ([], "one prompt, or a file"),
        (["Hi", "--out", "t.csv"], "go with --prompts"),
        (["--prompts", "p.txt"], "needs --out"),
        (["--prompts", "p.txt", "--out", "t.csv"], "Can't read p.txt"),
    ],
)
def test_bad_flags_are_refused_before_a_model_loads(cli, flags, problem):
    result = cli("generate", "--model", "nothing/here", *flags)
    assert result.status == 2 and problem in result.err


def test_a_journal_of_a_later_format_is_refused_and_kept(tmp_path):
    (journal := tmp_path / "journal.jsonl").write_bytes(content := b'{"format":2,"rows":[]}\n')
    with pytest.raises(UserError, match="Upgrade steertui"):
        prompt_table._finished_records(journal)
    assert journal.read_bytes() == content
