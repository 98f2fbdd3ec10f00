"""The ten kernels that prod_grad is built from, against NumPy and the decisions they record."""

import math
from itertools import combinations, product

import numpy as np
import pytest

from opconform.spec.errors import UsageError
from opconform.spec.registry import kernel_named
from opconform.spec.rules import InvalidInput, Unspecified
from opconform.spec.tensor import Tensor, tensor

NAN, INF = math.nan, math.inf
SHAPES = [shape for rank in range(4) for shape in product(range(4), repeat=rank)]


def numbers(shape, dtype="int64", choices=range(-3, 4)):
    return np.random.default_rng(shape).choice(choices, shape).astype(dtype)


def from_numpy(array):
    if isinstance(array, list):
        return list(map(from_numpy, array))
    return tensor(array.ravel().tolist(), array.dtype.name).reshaped(array.shape)


def reference(name, *arrays, **attrs):
    return kernel_named(name)(*map(from_numpy, arrays), **attrs)


def outcome(name, *inputs, **attrs):
    kernel = kernel_named(name)
    try:
        return kernel(*inputs, **attrs)
    except InvalidInput as error:
        assert error.rule in kernel.rules
        return error.rule.name
    except Unspecified:
        return "unspecified"


def ones(*shape):
    return from_numpy(np.ones(shape, "float32"))


def test_cumprod():
    for shape, exclusive, reverse in product(SHAPES, [False, True], [False, True]):
        x = numbers(shape)
        for dim in range(-x.ndim, x.ndim):
            ordered = np.flip(x, dim) if reverse else x
            running = np.cumprod(np.insert(ordered, 0, 1, dim), dim)
            running = np.delete(running, -1 if exclusive else 0, dim)
            expected = from_numpy(np.flip(running, dim) if reverse else running)
            attrs = {"dim": dim, "exclusive": exclusive, "reverse": reverse}
            assert reference("cumprod", x, **attrs) == expected


def test_flip():
    for x, count in product(map(numbers, SHAPES), range(4)):
        for axes in combinations(range(-1, x.ndim - 1), count):
            assert reference("flip", x, axis=list(axes)) == from_numpy(np.flip(x, axes))


def test_concat():
    for x in map(numbers, SHAPES):
        for axis in range(-x.ndim, x.ndim):
            parts = [x, x.take([], axis), np.repeat(x, 2, axis) + 10]
            assert reference("concat", parts, axis=axis) == from_numpy(np.concatenate(parts, axis))


def test_slice():
    x = np.arange(12).reshape(3, 4)
    for start, end in product([*range(-6, 7), -(2**63), 2**63 - 1], repeat=2):
        attrs = {"axes": [1, 0], "starts": [start, 1], "ends": [end, 2], "infer_flags": [1, -1]}
        assert reference("slice", x, **attrs, decrease_axis=[]) == from_numpy(x[1:2, start:end])
        assert reference("slice", x, **attrs, decrease_axis=[0]) == from_numpy(x[1, start:end])


def test_reshape():
    for x, shape in product(map(numbers, SHAPES), product([-1, 1, 2, 3], repeat=2)):
        try:
            expected = from_numpy(x.reshape(shape))
        except ValueError:
            expected = "one_inferred" if shape == (-1, -1) else "same_size"
        assert outcome("reshape", from_numpy(x), shape=list(shape)) == expected


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "complex64"])
def test_nonzero(dtype):
    for shape in SHAPES[1:]:
        x = numbers(shape, dtype, choices=[0, 1])
        assert reference("nonzero", x) == from_numpy(np.argwhere(x))


@pytest.mark.parametrize(
    ("name", "operation"), [("equal", np.equal), ("multiply", np.multiply), ("divide", np.divide)]
)
def test_broadcasting(name, operation):
    arrays = [numbers(s, "float32", [-0.0, 0, 1, 3, -7, INF, NAN]) for s in SHAPES if 3 not in s]
    for x, y in product(arrays, repeat=2):
        try:
            with np.errstate(all="ignore"):
                expected = from_numpy(operation(x, y))
        except ValueError:
            expected = "broadcast"
        assert outcome(name, from_numpy(x), from_numpy(y)) == expected


def scan(dim, exclusive=False):
    return {"dim": dim, "exclusive": exclusive, "reverse": False}


def cut(start, end, flags=(1,), decrease=(), axes=(0,)):
    bounds = {"axes": list(axes), "starts": [start] * len(axes), "ends": [end] * len(axes)}
    return bounds | {"infer_flags": list(flags), "decrease_axis": list(decrease)}


def fill(value, dtype, shape=()):
    return {"shape": list(shape), "value": value, "dtype": dtype}


def int8(values):
    return tensor(values, "int8")


def complex64(values):
    return tensor(values, "complex64")


