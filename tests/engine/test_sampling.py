import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from steertui import api
from steertui.common import paths
from steertui.engine.options import DEFAULTS, Options
from steertui.model.backends.interface import RowQuery, TokenQuery
from steertui.model.backends.sampling import could_be_chosen, draw, penalised, sample
from steertui.model.sampling_settings import GREEDY, SamplingSettings, published
from steertui.sessions import export, reader, rerun
from tests.support import Chat, ask, records, rewrite, write

NAMES = ("temperature", "top_k", "top_p", "min_p")


def warped(logits, temperature, top_k=0, top_p=1.0, min_p=0.0):
    """Give the logits as transformers' own warpers leave them."""
    warpers = [
        transformers.TemperatureLogitsWarper(temperature),
        transformers.TopKLogitsWarper(top_k or logits.shape[1]),
        transformers.TopPLogitsWarper(top_p),
        transformers.MinPLogitsWarper(min_p),
    ]
    return transformers.LogitsProcessorList(warpers)(None, torch.from_numpy(logits).double())


def query(index=0, replies=(), **options):
    chosen = Options(**options)
    rows = [RowQuery(row, None, None, (1, 2, 2), reply, 1.0, ()) for row, reply in enumerate(replies)]
    penalties = chosen.repetition_penalty, chosen.frequency_penalty, chosen.presence_penalty
    return TokenQuery(rows, index, 0, chosen.sampling(), *penalties, None)


def drawn(logits, index=0, **options):
    return np.stack([draw(row, query(index, **options)) for row in np.asarray(logits, np.float32)])


@given(
    seed=st.integers(0, 999),
    spread=st.sampled_from([0.1, 1, 4]),
    temperature=st.floats(0.3, 3),
    top_k=st.sampled_from([0, 1, 7, 200, 900]),
    top_p=st.sampled_from([0, 0.1, 0.6, 0.95, 0.999, 1]),
    min_p=st.sampled_from([0, 0.01, 0.3, 1]),
)
def test_the_cuts_keep_the_tokens_that_transformers_keeps(seed, spread, **settings):
    logits = (spread * np.random.default_rng(seed).standard_normal((3, 500))).astype(np.float32)
    np.testing.assert_array_equal(np.isfinite(drawn(logits, **settings)), warped(logits, **settings).isfinite())


@pytest.mark.parametrize("cut", [{}, {"top_k": 3}, {"top_p": 0.8}, {"min_p": 0.1}])
def test_draws_follow_the_softmax_of_the_tokens_that_are_kept(cut):
    logits = np.array([[1.0, 0.0, -1.0, 0.5]], np.float32)
    expected = 2000 * warped(logits, 0.7, **cut)[0].softmax(0).numpy()
    tokens = [drawn(logits, index, temperature=0.7, **cut).argmax() for index in range(2000)]
    counts = np.bincount(tokens, minlength=4)
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 0.01


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("temperature", [1e-300, 1.0])
def test_a_row_that_overflowed_is_noticed_and_spoils_no_other(temperature):
    logits = [[0, np.nan, 1], [0, np.inf, 1], [-np.inf] * 3, [-np.inf, 0, 50]]
    found = sample(np.float32(logits), query(0, [()] * 4, temperature=temperature, top_k=2, top_p=0.9, min_p=0.1))
    assert [it.token for it in found] == [None, None, None, 2]


@given(
    seed=st.integers(0, 999),
    cut=st.sampled_from([{"top_k": 1}, {"top_k": 4}, {"top_p": 0.7}, {"min_p": 0.4}, {"top_k": 6, "top_p": 0.8}]),
)
def test_whatever_rounding_can_make_of_a_draw_is_a_near_tie(seed, cut):
    random = np.random.default_rng(seed)
    scores = (0.5 * random.standard_normal(30)).astype(np.float32)
    for index in range(20):
        rounded = (scores + random.uniform(-0.1, 0.1, 30)).astype(np.float32)
        token = int(drawn([rounded], index, temperature=0.8, **cut).argmax())
        assert could_be_chosen(token, scores, query(index, temperature=0.8, **cut), rounding=0.2)


@pytest.mark.parametrize("cut", [{"top_k": 2}, {"top_p": 0.75}, {"min_p": 0.6}])
def test_far_from_the_edge_of_a_cut_only_the_draw_is_a_near_tie(cut):
    scores = np.log(np.float32([0.45, 0.35, 0.15, 0.05]))
    for index in range(40):
        winner = np.argmax(scores[:2] + np.random.RandomState([0, index]).gumbel(size=4)[:2])
        assert [
            token for token in range(4) if could_be_chosen(token, scores, query(index, temperature=1.0, **cut), 1e-3)
        ] == [winner]


def test_a_session_with_cuts_verifies_on_another_set_up_but_not_with_other_cuts(cli, model):
    with closing(Chat(model, a=2)) as chat:
        chat.write(ask(max_tokens=200, temperature=1.5, top_k=10, top_p=0.9))
        path = chat.path
    assert cli("replay", path, "--verify").out.startswith("Verified: all")
    rounded = cli("replay", path, "--verify", "--dtype", "bfloat16")
    assert rounded.status == 0 and "near-tie" in rounded.out
    lines = records(path)
    lines[1]["options"]["top_k"] = 2
    rewrite(path, lines)
    assert "truncates the logged token" in cli("replay", path, "--verify").out
    assert cli("replay", path, "--verify", "--dtype", "bfloat16").status == 1


