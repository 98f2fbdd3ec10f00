"""What the judge demands of functions, casts, wide sums and the places of sorted values."""

import math

import numpy as np
import pytest
from judged_calls import call, judged, passes

from opconform import Case, kernel_named, tensor
from opconform.conformance.cases.packed import pack
from opconform.conformance.judge.judge import Judge
from opconform.conformance.worker.messages import Reply

NAN, INF = math.nan, math.inf


def case_of(name, dtype, /, *inputs, **attrs):
    kernel = kernel_named(name)
    return Case(kernel, kernel.named([tensor(one, dtype) for one in inputs]), attrs)


def is_accepted(case, *outputs):
    dtypes = [output.dtype for output in case.formulas().values()]
    packed = [pack(tensor(values, dtype)) for values, dtype in zip(outputs, dtypes, strict=True)]
    return Judge()(case, case.formulas(), Reply(packed if packed[1:] else packed[0])).is_acquittal


@pytest.mark.parametrize(
    ("name", "dtype", "inputs", "attrs", "right", "wrong"),
    [
        ("exp", "float64", [[800]], {}, [INF], [1e308]),
        ("exp", "bfloat16", [[1e30]], {}, [INF], [NAN]),
        ("expm1", "float32", [[1e-10]], {}, [1e-10], [0]),
        ("log1p", "float32", [[1e-10]], {}, [1e-10], [0]),
        ("sigmoid", "float32", [[-30]], {}, [9.357623e-14], [0]),
        ("softplus", "float32", [[-30]], {}, [9.357623e-14], [0]),
        ("softplus", "float64", [[20.5, 19]], {}, [20.5, 19.000000005602796], [20.5, 19]),
        ("tanh", "float32", [[100]], {}, [1], [NAN]),
        ("round", "float32", [[2.5, -0.25]], {}, [2, -0.0], [2, 0.0]),
        ("add", "bfloat16", [[256], [1]], {}, [256], [258]),
        ("pow", "float32", [[-2, 0], [3, -1]], {}, [-8, INF], [8, INF]),
        ("floor_divide", "float64", [[1], [0.1]], {}, [9], [10]),
        ("remainder", "float32", [[2**40], [7]], {}, [2], [0]),
        ("min", "uint8", [[0, 3]], {"axis": [0], "keepdims": True}, [0], [3]),
        ("sum", "float16", [[2048, 1, 1]], {"axis": [0], "keepdims": True}, [2050], [2048]),
        ("argmax", "float32", [[-0.0, 0.0]], {"axis": 0, "keepdims": True}, [0], [1]),
        ("logsumexp", "float32", [[-INF]], {"axis": 0, "keepdims": True}, [-INF], [NAN]),
        ("sort", "float32", [[-NAN, 1]], {"axis": 0, "descending": False}, [1, NAN], [NAN, 1]),
        ("astype", "float32", [[17, 19]], {"dtype": "float8_e4m3fn"}, [16, 20], [18, 20]),
    ],
)
def test_one_result_passes_and_another_fails(name, dtype, inputs, attrs, right, wrong):
    case = case_of(name, dtype, *inputs, **attrs)
    assert is_accepted(case, right)
    assert not is_accepted(case, wrong)


def test_a_long_integer_may_be_rounded_once_or_by_way_of_float32():
    case = case_of("astype", "int64", [2**62 + 2**54 + 1], dtype="bfloat16")
    accepted = [is_accepted(case, [2.0**62 + step * 2.0**55]) for step in range(3)]
    assert accepted == [True, True, False]


@pytest.mark.parametrize(
    ("places", "is_right"),
    [
        ([3, 0, 2], True),
        ([3, 2, 0], True),
        ([3, 0, 0], False),
        ([3, 0, 1], False),
        ([-1, 0, 2], False),
        ([3, 0, 6], False),
    ],
)
def test_topk_may_pick_any_equal_element_but_none_twice(places, is_right):
    case = case_of("topk", "float32", [7, 1, 7, NAN], k=3, axis=0, largest=True)
    assert is_accepted(case, [NAN, 7, 7], places) == is_right


def test_integer_logits_may_be_scaled_before_they_are_subtracted():
    x, scale = np.float32([250, 251, 249]), np.float32(math.log2(math.e))
    powers = np.exp2(x * scale - x.max() * scale)
    assert not judged(
        case_of("softmax", "float32", x.tolist(), axis=0), powers / powers.sum()
    ).symptoms


def test_a_reproducer_accepts_any_right_places():
    case = case_of("topk", "float32", [[1, 1]], k=2, axis=1, largest=True)
    reply = Reply([pack(tensor([[1, 1]])), pack(tensor([[0, 0]], "int64"))])
    (wrong,) = Judge()(case, case.formulas(), reply).counts.first_wrong

    def holds(places):
        result = np.array([places])
        return eval(
            wrong.allowed.condition("value"),
            {"np": np, "result": result, "value": result[wrong.at]},
        )

    assert holds([0, 1]) and holds([1, 0]) and not holds([0, 0]) and not holds([0, 2])


@pytest.mark.parametrize("exponent", [0.5, [0.5], [0.5, 0.5]])
def test_minus_infinity_to_the_power_of_a_half_is_infinity(exponent):
    case = call("pow", [-np.inf, 4], exponent)
    assert passes(case, [np.inf, 2])
    assert not passes(case, [np.nan, 2])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_silu_vanishes_far_below_zero(dtype):
    x = np.array([-1e9, -1e4, -45, -30, -10, 1], dtype)
    case = call("silu", x, dtype=dtype)
    with np.errstate(over="ignore"):
        for right in x / (1 + np.exp(-x)), x * (1 + np.tanh(x / 2)) / 2:
            assert not judged(case, right).symptoms
    # A clamp here moves sigmoid by less than an ulp of 1, so only the tail's own rule sees it.
    limit = -math.log(np.finfo(dtype).eps) + 3
    assert judged(case, x / (1 + np.exp(np.minimum(-x, limit)))).symptoms