ROW = tensor([1, 2, 3])
DECISIONS = [
    ("cumprod", [tensor(3)], scan(-1), tensor(3)),
    ("cumprod", [tensor(3)], scan(0, exclusive=True), tensor(1)),
    ("cumprod", [tensor(3)], scan(1), "dim_range"),
    ("cumprod", [int8([16, 16, 3])], scan(0), int8([16, 0, 0])),
    ("flip", [ROW], {"axis": [0, -1]}, "axis_distinct"),
    ("flip", [tensor(3)], {"axis": [0]}, "axis_range"),
    ("concat", [[]], {"axis": 0}, "some_input"),
    ("concat", [[tensor(1)]], {"axis": 0}, "axis_range"),
    ("concat", [[ones(0), ones(2, 2)]], {"axis": 0}, "same_rank"),
    ("concat", [[ones(0, 3), ones(2, 2)]], {"axis": 0}, "same_lengths"),
    ("concat", [[ROW, int8([1])]], {"axis": 0}, "unspecified"),
    ("slice", [ROW], cut(-1, 0, [-1], [0]), tensor(3)),
    ("slice", [ROW], cut(-1, 0, [1], [0]), "decrease_length"),
    ("slice", [ROW], cut(-1, 0, [-1]), ones(0)),
    ("slice", [ROW], cut(0, 2, []), tensor([1, 2])),
    ("slice", [ROW], cut(0, 2, [1, 1]), "unspecified"),
    ("slice", [ROW], cut(0, 2, [1, 1], [0]), "decrease_length"),
    ("slice", [ROW], cut(0, 2, [1, 1], axes=[0, 0]), "unspecified"),
    ("slice", [ROW], cut(0, 2, [], axes=[]), "unspecified"),
    ("slice", [ROW], cut(0, 2, axes=[-1]), "axis_range"),
    ("slice", [ROW], cut(0, 2) | {"ends": []}, "attribute_lengths"),
    ("slice", [ROW], cut(0, 1, decrease=[-1]), "decrease_range"),
    ("slice", [ROW], cut(0, 1, decrease=[0, 0]), "decrease_distinct"),
    ("slice", [ones(0)], cut(-1, 0, [-1], [0]), "last_exists"),
    ("slice", [ones(2, 0)], cut(0, 1, decrease=[0]), ones(0)),
    ("slice", [ones()], cut(0, 1), "rank"),
    ("reshape", [ones(2, 3, 4)], {"shape": [-1, 0, 2]}, ones(4, 3, 2)),
    ("reshape", [ones(1)], {"shape": []}, ones()),
    ("reshape", [ones(2, 0)], {"shape": [5, 0]}, ones(5, 0)),
    ("reshape", [ones(2, 0)], {"shape": [0, 0]}, "unspecified"),
    ("reshape", [ones(2, 0)], {"shape": [2, 1, 0]}, "unspecified"),
    ("reshape", [ones(2, 0)], {"shape": [-1, 0]}, "unspecified"),
    ("reshape", [ones(2, 0)], {"shape": [0, -2]}, "length_sign"),
    ("reshape", [ROW], {"shape": [3, 0]}, "copied_axis"),
    ("full", [], fill(1, "float32", [2, 0]), ones(2, 0)),
    ("full", [], fill(2**63 - 1, "int64"), tensor(2**63 - 1, "int64")),
    ("full", [], fill(3.0, "int8"), int8(3)),
    ("full", [], fill(True, "bool"), tensor(True, "bool")),
    ("full", [], fill(-0.0, "bfloat16"), tensor(-0.0, "bfloat16")),
    ("full", [], fill(NAN, "float16"), tensor(NAN, "float16")),
    ("full", [], fill(65519, "float16"), tensor(65504, "float16")),
    ("full", [], fill(complex(0.1, -INF), "complex64"), complex64(complex(0.1, -INF))),
    ("full", [], fill(65520, "float16"), "unspecified"),
    ("full", [], fill(10**400, "float64"), "unspecified"),
    ("full", [], fill(1e39j, "complex64"), "unspecified"),
    ("full", [], fill(1 + 0j, "float32"), "unspecified"),
    ("full", [], fill(1.5, "int32"), "unspecified"),
    ("full", [], fill(NAN, "int32"), "unspecified"),
    ("full", [], fill(-1, "uint8"), "unspecified"),
    ("full", [], fill(2, "bool"), "unspecified"),
    ("full", [], fill(2, "bool", [-1]), "length_sign"),
    ("equal", [tensor(1e-16), tensor(0)], {}, tensor(False, "bool")),
    ("equal", [complex64([1, 1 + 1j]), complex64(1)], {}, tensor([True, False], "bool")),
    ("nonzero", [tensor([-0.0, NAN, 1e-45])], {}, tensor([[1], [2]], "int64")),
    ("nonzero", [complex64([0, 1j])], {}, tensor([[1]], "int64")),
    ("nonzero", [tensor(1)], {}, "rank"),
    ("multiply", [int8(100), int8(3)], {}, int8(44)),
    ("multiply", [tensor(True, "bool")] * 2, {}, "unspecified"),
    ("divide", [int8([7, -7]), int8([[2], [-2]])], {}, int8([[3, -3], [-3, 3]])),
    ("divide", [int8([-128, 1]), int8([1, -1])], {}, int8([-128, -1])),
    ("divide", [int8([]), int8(0)], {}, int8([])),
    ("divide", [int8(-128), int8([1, -1])], {}, "unspecified"),
    ("divide", [int8(1), int8(0)], {}, "unspecified"),
    ("divide", [int8([1, 1]), int8([0, 0, 0])], {}, "broadcast"),
    ("divide", [tensor([3e38, 3e38]), tensor(3e38)], {}, ones(2)),
    ("divide", [complex64(2e-30), complex64(1e-30)], {}, complex64(2)),
    ("divide", [complex64(1), complex64(INF)], {}, "unspecified"),
]


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"),
    DECISIONS,
    ids=lambda v: v if isinstance(v, str) else "",
)
def test_decision(name, inputs, attrs, expected):
    assert outcome(name, *inputs, **attrs) == expected


def test_a_complex_number_divided_by_zero_is_not_finite():
    quotients = outcome("divide", complex64([0, 1, 1j]), complex64(0))
    assert isinstance(quotients, Tensor) and not np.isfinite(quotients.data).any()


def test_full_suggests_a_dtype():
    with pytest.raises(UsageError, match="Did you mean 'float32'"):
        outcome("full", **fill(1, "flaot32"))
