"""`generate --prompts`: many prompts give what each gives alone."""

import gc
import json
import shutil
import weakref
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from steertui import api
from steertui.common.errors import UserError
from steertui.engine import batches
from steertui.engine.options import DEFAULTS
from steertui.model.setup import Setup
from steertui.runtime.prompt_tables import prompt_table, table_journal, table_journal_1
from steertui.steering.direction import Direction
from steertui.steering.state import Setting, SteeringState, parse_setting
from tests.support import PLAIN, Chat, ask, read_prompts, saved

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
    monkeypatch.setattr(batches, "ROWS", 6)
    assert cli(*command, "whole.jsonl").status == 0
    generate, sizes = batches.run, []

    def stopping(model, groups, *rest):
        sizes.append(len(groups))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return generate(model, groups, *rest)

    monkeypatch.setattr(batches, "run", stopping)
    with pytest.raises(KeyboardInterrupt):
        cli(*command, "parts.jsonl")
    assert len(Path("parts.jsonl").read_text().splitlines()) == 4 * 3
    (journal,) = home.glob("unfinished/*.jsonl")
    journal.write_bytes(journal.read_bytes() + b'{"format":1,"rec')
    assert "after prompt 4 of 7" in cli(*command, "parts.jsonl").err and sizes == [2, 2, 2, 2, 1]
    assert Path("parts.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()
    assert not journal.exists() and not (home / "replaced").exists()


def test_a_finished_batch_is_not_kept_in_memory(cli, command, monkeypatch):
    monkeypatch.setattr(batches, "ROWS", 6)
    generate, alive, counts = batches.run, weakref.WeakSet(), []

    def counting(model, groups, *rest):
        gc.collect()
        counts.append(len(alive))
        alive.update(groups)
        return generate(model, groups, *rest)

    monkeypatch.setattr(batches, "run", counting)
    assert cli(*command, "table.jsonl").status == 0
    assert counts == [0, 0, 0, 0]


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


@pytest.fixture
def run(cli, folder, monkeypatch):
    """Run the command in batches of two prompts, perhaps stopping after some. `generated` lists the messages."""
    monkeypatch.setattr(batches, "ROWS", 6)
    generate, plan, messages = batches.run, prompt_table.plan, {}

    def noting(*arguments):
        started = plan(*arguments)
        messages[started.prompt_ids] = started.message
        return started

    monkeypatch.setattr(prompt_table, "plan", noting)

    def run(*flags, out="t.jsonl", stop_after=None, model=folder):
        done = []

        def counting(model, groups, *rest):
            if len(done) == stop_after:
                raise KeyboardInterrupt
            done.append([messages[group.lanes[0].prompt] for group in groups])
            return generate(model, groups, *rest)

        monkeypatch.setattr(batches, "run", counting)
        command = ["generate", "--model", model, "--prompts", "rows.json", "--max-tokens", 6, "--out", out, *flags]
        if stop_after is not None:
            with pytest.raises(KeyboardInterrupt):
                cli(*command)
            return None
        result = cli(*command)
        assert result.status == 0, result.err
        return SimpleNamespace(err=result.err, rows=lines(out), generated=[it for batch in done for it in batch])

    return run


ROWS = [{"prompt": prompt} for prompt in PROMPTS]
FIRST_HAS_SYSTEM = [ROWS[0] | {"system": "Be sad."}, *ROWS[1:]]


@pytest.mark.parametrize(
    ("flag", "before", "after"), [("system", "Be happy.", "Be awful."), ("seed", 1, 2), ("prefill", "Well", "So")]
)
def test_a_run_under_other_settings_starts_again_says_why_and_leaves_the_stopped_one(run, flag, before, after):
    saved(FIRST_HAS_SYSTEM)
    run(f"--{flag}", before, stop_after=2)
    changed = run(f"--{flag}", after)
    assert f"had another `{flag}`" in changed.err and changed.generated == PROMPTS
    assert changed.rows == run(f"--{flag}", after, out="fresh.jsonl").rows
    assert run(f"--{flag}", before).generated == PROMPTS[4:]


@pytest.mark.parametrize(("before", "after"), [(2, 4), (4, 2), (2, 20), (20, 2), (2, 2), (20, 30)])
def test_a_reply_is_kept_under_another_context_only_if_it_ends_the_same(run, model, before, after):
    saved([{"prompt": f"Say {letter}."} for letter in "abcd"])
    length = len(model.chat.prompt("Say a."))
    run("--context", length + before, stop_after=1)
    resumed, fresh = run("--context", length + after), run("--context", length + after, out="fresh.jsonl")
    assert resumed.rows == fresh.rows and fresh.rows[0]["tokens"] == min(after, 6)
    is_kept = min(before, 6) == min(after, 6)
    assert ("Say a." not in resumed.generated) == is_kept and ("leaves out" not in resumed.err) == is_kept


def test_after_an_edit_only_the_changed_prompts_are_answered_again_and_that_is_said(run, home):
    saved(ROWS)
    run(stop_after=2)
    saved([{"prompt": "New."}, ROWS[0] | {"topic": "days"}, ROWS[1] | {"system": "Be sad."}, *ROWS[3:]])
    resumed = run()
    assert resumed.generated == ["New.", PROMPTS[1], *PROMPTS[4:]] and "leaves out 2 replies" in resumed.err
    assert resumed.rows == run(out="fresh.jsonl").rows and not list(home.glob("unfinished/*.jsonl"))


def test_a_run_that_goes_on_another_day_keeps_its_date(run, folder, monkeypatch):
    template = Path(shutil.copytree(folder, "dated"), "chat_template.jinja")
    template.write_text("{{ strftime_now('%Y') }}" + template.read_text())
    saved(ROWS)
    with monkeypatch.context() as earlier:
        earlier.setattr(prompt_table, "datetime", SimpleNamespace(now=lambda: datetime(1987, 1, 1)))
        expected = run(model="dated", out="fresh.jsonl").rows
        run(model="dated", stop_after=2)
    resumed = run(model="dated")
    assert resumed.generated == PROMPTS[4:] and resumed.rows == expected != run(model="dated").rows


def test_each_turn_follows_the_steered_replies_before_it_also_after_a_stop(run, model, concept_file):
    turns = ["Tell me about a day.", "And the night?", "Why?"]
    saved([{"turns": turns}, {"turns": ["Hello."]}])
    faders = ["--direction", f"mood={concept_file}", "--set", "mood=6"]
    run(*faders, stop_after=2)
    resumed = run(*faders)
    assert resumed.generated == ["Why?"]
    assert [(row["number"], row["turn"]) for row in resumed.rows[::3]] == [(1, 1), (1, 2), (1, 3), (2, 1)]
    steered, plain = ([row["text"] for row in resumed.rows[lane:9:3]] for lane in (0, 2))
    assert steered[0] != plain[0]
    with closing(Chat(model)) as chat:
        for turn, message in enumerate(turns):
            request = replace(ask(message, max_tokens=6), history=tuple(zip(turns, steered[:turn], strict=False)))
            assert chat.write(request).text(PLAIN) == plain[turn]


def test_a_raw_prompt_gives_what_it_gives_alone(run, cli, folder):
    saved(prompts := ["a happy day\n", "a happy day"])
    texts = [row["text"] for row in run("--raw").rows[::3]]
    alone = [cli("generate", it, "--model", folder, "--raw", "--max-tokens", 6, "--json").json for it in prompts]
    assert texts == [it["lanes"]["steered"]["text"] for it in alone] and texts[0] != texts[1]


def test_a_journal_of_format_1_is_looked_for_under_the_name_that_it_was_given():
    direction = Direction("a", 1, 4.0, 0.25, (-2.0, 2.0), None, "untested", False, b"\0\0\x80?")
    start = SteeringState({"a": parse_setting("ease:2 ramp 4")}, {"a": direction})
    first = SimpleNamespace(
        setup=Setup("toy", "r", "t", "cpu", "float32", "fused", "p", 2, "2", "5", context=99),
        options=DEFAULTS.changed(system="Be sad.", temperature=0.5, max_tokens=8),
    )
    rows = [{"Question": "Hi ", "system": "Be sad.", "Item ID": 7, "ok": True}, {"Question": "Ho"}]
    schedule = batches.Schedule(start, {3: {"a": Setting(-1.0)}})
    assert table_journal_1.path_for(first, schedule, read_prompts(saved(rows))).stem == "22a92c7a9d9987ed2194ad85"


@pytest.mark.parametrize(("first", "kept"), [({}, 16), ({"prompt": "Say word 0.\n"}, 15), ({"system": "Be sad."}, 0)])
def test_a_journal_of_format_1_goes_on_with_the_replies_whose_settings_it_names(run, monkeypatch, first, kept):
    (stored,) = Path(__file__).parents[1].glob("stored/0.4.0/unfinished/*.jsonl")
    journal, records = Path(shutil.copy(stored, "old.jsonl")), lines(stored)[0]["records"]
    monkeypatch.setattr(table_journal_1, "path_for", lambda *work: journal)  # Its name holds the processor's.
    saved([{"prompt": f"Say word {n}."} | ({} if n else first) for n in range(18)])
    resumed = run()
    assert len(resumed.generated) == 18 - kept and not journal.exists()
    assert ([row["text"] for row in resumed.rows[3:48]] == [it["text"] for it in records[3:]]) == bool(kept)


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
    (journal := tmp_path / "journal.jsonl").write_bytes(content := b'{"format":3,"rows":[]}\n')
    with pytest.raises(UserError, match="Upgrade steertui"):
        table_journal.read(journal, table_journal.Batch)
    assert journal.read_bytes() == content
