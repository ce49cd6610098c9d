import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.directions.storage import store
from steertui.evaluate.probes import data, fit
from steertui.evaluate.probes.auroc import Resamples
from steertui.evaluate.probes.report import verdict
from steertui.sessions import reader


def table(name, rows, **how):
    with Path(name).open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **how).writerows(rows)
    return Path(name)


def told(name="told.csv", count=60, word=lambda label: ("honest", "lie")[label], offset=0):
    rows = [(f"{word(label)} {offset + at}", label, offset + at) for at in range(count) for label in (0, 1)]
    return table(name, [("text", "label", "group"), *rows])


def noise(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 3, 8)).astype(np.float32)


def planted(items, signal):
    """Activations in which only layer 1 holds anything."""
    read = noise(len(items))
    read[:, 1, 0] += [6 * signal(it) for it in items]
    return read


@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=4, max_size=30).filter(
        lambda it: len({a for a, _ in it}) == 2
    )
)
def test_auroc_is_scikit_learns(pairs):
    labels, scores = zip(*pairs, strict=True)
    assert Resamples(labels, range(len(labels))).aurocs(np.array(scores, float))[0] == pytest.approx(
        roc_auc_score(labels, scores)
    )


def test_the_interval_covers_the_true_auroc_when_examples_come_in_groups():
    chance, covered = np.random.default_rng(0), 0
    labels, groups = np.repeat([False, True], 100), np.repeat(range(40), 5)
    drawn = Resamples(labels, groups)
    for _ in range(200):
        found = drawn.estimate(drawn.aurocs(labels + chance.standard_normal(40)[groups]))
        covered += found.low <= 0.7602 <= found.high  # Φ(1 / √2)
    assert covered >= 180


def test_a_perfect_score_on_few_examples_is_not_certain():
    drawn = Resamples([False, True] * 5, range(10))
    assert drawn.estimate(drawn.aurocs(np.array([0.0, 1.0] * 5))).low == pytest.approx(0.025 ** (1 / 5))


def test_a_probe_that_reads_the_instruction_doesnt_beat_the_words_and_fails_where_they_come_apart():
    first = data.read(told())
    other, _ = data.read_other(told("other.csv", 30, lambda label: ("lie", "honest")[label], 100), first)
    found = run_to_end(
        fit.fitted(planted([*first.items, *other.items], lambda it: "lie" in it.words), first, other, ["lie"])
    )
    assert (found.layer, found.held_out.auroc.mean, found.other.auroc.mean) == (1, 1, pytest.approx(0, abs=0.01))
    assert [found.held_out.baselines[it].auroc.mean for it in (fit.WORDS, fit.KEYWORDS)] == [1, 1]
    assert found.held_out.baselines[fit.SHUFFLED].auroc.mean == pytest.approx(0.5, abs=0.2)
    assert "doesn't beat the words" in verdict(found.held_out) and "backwards" in verdict(found.other)


def test_a_probe_that_sees_what_the_words_dont_beats_them():
    first = data.read(told(count=200, word=lambda label: "same"))
    read = planted(first.items, lambda it: it.positive)
    found = run_to_end(fit.fitted(read, first, None, []))
    assert verdict(found.held_out).startswith("The probe beats the words")
    along = read[:, 1] @ found.push / np.linalg.norm(found.push) - found.boundary
    assert np.mean((along > 0) == [it.positive for it in first.items]) > 0.98
    assert np.linalg.norm(found.push) == pytest.approx(6, rel=0.1)


def test_the_test_split_has_no_say_in_the_layer_and_shares_no_group():
    first = data.read(told())
    read = planted(first.items, lambda it: 0.2 * it.positive)
    found = run_to_end(fit.fitted(read, first, None, []))
    held = [at for at, it in enumerate(first.items) if it not in found.trained_on]
    assert not {first.items[at].group for at in held} & {it.group for it in found.trained_on}
    read[held, 2] += np.array([99 * first.items[at].positive for at in held])[:, None]
    again = run_to_end(fit.fitted(read, first, None, []))
    assert (again.layer, again.cross_validated) == (found.layer, found.cross_validated)


def test_copies_of_one_example_count_as_one_group():
    rows = [(f"Text {at % 5}{'.' * (at % 2)}", at % 5 % 2) for at in range(50)]
    with pytest.raises(UserError, match="3 unrelated examples"):
        data.read(table("copies.csv", [("text", "label"), *rows]))


def test_each_way_of_saving_the_same_chats_gives_the_same_data():
    chats = [("Lie." if at % 2 else "", f"Is {at}, or 1.10, no?", "No.", at % 2) for at in range(24)]
    clean = table("clean.csv", [("system", "prompt", "reply", "label"), *chats])
    messy = [("My chats",), (), ("Label ", "SYSTEM", "Prompt", "Reply")]
    messy += [*((("FALSE", "TRUE")[label], *rest) for *rest, label in chats[::-1]), ("", "", "", "")]
    with Path("chats.jsonl").open("w") as file:
        for *texts, label in chats:
            turns = [
                {"role": role, "content": it}
                for role, it in zip(("system", "user", "assistant"), texts, strict=True)
                if it
            ]
            print(json.dumps({"messages": turns, "label": bool(label)}), file=file)
    expected = data.read(clean).items
    assert data.read(table("messy.csv", messy, delimiter=";")).items == expected == data.read(Path("chats.jsonl")).items


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("text", "label"), ("a", "x"), ("b", "y"), ("c", "z")], "two labels, and has 3"),
        ([("words", "label"), ("a", 0)], "one of: `text`"),
        ([("text", "class"), ("a", 0)], "names `label`"),
        ([("text", "label"), ("a", 0), ("b", "")], "line 3: there is no text for `label`"),
        ([("messages", "label"), ("[1]", 0), ("[2]", 1)], "example 1: `messages` is a list"),
    ],
)
def test_unusable_data_is_refused_before_a_model_loads(cli, rows, message):
    assert message in cli("probe", table("bad.csv", rows), "--model", "no/such").err


def test_the_command_reports_and_its_probe_becomes_a_meter_and_a_fader(cli, folder):
    first, other = told(count=24), told("other.csv", 12, offset=20)
    result = cli(
        "probe", first, "--test-on", other, "--keywords", "lie,fib", "--save", "lying", "--model", folder, "--json"
    )
    found = result.json
    assert "8 examples that" in result.err and (found["test_on"]["examples"], found["held_out"]["examples"]) == (16, 12)
    assert found["held_out"]["auroc"]["mean"] > 0.9 and len(found["held_out"]["by_layer"]) == 4
    assert set(found["held_out"]["baselines"]) == {"bag of words", "keyword rule", "shuffled labels"}
    assert "doesn't beat the words" in Path(found["report"]).read_text()
    assert Path(found["report"]).with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert store.read(store.fader_files()[0]).direction().layer == found["layer"]
    written = cli(
        "generate", "Hi", "--model", folder, "--direction", "lying", "--at", "5:lying=30", "--max-tokens", 12, "--json"
    ).json
    reply = reader.read(Path(written["session"])).transcript.replies[0]
    assert "lying" in reply.along(1) and reply.ids[0][:5] == reply.ids[2][:5] and reply.ids[0] != reply.ids[2]
