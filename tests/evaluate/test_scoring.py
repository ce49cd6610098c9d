import numpy as np
import pytest
from scipy import stats

from steertui.evaluate import scorers
from steertui.evaluate.fluency import breakdown
from steertui.evaluate.scorers import ScorerSpec
from steertui.evaluate.statistics import difference, estimate


def test_a_script_scores_its_share_of_the_letters():
    assert scorers.named(ScorerSpec(script="Han"))(["ab 你好。", "abc", "123"]) == [0.5, 0, 0]


def test_keywords_count_different_whole_words():
    score = scorers.named(ScorerSpec(keywords=("happ*", "fun", "glad", "o'", "快乐"), opposite=("sad",)))
    texts = ["Happy happy HAPPY", "funeral", "fun, glad o' it", "so sad", "我很快乐啊"]
    assert score(texts) == pytest.approx([2 / 3, 0.5, 1, 0, 2 / 3])


def test_a_fitted_classifier_tells_unseen_texts_apart():
    french = ["le chat est dans la maison", "je vais dans le jardin", "vous avez une belle maison"]
    english = ["the cat is in the house", "I am going to the garden", "you have a lovely house"]
    high, low = scorers.fitted(french, english)(["vous allez dans la ville", "you are going to the town"])
    assert high > 0.8 > 0.2 > low


def test_fluency_catches_a_predictable_loop_and_a_surprising_salad():
    assert breakdown("", [1, 2] * 10, [0.1] * 20) == "loop"
    assert breakdown("", range(20), [5.0] * 20) == "salad"
    assert breakdown("a\ufffdb", range(3)) == "salad"
    assert breakdown("cut off\ufffd", range(20), [30.0] + [1.0] * 19) is None


def test_an_interval_is_scipys_paired_one():
    first, second = np.random.default_rng(0).random((2, 12))
    found = difference(first, second)
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))


def test_equal_outcomes_still_give_an_interval_with_width():
    assert estimate([0.0] * 12).high == pytest.approx(1 - 0.025 ** (1 / 12))
