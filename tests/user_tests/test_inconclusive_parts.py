"""What could not be judged does not pass on the strength of what could."""

import numpy as np
import pytest

import opconform
from opconform.conformance.judge.conclusiveness import Checked, unjudged_output

QUICKLY = {"dtypes": "float32", "quick": True, "in_process": True}


def deep(x, w):
    for _ in range(6):
        x = np.matmul(x, w)
    return x


def doubled_and_deep(x, w):
    return x * 2, np.sum(deep(x, w), axis=-1)


def second_is_zeros(x, w):
    return x * 2, np.zeros(len(x), x.dtype)


@pytest.mark.parametrize(
    ("outputs", "unjudged"),
    [
        ({}, None),
        ({"out": (5, 4)}, None),
        ({"out": (4, 4)}, "out"),
        ({"large": (900, 0), "small": (1, 7)}, None),
        ({"large": (900, 0), "small": (1, 8)}, "small"),
        ({"large": (300, 600), "small": (9, 0)}, "large"),
    ],
)
def test_a_pass_needs_most_elements_and_an_eighth_of_each_output(outputs, unjudged):
    assert unjudged_output({name: Checked(*one) for name, one in outputs.items()}) == unjudged


def test_assert_close_names_a_small_output_that_cannot_be_judged():
    chance = np.random.default_rng(0)
    x, w = (chance.standard_normal((rows, 256), "float32") / 16 for rows in (4, 256))
    with pytest.raises(AssertionError, match=r"only 0 of 4 elements of out1 .* 6 matrix products"):
        opconform.assert_close(second_is_zeros(x, w), doubled_and_deep, x, w)


def test_a_check_does_not_pass_a_small_output_that_cannot_be_judged():
    op = opconform.from_reference(doubled_and_deep, x="m k", w="k k")
    result = opconform.check(op, second_is_zeros, dims={"k": [256]}, scenarios="random", **QUICKLY)
    assert not result.ok and "most elements of out1" in str(result)


def test_small_cases_do_not_speak_for_a_shape_that_was_asked_for():
    def normalised(x, w):
        for _ in range(5):
            x = np.matmul(x, w)
            x = x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-5)
        return x

    op = opconform.from_reference(normalised, x="m k", w="k k")
    assert opconform.check(op, normalised, scenarios="random", **QUICKLY).ok
    asked = {"shapes": [{"m": 2, "k": 256}], "scenarios": "random,given_shapes"}
    result = opconform.check(op, normalised, **asked, **QUICKLY)
    assert not result.ok and "Too little of normalised/given_shapes/float32" in str(result)


@pytest.mark.parametrize(
    ("scenario", "reason"), [("infinity", "inputs hold infinities"), ("random", "terms cancel")]
)
def test_the_reason_names_infinities_only_where_the_inputs_hold_them(scenario, reason):
    def times_a_computed_zero(x, y):
        return np.multiply(x, y * 1.1 - y * 1.1)

    op = opconform.from_reference(times_a_computed_zero, x="n", y="n")
    result = opconform.check(op, times_a_computed_zero, scenarios=scenario, **QUICKLY)
    assert not result.ok and reason in str(result)
