"""Several decisions from one of Hypothesis's draws, and draws that cells share."""

import math
import random
from collections import Counter
from itertools import product, repeat

import pytest

from opconform import kernel_named
from opconform.conformance.cases import drawing
from opconform.conformance.cases.choices import DIGIT, Digits
from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.cases.suite import scenarios_of


def any_digits():
    return map(random.Random(0).randrange, repeat(DIGIT))


@pytest.mark.parametrize("options", [(2, 2, 2), (3, 7), (5, 64), (63, 2)])
def test_each_run_of_decisions_is_equally_likely(options):
    digits, each = Digits(any_digits()), 400
    runs = Counter(tuple(map(digits.take, options)) for _ in range(each * math.prod(options)))
    assert set(runs) == set(product(*map(range, options)))
    assert all(abs(count - each) < 5 * each**0.5 for count in runs.values())


def test_a_draw_serves_three_decisions_of_four_options():
    digits = Digits(drawn := iter(bytes(200)))
    for _ in range(300):
        digits.take(4)
    assert len(list(drawn)) == 200 - 101


def structures(name, scenario, dtype, wanted=12):
    kernel = kernel_named(name)
    recipe = Recipe(kernel, scenarios_of(kernel)[scenario], dtype)
    return [tuple(trial.choices.steps) for trial in drawing.drawn_trials(recipe, 0, wanted)]


def test_no_two_cells_of_a_kernel_have_the_same_structures():
    kernel = kernel_named("add")
    general = [one for one in scenarios_of(kernel).values() if one.is_general and one.is_small]
    cells = [(one.name, dtype) for one in general for dtype in one.usual if dtype in kernel.dtypes]
    found = {tuple(structures("add", *cell)) for cell in cells}
    assert len(found) == len(cells) > 64


def test_a_long_cell_does_not_go_round_the_same_draws():
    found = structures("conv2d", "random", kernel_named("conv2d").dtypes[0], wanted=600)
    assert len(set(found)) > 590


def test_the_structures_are_those_that_hypothesis_draws(monkeypatch):
    dtype = kernel_named("softmax").dtypes[0]
    drawn = structures("softmax", "random", dtype)
    monkeypatch.setattr(drawing, "_example", lambda key: b"\x07\x2a" * 256)
    assert structures("softmax", "random", dtype) != drawn
