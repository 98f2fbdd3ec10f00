"""A fast path often needs a size and an attribute at once, so the plan brings them together."""

import math

import numpy as np
import pytest
from planned_trials import planned

from opconform.conformance.cases.arrays import values_of
from opconform.spec.dtypes import BFLOAT16, FLOAT16, FLOAT32

pytestmark = pytest.mark.parametrize("seed", [0, 1, 2])


def calls(*cell, seed):
    """The inputs' shapes and the attributes of each case."""
    cases = [trial.case for trial in planned(*cell, seed=seed)]
    return [(*(tensor.shape for tensor in case.inputs.values()), case.attrs) for case in cases]


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT16, BFLOAT16], ids=str)
def test_matmul_has_tiles_in_each_kind_of_batch(dtype, seed):
    found = calls("matmul", "batches_of_tiles", dtype, seed=seed)
    assert all(min(*x[-2:], y[-1]) > 16 for x, y, _ in found)
    batches = {(math.prod(x[:-2]) > 1, math.prod(y[:-2]) > 1) for x, y, _ in found}
    assert batches == {(True, True), (True, False), (False, True)}


def test_matmul_has_long_vectors_and_passes_the_largest_tile(seed):
    found = calls("matmul", "long_vectors", seed=seed)
    assert {(len(x), len(y)) for x, y, _ in found if x[-1] > 32} >= {(2, 1), (1, 2)}
    assert any(min(*x, *y) > 256 for x, y, _ in calls("matmul", "many_tiles", seed=seed))


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT16, BFLOAT16], ids=str)
def test_attention_has_tiles_in_several_heads_of_each_tuned_length(dtype, seed):
    found = calls("attention", "head_tiles", dtype, seed=seed)
    assert {q[3] for q, *_ in found} == {32, 64, 128}
    assert all(min(q[2], k[2]) > 64 and k[0] * k[1] > 1 for q, k, *_ in found)
    assert {attrs["causal"] for *_, attrs in found} == {False, True}


def test_a_convolution_has_many_channels_beside_many_filters(seed):
    found = calls("conv2d", "channel_tiles", seed=seed)
    assert any(min(w[0] // attrs["groups"], w[1]) >= 16 and w[2] > 1 for _, w, attrs in found)


def test_windows_are_wide_far_apart_and_oblong(seed):
    found = calls("conv2d", "wide_windows", seed=seed)
    assert any(min(attrs["stride"]) > 3 for *_, attrs in found)
    assert any(min(attrs["dilation"]) > 3 for *_, attrs in found)
    assert any(min(w[2:]) == 1 and max(w[2:]) > 3 for _, w, _ in found)
    assert any(x[2:] == w[2:] for x, w, _ in found)


def test_each_special_exponent_comes_as_one_element(seed):
    exponents = [trial.case.inputs["y"] for trial in planned("pow", "special_scalars", seed=seed)]
    assert {y.shape for y in exponents} == {(), (1,)}
    assert {y.data[0] for y in exponents} >= {0.5, -0.5, 1, -1, 2, -2, 3, 0}


@pytest.mark.parametrize("kernel", ["slice", "strided_slice", "strided_slice_grad"])
def test_a_slice_decreases_and_counts_back_on_long_axes(kernel, seed):
    found = calls(kernel, "long_rest", seed=seed)
    assert {attrs["decrease_axis"][0] for x, *_, attrs in found if max(x) > 256} == {0, 1}
    found = calls(kernel, "far_from_the_end", seed=seed)
    assert min(attrs["starts"][0] for *_, attrs in found) < -(2**16)
    if kernel != "slice":
        assert len({attrs["strides"][0].bit_length() for *_, attrs in found}) >= 7


def test_nonzero_has_empty_blocks_before_a_hit(seed):
    cases = [trial.case for trial in planned("nonzero", "few_hits", seed=seed)]
    assert max(np.flatnonzero(values_of(case.inputs["x"]))[0] for case in cases) > 2048


def test_pad_has_values_to_round_and_wide_margins_beside_narrow_ones(seed):
    found = calls("pad", "rounded_value", BFLOAT16, seed=seed)
    assert any(abs(BFLOAT16.cast(attrs["value"])) > abs(attrs["value"]) for _, attrs in found)
    found = calls("pad", "wide_margin", seed=seed)
    assert any(max(attrs["before"]) > 32 and max(attrs["after"]) for _, attrs in found)
