"""Several decisions from one of Hypothesis's draws."""

import math
import random
from collections import Counter
from itertools import product

import pytest

from opconform.conformance.cases.choices import Digits


@pytest.mark.parametrize("options", [(2, 2, 2), (3, 7), (5, 64), (63, 2)])
def test_each_run_of_decisions_is_equally_likely(options):
    digits, each = Digits(random.Random(0)), 400
    runs = Counter(tuple(map(digits.take, options)) for _ in range(each * math.prod(options)))
    assert set(runs) == set(product(*map(range, options)))
    assert all(abs(count - each) < 5 * each**0.5 for count in runs.values())


def test_a_draw_serves_three_decisions_of_four_options():
    digits = Digits(random.Random(0))
    for _ in range(300):
        digits.take(4)
    assert len(digits.drawn) == 101