@given(reply=st.lists(st.integers(0, 5), max_size=12), frequency=st.floats(-2, 2), presence=st.floats(-2, 2))
def test_the_frequency_and_presence_penalties_count_each_rows_own_reply(reply, frequency, presence):
    replies = [reply, [5] * len(reply)]
    asked = query(0, replies, frequency_penalty=frequency, presence_penalty=presence)
    logits = np.arange(12, dtype=np.float32).reshape(2, 6)
    lost = [[own.count(token) * frequency + (token in own) * presence for token in range(6)] for own in replies]
    scores = np.stack([penalised(own, row, asked) for own, row in zip(logits, asked.rows, strict=True)])
    np.testing.assert_allclose(scores, logits - lost, atol=1e-5)
    assert scores.dtype == np.float32


def test_every_lane_is_cut_alike(model):
    assert write(model, ask(temperature=2, top_k=1), a=3).ids == write(model, a=3).ids
    steered, control, plain = write(model, ask(temperature=2, top_p=0.8)).ids
    assert steered == control == plain != write(model, ask(temperature=2)).ids[0]


@pytest.fixture(scope="module")
def thinker(folder_of, tmp_path_factory):
    folder = shutil.copytree(folder_of("qwen3"), tmp_path_factory.mktemp("thinker") / "model")
    config = {"eos_token_id": 1, "do_sample": True, "temperature": 0.6, "top_k": 20, "top_p": 0.95}
    (folder / "generation_config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], (0, 0, 1, 0)),
        (["--thinking"], (0.6, 20, 0.95, 0)),
        (["--thinking", "--top-k", 0, "--min-p", 0.1], (0.6, 0, 0.95, 0.1)),
        (["--thinking", "--temperature", 0], (0, 0, 1, 0)),
        (["--thinking", "--temperature", 1.2], (1.2, 0, 1, 0)),
    ],
)
def test_thinking_takes_the_models_own_sampling_unless_a_temperature_is_given(cli, thinker, flags, expected):
    result = cli("generate", "Hi", "--model", thinker, "--max-tokens", 2, "--json", *flags)
    (logged,) = records(Path(result.json["session"]), "reply")
    assert tuple(logged["options"][name] for name in NAMES) == expected
    assert result.json["options"] == logged["options"] and "no use of" not in result.err


def test_a_model_whose_template_has_no_thinking_stays_greedy(model):
    assert model.sampling.temperature == 0.7
    assert write(model, ask(thinking=True)).ids == write(model).ids


def test_the_models_own_sampling_is_seeded_and_exported_and_does_not_outlast_the_thinking(thinker):
    model = api.load(thinker, "cpu")
    first, other = (model.generate("Hi", thinking=True, max_tokens=12, seed=seed) for seed in (1, 2))
    by_hand = model.generate("Hi", thinking=True, max_tokens=12, seed=1, temperature=0.6, top_k=20, top_p=0.95)
    assert by_hand.lanes == first.lanes != other.lanes
    transcript = reader.read(first.session).transcript
    assert "temperature 0.6, top-k 20, top-p 0.95, seed 1" in export.markdown(transcript)
    as_given = DEFAULTS.changed(thinking=True, max_tokens=12, seed=1)
    assert transcript.replies[0].started.next_turn_options() == as_given
    assert [request.options for request in rerun.requests(transcript)] == [as_given]


def test_a_cut_from_the_config_file_without_a_temperature_gets_a_notice(cli, folder):
    paths.config().parent.mkdir(parents=True, exist_ok=True)
    paths.config().write_text("top_p: 0.9 # narrow\n")
    arguments = ["generate", "Hi", "--model", folder, "--max-tokens", 2, "--top-k", 5]
    assert "makes no use of top-k and top-p" in cli(*arguments).err
    assert "no use of" not in cli(*arguments, "--temperature", 1).err


@pytest.mark.parametrize(("flag", "value"), [("top-k", -1), ("top-k", 10**30), ("top-p", 95), ("min-p", "nan")])
def test_a_cut_out_of_range_is_refused(cli, folder, flag, value):
    result = cli("generate", "Hi", "--model", folder, f"--{flag}={value}")
    assert result.status == 2 and f"{flag.capitalize()} must be from" in result.err


@pytest.mark.parametrize(
    ("config", "expected", "noticed"),
    [
        ({"eos_token_id": 0}, GREEDY, False),
        ({"do_sample": False, "temperature": 0.7}, GREEDY, False),
        ({"do_sample": True}, SamplingSettings(1.0), False),
        ({"temperature": 1, "top_k": -1, "top_p": None, "min_p": 0.05}, SamplingSettings(1.0, min_p=0.05), False),
        ({"do_sample": True, "top_p": 7}, GREEDY, True),
        ({"do_sample": True, "temperature": "warm"}, GREEDY, True),
        ([], GREEDY, True),
    ],
)
def test_what_a_model_publishes_is_read(tmp_path, capsys, config, expected, noticed):
    (tmp_path / "generation_config.json").write_text(json.dumps(config))
    assert published(tmp_path) == expected
    assert ("are not used" in capsys.readouterr().err) == noticed
