"""Which indices a strided slice selects, and its shape inference."""

from collections import Counter
from itertools import product

import pytest

from opconform.spec.kernels.slice_selection import infer_strided_slice_shape
from opconform.spec.kernels.strided_slice import strided_slice, strided_slice_python
from opconform.spec.kernels.strided_slice_array import (
    strided_slice_array,
    strided_slice_array_grad,
)
from opconform.spec.rules import InvalidInput, Unspecified
from opconform.spec.tensor import tensor

SMALL_SLICES = list(product(range(6), range(-8, 9), range(-8, 9), range(-3, 4)))


def cut(start, end, stride=1, flag=1, decrease=(), axis=0):
    bounds = {"axes": [axis], "starts": [start], "ends": [end], "strides": [stride]}
    return bounds | {"infer_flags": [flag], "decrease_axis": list(decrease)}


def outcome(function, *inputs, **attrs):
    try:
        return function(*inputs, **attrs)
    except InvalidInput as error:
        return error.rule.name
    except Unspecified:
        return "unspecified"


def test_all_small_slices_split_as_the_header_does():
    counts = Counter()
    for n, *bounds in SMALL_SLICES:
        sliced = outcome(strided_slice, tensor(list(range(n)), "int32"), **cut(*bounds))
        inferred = outcome(infer_strided_slice_shape, [n], **cut(*bounds))
        assert inferred == (sliced if isinstance(sliced, str) else list(sliced.shape))
        counts[sliced if isinstance(sliced, str) else "defined"] += 1
    assert counts == {
        "nonzero_stride": 1734,
        "direction": 3846,
        "unspecified": 1194,
        "defined": 5364,
    }


def test_the_python_dialect_is_pythons_slicing():
    for n, start, end, stride in SMALL_SLICES:
        values = list(range(n))
        sliced = outcome(strided_slice_python, tensor(values, "int32"), **cut(start, end, stride))
        assert sliced == (tensor(values[start:end:stride], "int32") if stride else "nonzero_stride")


@pytest.mark.parametrize("kernel", [strided_slice, strided_slice_python])
@pytest.mark.parametrize(
    ("values", "attrs", "expected"),
    [
        ([1, 2, 3], cut(-1, 0, -2, flag=-1, decrease=[0]), [3]),
        ([1, 2, 3], cut(1, 2**63 - 1, 2**63 - 1), [2]),
        ([1, 2, 3], cut(2**63 - 1, -(2**63), -(2**63)), [3]),
        ([[], []], cut(0, 1, decrease=[0]), []),
        ([[1, 2]], cut(0, 2, axis=1, decrease=[0]), [1, 2]),
        ([], cut(-1, 0, flag=-1, decrease=[0]), "last_exists"),
        (1, cut(0, 1), "rank"),
        ([1], cut(0, 1, axis=-1), "axis_range"),
        ([1], cut(0, 1) | {"infer_flags": []}, "attribute_lengths"),
        ([1], cut(0, 1, decrease=[-1]), "decrease_range"),
        ([1], cut(0, 1, decrease=[0, 0]), "decrease_distinct"),
        ([1, 2], cut(0, 2, decrease=[0]), "decrease_length"),
        ([1], {name: [] for name in cut(0, 1)}, "unspecified"),
        ([1], {name: value * 2 for name, value in cut(0, 1).items()}, "unspecified"),
        ([1], {name: value * 2 for name, value in cut(0, 1, 0).items()}, "nonzero_stride"),
    ],
)
def test_edges_shared_by_both_dialects(kernel, values, attrs, expected):
    wanted = expected if isinstance(expected, str) else tensor(expected)
    assert outcome(kernel, tensor(values), **attrs) == wanted


@pytest.mark.parametrize(
    ("shape", "attrs", "expected"),
    [
        ([-1, 4], cut(-1, 0, 0, flag=-1, decrease=[0]), [1, 4]),
        ([5, 4], cut(0, 2, 0, flag=-1), [-1, 4]),
        ([-1, 4], cut(0, 2, 0), "nonzero_stride"),
        ([-1, 4], cut(3, 1), [-1, 4]),
        ([5, -1], cut(4, -1, -2), [3, -1]),
        ([5, 4], cut(1, 2, decrease=[0]), [1, 4]),
    ],
)
def test_shape_inference_takes_its_steps_in_order(shape, attrs, expected):
    assert outcome(infer_strided_slice_shape, shape, **attrs) == expected


def test_lod_travels_with_an_element_and_with_its_gradient():
    x = [tensor([1, 2], lod=((0, 2),)), tensor([3], lod=((0, 1),))]
    out_grad = tensor([7, 8], lod=((0, 1, 2),))
    assert strided_slice_array(x, **cut(1, -1, -1)) == x[::-1]
    assert strided_slice_array_grad(x, [out_grad], **cut(0, 1)) == [out_grad, tensor([0])]


def test_only_a_selected_element_needs_data():
    x = [tensor([1]), tensor([])]
    assert outcome(strided_slice_array, x, **cut(0, 1)) == x[:1]
    assert outcome(strided_slice_array, x, **cut(0, 2)) == "has_data"
