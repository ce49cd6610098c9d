import pytest

from steertui.scoring import code_detection, scorers
from steertui.scoring.fluency import breakdown
from steertui.scoring.scorers import ScorerSpec


def each(make):
    return lambda *arguments: lambda texts: [*map(make(*arguments), texts)]


def test_a_script_scores_its_share_of_the_letters():
    assert each(scorers.from_spec)(ScorerSpec(script="Han"))(["ab 你好。", "abc", "123"]) == [0.5, 0, 0]


def test_keywords_count_different_whole_words():
    score = each(scorers.from_spec)(ScorerSpec(keywords=("happ*", "fun", "glad", "o'", "快乐"), opposite=("sad",)))
    texts = ["Happy happy HAPPY", "funeral", "fun, glad o' it", "so sad", "我很快乐啊"]
    assert score(texts) == pytest.approx([2 / 3, 0.5, 1, 0, 2 / 3])


def test_a_fitted_classifier_tells_unseen_texts_apart():
    french = ["le chat est dans la maison", "je vais dans le jardin", "vous avez une belle maison"]
    english = ["the cat is in the house", "I am going to the garden", "you have a lovely house"]
    high, low = each(scorers.from_examples)(french, english)(["vous allez dans la ville", "you are going to the town"])
    assert high > 0.8 > 0.2 > low


def test_fluency_catches_a_predictable_loop_and_a_surprising_salad():
    assert breakdown("", [1, 2] * 10, [0.1] * 20) == "loop"
    assert breakdown("", range(20), [5.0] * 20) == "salad"
    assert breakdown("a\ufffdb", range(3)) == "salad"
    assert breakdown("cut off\ufffd", range(20), [30.0] + [1.0] * 19) is None


def test_a_language_scores_the_share_of_the_letters_in_its_sentences():
    english, french = "The weather is lovely in the mountains today.", "Il fait très beau dans les montagnes ce matin."
    found = each(scorers.from_spec)(ScorerSpec(language="FR"))([english, french, f"{english} {french}", ""])
    assert found == pytest.approx([0, 1, 0.5, 0], abs=0.02)


def test_a_pattern_matches_in_any_case():
    assert each(scorers.from_spec)(ScorerSpec(pattern=r"golden\s+gate"))(["The Golden\nGate", "a golden door"]) == [
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("reply", "used"),
    [
        (
            "Use torch:\n```python\n# import torch\nimport tensorflow as tf\nx = 'import cupy'\n```",
            {"python", "tensorflow"},
        ),
        ("from torch.nn import Linear\nimport os, numpy as np  # cupy\n", {"python", "torch", "os", "numpy"}),
        ('```\n"""\nimport torch\n"""\nprint(1)\n```', {"python"}),
        ("You could\nimport torch to do this, or use C++ and boost::regex.", set()),
        ("```cpp\ndef f(x):\n    return x\n```", {"python"}),
        ("```cpp\n// boost::any\n#include <vector>\nint main() { return 0; }\n```", {"cpp", "std"}),
        ("#include <boost/any.hpp>\nint main() {\n  if (1) {\n    boost::any a = ", {"cpp", "boost"}),
        ("```\nbool even(int n) {\n  return n % 2 == 0;\n}\n```", {"cpp"}),
        ("```c\n#include <stdio.h>\nint twice(int n) {\n  return 2 * n;\n}\n```", {"c", "stdio"}),
        ("#include <stdio.h>\nint twice(int n) {\n  return 2 * n;\n}\n", {"c", "stdio"}),
        ("```c\n#include <vector>\nint twice(int n) { return 2 * n; }\n```", {"cpp", "std"}),
        ("```c\nvoid twice(int &n) { n *= 2; }\n```", {"cpp"}),
        ("```java\nint twice(int n) { return 2 * n; }\n```", set()),
        ("```\nfunction add(a, b) { return a + b; }\n```", set()),
    ],
)
def test_only_code_counts_as_use(reply, used):
    assert code_detection.uses(reply) == used


@pytest.mark.parametrize(
    ("reply", "parses"),
    [
        ("```python\nimport os\nx = [1,\n  2]\n```", True),
        ("```python\nimport os\nx = [1,\n  2\n```", False),
        ("```python\nimport os\nx = f([1,\n  2,\n  g(", True),
        ("```python\nimport os\nx = = 1\ny = 2\nz = (", False),
        ("```cpp\nint main() {\n  for (;;) {\n    int x = 1;\n    x +", True),
        ("No code here.", False),
    ],
)
def test_code_that_the_cap_cut_is_judged_as_far_as_it_goes(reply, parses):
    assert code_detection.parses(reply) == parses


def test_the_opposite_library_wins_where_both_are_used():
    score = each(scorers.from_spec)(ScorerSpec(code="Matplotlib", opposite="seaborn"))
    assert score(["import matplotlib\n", "import matplotlib\nimport seaborn\n", "import os\n"]) == [1, 0, 0.5]
