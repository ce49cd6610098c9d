"""By simulation, with seeds that were fixed before the first run."""

import numpy as np
import pytest
from scipy.stats import binomtest

from steertui.scoring import statistics
from steertui.scoring.statistics import difference, estimate, product, rank

PROMPTS = 15


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(statistics, "_RESAMPLES", 500)


def confirmation(chance, real=0.0, shared=0.0, spread=0.15):
    """Twenty random directions whose true effects differ. The first is passed off as the real one."""
    effects = chance.normal(shared, spread, (20, 1))
    effects[0] += real
    prompts = chance.uniform(0.2, 0.6, PROMPTS)
    scores = np.clip(prompts + effects + chance.normal(0, 0.1, (20, PROMPTS)), 0, 1)
    return rank(list(scores[0]), scores[1:].tolist(), list(prompts + chance.normal(0, 0.05, PROMPTS)))


def test_a_random_direction_is_claimed_about_once_in_twenty_at_most():
    chance = np.random.default_rng(0)
    found = [confirmation(chance) for _ in range(400)]
    assert np.mean([it.works for it in found]) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 400)
    # The interval against the control's mean, alone, would be fooled often.
    assert np.mean([it.over_control.low > 0 for it in found]) > 0.2


def test_beating_random_directions_that_break_replies_is_no_effect():
    chance = np.random.default_rng(1)
    found = [confirmation(chance, real=0.4, shared=-0.4, spread=0) for _ in range(100)]
    assert all(it.outranked == 19 for it in found)
    assert np.mean([it.works for it in found]) <= 0.08


def test_a_real_effect_is_found():
    chance = np.random.default_rng(2)
    assert np.mean([confirmation(chance, real=0.4, spread=0.05).works for _ in range(50)]) > 0.9


def test_a_tie_with_a_random_direction_is_no_effect():
    assert not rank([1.0] * 15, [[1.0] * 15, *[[0.0] * 15] * 18], [0.0] * 15).works


@pytest.mark.parametrize(
    ("interval", "truth"),
    [
        (lambda chance: estimate(chance.beta(2, 2, PROMPTS)), 0.5),
        (lambda chance: estimate(chance.beta(0.5, 2, PROMPTS)), 0.2),
        (lambda chance: estimate(chance.binomial(1, 0.3, PROMPTS) * 1.0), 0.3),
        (lambda chance: difference(chance.beta(6, 2, PROMPTS), chance.beta(2, 6, PROMPTS)), 0.5),
        (lambda chance: product(chance.binomial(1, 0.6, 24) * 1.0, chance.beta(4, 4, PROMPTS)), 0.3),
    ],
)
def test_intervals_cover_a_known_value_about_95_times_in_100(interval, truth):
    chance = np.random.default_rng(3)
    found = [interval(chance) for _ in range(400)]
    assert 0.92 <= np.mean([it.low <= truth <= it.high for it in found]) <= 0.99


def test_a_difference_is_paired_by_prompt():
    prompts = np.linspace(0, 0.8, PROMPTS)
    found = difference(prompts + np.linspace(0.09, 0.11, PROMPTS), prompts)
    assert 0.09 < found.low < 0.1 < found.high < 0.11


def test_the_order_of_the_prompts_does_not_move_an_interval():
    scores = np.random.default_rng(4).random(PROMPTS).tolist()
    assert estimate(scores) == estimate(scores[::-1])


def test_equal_outcomes_still_give_an_interval_with_width():
    assert estimate([0.0] * 12).high == pytest.approx(binomtest(0, 12).proportion_ci().high)
    assert difference([1.0] * 12, [0.0] * 12).low < 1
    assert product([1.0] * 24, [0.5] * 15).low < 0.5 < product([1.0] * 24, [0.5] * 15).high
