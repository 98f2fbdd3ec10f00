"""No miss: results just outside what a correct implementation may give are rejected."""

import math

import numpy as np
import pytest

from opconform import Case, kernel_named, tensor
from opconform.backends.host import NUMPY_DTYPES
from opconform.conformance.cases.packed import pack_array
from opconform.conformance.judge import flat
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.sample import sampled_positions
from opconform.conformance.worker.messages import Reply
from opconform.spec.case import expectation_of
from opconform.spec.dtypes import FLOAT32

INF, NAN = math.inf, math.nan
WHOLE = {"dims": [], "keep_dim": False, "reduce_all": True}


def judged(kernel, tensors, result, dtype="float32", judge=None, accumulate=None, **attrs):
    kernel = kernel_named(kernel)
    inputs = {name: tensor(t, dtype) for name, t in zip(kernel.inputs, tensors, strict=True)}
    case = Case(kernel, inputs, attrs, accumulate)
    array = result if isinstance(result, np.ndarray) else np.array(result, NUMPY_DTYPES[dtype])
    return (judge or Judge())(case, expectation_of(case), Reply(pack_array(array)))


def kinds(*arguments, **more):
    return [symptom.kind for symptom in judged(*arguments, **more).symptoms]


def tiles(values, result, dtype, **more):
    return judged(
        "legacy_expand_grad", [[0], values], [result], dtype, expand_times=[len(values)], **more
    )


def test_a_single_multiplication_must_be_correctly_rounded():
    x, y = [1.75], [1 + 2**-10]
    assert kinds("kron", [x, y], [1.751953125], "float16") == []
    assert kinds("kron", [x, y], [1.7509765625], "float16") == ["value"]


def test_exact_inputs_demand_equality():
    factors = [3, 5, 7, 2, 3]
    assert kinds("prod", [factors], 630, **WHOLE) == []
    assert kinds("prod", [factors], np.nextafter(np.float32(630), np.float32(631)), **WHOLE) == [
        "value"
    ]


def test_a_dropped_tile_shows_in_a_long_16_bit_sum():
    assert not tiles([1] * 200, 200, "bfloat16").symptoms
    assert tiles([1] * 200, 199, "bfloat16").symptoms


def test_the_accumulate_mark_holds_a_sum_to_float32():
    values = [256] + [1] * 8
    assert not tiles(values, 256, "bfloat16").symptoms
    assert tiles(values, 256, "bfloat16", accumulate=FLOAT32).symptoms
    assert not tiles(values, 264, "bfloat16", accumulate=FLOAT32).symptoms


def test_a_bound_that_says_nothing_is_inconclusive_and_compares_nothing():
    judgement = tiles([1.0078125] * 400, 403.125, "bfloat16")
    assert (judgement.counts.judged, judgement.counts.inconclusive, judgement.compared) == (
        0,
        1,
        False,
    )


@pytest.mark.parametrize(
    ("kernel", "tensors", "attrs", "counts"),
    [
        ("legacy_expand", [[-0.0]], {"expand_times": [1]}, True),
        ("kron", [[-1], [0]], {}, True),
        ("divide", [[0], [-3]], {}, True),
        ("divide", [[3], [-INF]], {}, True),
        ("divide", [[-1e-30], [1e30]], {}, True),
        ("legacy_expand_grad", [[0], [-0.0]], {"expand_times": [1]}, False),
    ],
)
def test_where_the_sign_of_zero_counts(kernel, tensors, attrs, counts):
    assert kinds(kernel, tensors, [-0.0], **attrs) == []
    assert kinds(kernel, tensors, [0.0], **attrs) == ["value"] * counts


@pytest.mark.parametrize(
    ("factors", "allowed", "rejected"),
    [
        ([2, 3], [6], [NAN, INF, 0]),
        ([0, INF], [NAN], [0, INF]),
        ([1e30, 1e30, 1e-30], [1e30, INF], [NAN, -INF, 0]),
        ([1e30, 1e30, 0], [0, NAN], [INF, -0.0]),
        ([1e-30, 1e-30, INF], [INF, NAN], [0, -INF]),
        ([1e-20, 1e-20], [1e-40], [0]),
    ],
)
def test_overflow_and_underflow_are_allowed_only_where_some_order_gives_them(
    factors, allowed, rejected
):
    assert [kinds("prod", [factors], value, **WHOLE) for value in allowed] == [[]] * len(allowed)
    assert all(kinds("prod", [factors], value, **WHOLE) == ["value"] for value in rejected)


def test_flushing_is_allowed_only_when_declared_and_only_of_subnormals():
    flushing = Judge(flushes_subnormals=["float32"])
    for x, y in [(1e-20, 1e-20), (1e-40, 1e30)]:
        assert kinds("kron", [[x], [y]], [0]) == ["value"]
        assert kinds("kron", [[x], [y]], [0], judge=flushing) == []
    assert kinds("kron", [[1e-19], [1e-18]], [0], judge=flushing) == ["value"]


def test_integers_wrap_exactly():
    x, y = [2**62 + 1], [3]
    assert kinds("kron", [x, y], [3 * (2**62 + 1) - 2**64], "int64") == []
    assert kinds("kron", [x, y], [3 * 2**62 - 2**64], "int64") == ["value"]


def test_many_wrong_elements_of_a_long_integer_product():
    x = [[2**62 + 1] * 300] * 5
    attrs = {"dims": [1], "keep_dim": False, "reduce_all": False}
    assert kinds("prod", [x], [0] * 5, "int64", **attrs) == ["value"]


def test_one_wrong_element_shows_among_many_that_round_differently():
    x = np.random.default_rng(0).uniform(0.5, 2, (200, 6))
    attrs = {"dims": [1], "keep_dim": False, "reduce_all": False}
    out = x[:, ::-1].copy().prod(1)
    assert kinds("prod", [x.tolist()], out, "float64", **attrs) == []
    out[77] *= 1 + 1e-14
    assert kinds("prod", [x.tolist()], out, "float64", **attrs) == ["value"]


def test_shape_and_dtype_are_not_broadcast_or_cast():
    assert kinds("kron", [[1, 1], [1]], [1]) == ["shape"]
    assert kinds("kron", [[1], [1]], np.ones(1, "float64")) == ["dtype"]


def test_a_complex_formula_with_a_non_finite_operand_needs_a_non_finite_result():
    assert kinds("kron", [[INF], [1j]], [NAN], "complex64") == []
    assert kinds("kron", [[INF], [1j]], [0], "complex64") == ["value"]


def test_samples_are_distinct_and_include_the_edges_of_blocks():
    positions = sampled_positions((3, 21871), 256, 0)
    assert len(set(positions)) == 256
    assert {0, 65612, 65535, 65536, 1023, 1024, 21870, 21871} <= set(positions)


def test_a_wrong_element_of_a_long_product_is_described_without_writing_it_out(monkeypatch):
    monkeypatch.setattr(flat, "bound_of", None)
    case = Case(kernel_named("prod"), {"x": tensor([-1] * 2**14)}, WHOLE)
    (symptom,) = Judge()(case, case.formulas(), Reply(pack_array(np.float32(-1)))).symptoms
    assert symptom.message == "out is -1.0; expected exactly 1.0"
