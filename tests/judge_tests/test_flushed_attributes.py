"""A declaration of flushing covers a number that is converted to the dtype, as in `full`."""

import pytest
from judged_calls import call, judged


@pytest.mark.parametrize(
    ("dtype", "value", "result", "declared", "is_right"),
    [
        ("float32", 1e-40, 0.0, ["float32"], True),
        ("float32", -1e-40, -0.0, ["float32"], True),
        ("float32", 1e-40, 1e-40, ["float32"], True),
        ("complex64", 1 + 1e-40j, 1, ["complex64"], True),
        ("float32", 1e-40, 0.0, [], False),
        ("float32", 1e-40, 0.0, ["float64"], False),
        ("float32", 2e-38, 0.0, ["float32"], False),
        ("complex64", 1 + 1e-40j, 0, ["complex64"], False),
    ],
)
def test_only_a_declared_subnormal_may_become_zero(dtype, value, result, declared, is_right):
    case = call("full", shape=[1], value=value)
    case.attrs["dtype"] = dtype
    assert (not judged(case, [result], flushes_subnormals=declared).symptoms) == is_right


@pytest.mark.parametrize("target", ["bfloat16", "float32", "complex64"])
def test_a_cast_may_flush_what_becomes_subnormal(target):
    case = call("astype", [-1e-39, 2**-125], dtype="float64")
    case.attrs["dtype"] = target
    assert not judged(case, [-0.0, 2**-125], flushes_subnormals=[target]).symptoms
    assert judged(case, [-0.0, 0.0], flushes_subnormals=[target]).symptoms
    assert judged(case, [-0.0, 2**-125], flushes_subnormals=["float64"]).symptoms
