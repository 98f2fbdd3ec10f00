"""Tracing, the exact interpreter, and the kernels whose formulas nest."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from opconform import Formula, InvalidInput, Unspecified, kernel_named, tensor
from opconform.spec.formulas.digits import function_value
from opconform.spec.formulas.formula import index_under
from opconform.spec.formulas.nodes import Untraceable

X = tensor([1, 2, 3])
CHANCE = np.random.default_rng(0)


@pytest.mark.parametrize(
    "element",
    [
        lambda i: 1 if i[0] else 0,
        lambda i: 1 if i[0] == 1 else 0,
        lambda i: 1 if i == (1,) else 0,
        lambda i: 1 if i[0] in range(1, 3) else 0,
        lambda i: 1 if i[0] in [1] else 0,
        lambda i: 1 if i[0] in {1} else 0,
        lambda i: {0: 1}.get(i[0], 0),
        lambda i: [1, 2, 3][i[0]],
        lambda i: X.data[i[0]],
        lambda i: 1 if X[i] != 2 else 0,
        lambda i: max(X[i], 0),
        lambda i: X[0] or 1,
        lambda i: math.exp(X[i]),
        lambda i: np.exp(X[i]),
        lambda i: X[i] + X[i] > 1,
    ],
)
def test_branching_on_a_traced_index_or_value_raises(element):
    with pytest.raises((Untraceable, TypeError)):
        Formula((3,), element).tree()


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "rsqrt"])
@pytest.mark.parametrize("x", [1e-30, 0.3, 1.5, 700.0])
def test_functions_have_more_than_fifty_digits(name, x):
    with mpmath.workdps(80):
        wanted = 1 / mpmath.sqrt(x) if name == "rsqrt" else getattr(mpmath, name)(x)
        value = Fraction(function_value(name, x))
        assert abs(mpmath.mpf(value.numerator) / value.denominator / wanted - 1) < 1e-55


def test_softmax_and_layer_norm_are_correctly_rounded():
    x, weight, bias = CHANCE.normal(size=(3, 7)).tolist()
    with mpmath.workdps(80):
        weights = list(map(mpmath.exp, x))
        softmax = [float(one / mpmath.fsum(weights)) for one in weights]
        deviations = [one - mpmath.fsum(x) / 7 for one in x]
        spread = mpmath.sqrt(mpmath.fsum(one**2 for one in deviations) / 7 + 0.1)
        terms = zip(deviations, weight, bias, strict=True)
        normed = [float(d / spread * w + b) for d, w, b in terms]
    x, weight, bias = (tensor(values, "float64") for values in (x, weight, bias))
    assert kernel_named("softmax")(x, axis=0).tolist() == softmax
    assert kernel_named("layer_norm")(x, weight, bias, epsilon=0.1).tolist() == normed


@pytest.mark.parametrize(
    ("x", "y"),
    [((3,), (3,)), ((2, 3), (3,)), ((3,), (2, 3, 4)), ((2, 1, 2, 3), (3, 3, 1)), ((2, 0), (0, 3))],
)
def test_matmul_is_numpys(x, y):
    x, y = (CHANCE.integers(-100, 100, shape, dtype=np.int8) for shape in (x, y))
    tensors = [tensor(one.ravel().tolist(), "int8").reshaped(one.shape) for one in (x, y)]
    out = kernel_named("matmul")(*tensors)
    assert (out.shape, out.data) == ((x @ y).shape, np.ravel(x @ y).tolist())


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_take_is_numpys(axis):
    x, picks = CHANCE.integers(9, size=(2, 3, 4)), [1, -2, 1, 0]
    out = kernel_named("take")(tensor(x.tolist(), "int16"), tensor(picks, "int32"), axis=axis)
    assert out.tolist() == np.take(x, picks, axis).tolist()


@pytest.mark.parametrize(
    ("kernel", "tensors", "attrs", "error"),
    [
        ("softmax", [X], {"axis": 1}, InvalidInput),
        ("softmax", [tensor(1)], {"axis": 0}, Unspecified),
        ("softmax", [tensor([[0, -math.inf]] * 2)], {"axis": 0}, Unspecified),
        ("softmax", [tensor([0, math.inf])], {"axis": 0}, Unspecified),
        ("layer_norm", [X, tensor([1, 2]), None], {"epsilon": 0.1}, InvalidInput),
        ("layer_norm", [X, tensor([1, 2, 3], "float16"), None], {"epsilon": 0.1}, Unspecified),
        ("take", [X, tensor([3], "int64")], {"axis": 0}, InvalidInput),
        ("take", [X, tensor([-4], "int64")], {"axis": 0}, InvalidInput),
        ("take", [X, tensor([0], "int16")], {"axis": 0}, Unspecified),
        ("take", [X, tensor([[0]], "int64")], {"axis": 0}, Unspecified),
        ("take", [tensor([[], []]), tensor([2], "int64")], {"axis": 0}, Unspecified),
    ],
)
def test_typed_parameters_bring_their_rules(kernel, tensors, attrs, error):
    with pytest.raises(error):
        kernel_named(kernel)(*tensors, **attrs)


def test_the_index_of_an_element_under_another_shape():
    assert index_under((1, 0, 2), (2, 1, 3), (1, 2, 3, 1)) == (0, 1, 2, 0)
    assert index_under((1, 0), (2, 3), (3, 2)) == (1, 1)
