"""Each gradient against its forward kernel, on small integers so that all is exact."""

import math
import random
from itertools import combinations

import pytest

from opconform.spec.dtypes import COMPLEX128, FLOAT64, INT64
from opconform.spec.kernels.prod import prod, prod_grad, prod_grad_compatible, prod_grad_legacy
from opconform.spec.registry import kernel_named
from opconform.spec.rules import InvalidInput, Unspecified
from opconform.spec.tensor import Tensor, tensor

NAN, INF = math.nan, math.inf
each_dtype = pytest.mark.parametrize("dtype", [INT64, FLOAT64, COMPLEX128], ids=str)


def filled(rng, shape, dtype):
    def value():
        return rng.randint(-3, 3) + (1j * rng.randint(-3, 3) if dtype is COMPLEX128 else 0)

    return Tensor(dtype, tuple(shape), [dtype.cast(value()) for _ in range(math.prod(shape))])


def filled_like(rng, like, dtype):
    if isinstance(like, list):
        return [filled(rng, member.shape, dtype) for member in like]
    return filled(rng, like.shape, dtype)


def some_shape(rng, lowest_rank=0):
    return [rng.choice([0, 1, 2, 2, 3, 3]) for _ in range(rng.randint(lowest_rank, 3))]


def inner(first, second):
    if isinstance(first, list):
        return sum(inner(a, b) for a, b in zip(first, second, strict=True))
    assert first.shape == second.shape
    return sum(a * b.conjugate() for a, b in zip(first.data, second.data, strict=True))


def slice_attributes(rng, rank):
    axes = rng.sample(range(rank), rng.randint(1, rank))
    return {
        "axes": axes,
        "starts": [rng.randint(-3, 3) for _ in axes],
        "ends": [rng.randint(-4, 4) for _ in axes],
        "strides": [rng.choice([-2, -1, 1, 2]) for _ in axes],
        "infer_flags": [rng.choice([1, -1]) for _ in axes],
        "decrease_axis": axes[: rng.random() < 0.3],
    }


def arguments(family, rng, dtype):
    x = filled(rng, some_shape(rng, 1), dtype)
    if family == "legacy_expand":
        return x, {"expand_times": [rng.randint(0, 3) for _ in x.shape]}
    if family == "strided_slice":
        return x, slice_attributes(rng, x.rank)
    if family == "strided_slice_array":
        return [filled(rng, some_shape(rng), dtype) for _ in range(3)], slice_attributes(rng, 1)
    matrices = [filled(rng, [2, rng.randint(2, 4)], dtype) for _ in range(rng.randint(1, 3))]
    return matrices, {"start_index": rng.randint(0, 2), "length": rng.randint(-1, 2)}


@each_dtype
@pytest.mark.parametrize(
    "name",
    [
        "legacy_expand",
        "partial_sum",
        "strided_slice",
        "strided_slice.python",
        "strided_slice_array",
        "strided_slice_array.python",
    ],
)
def test_a_linear_gradient_is_the_adjoint(name, dtype):
    rng, forward = random.Random(name), kernel_named(name)
    gradient = kernel_named(name.replace(forward.base_name, f"{forward.base_name}_grad"))
    informative = 0
    for _ in range(300):
        x, attrs = arguments(forward.base_name, rng, dtype)
        try:
            out = forward(x, **attrs)
        except (InvalidInput, Unspecified):
            continue
        out_grad = filled_like(rng, out, dtype)
        assert inner(out, out_grad) == inner(x, gradient(x, out_grad, **attrs))
        informative += inner(out, out_grad) != 0
    assert informative >= 10


@each_dtype
def test_kron_grad_is_the_adjoint_in_each_operand(dtype):
    rng, kron, kron_grad = random.Random(0), kernel_named("kron"), kernel_named("kron_grad")
    for _ in range(150):
        x, y = filled(rng, some_shape(rng), dtype), filled(rng, some_shape(rng), dtype)
        out = kron(x, y)
        out_grad = filled_like(rng, out, dtype)
        x_grad, y_grad = kron_grad(x, y, out_grad)
        assert inner(out, out_grad) == inner(x, x_grad) == inner(y, y_grad)


@each_dtype
@pytest.mark.parametrize("shape", [(), (4,), (2, 3), (2, 0), (2, 1, 2), (2, 2, 2)], ids=str)
def test_prod_grad_is_the_change_from_adding_one(shape, dtype):
    """A product is linear in each element, so a finite difference is exact."""
    rng = random.Random(0)
    for count in range(len(shape) + 1):
        for dims in combinations(range(-len(shape), 0), count):
            attrs = {"dims": list(dims), "keep_dim": rng.random() < 0.5, "reduce_all": False}
            x = filled(rng, shape, dtype)
            out = prod(x, **attrs)
            out_grad, unread = filled_like(rng, out, dtype), filled_like(rng, out, dtype)
            x_grad = prod_grad(x, unread, out_grad, **attrs)
            assert x_grad.shape == shape
            for position, gradient in enumerate(x_grad.data):
                moved = Tensor(dtype, shape, [v + (p == position) for p, v in enumerate(x.data)])
                assert gradient == inner(out_grad, prod(moved, **attrs)) - inner(out_grad, out)


def compatible(x, out, out_grad, dims):
    attrs = {"dims": dims, "keep_dim": False, "reduce_all": False}
    return prod_grad_compatible(tensor(x), tensor(out), tensor(out_grad), **attrs)


# Each `out` is wrong on purpose: it shows in just those branches that read it.
@pytest.mark.parametrize(
    ("x", "out", "out_grad", "dims", "expected"),
    [
        pytest.param(0, 64, 5, [], 5, id="rank 0"),
        pytest.param([2, 4], 64, 1, [], [32, 16], id="all axes, no zero"),
        pytest.param([[2, 4]], 64, 1, [0, 1], [[32, 16]], id="all axes by name"),
        pytest.param([[2, 4], [1, 8]], [64, 8], [1, 2], [1], [[32, 16], [16, 2]], id="one axis"),
        pytest.param([2, 0, 3], 64, 5, [0], [0, 30, 0], id="one zero"),
        pytest.param([INF, 0, 3], 64, 1, [0], [0, INF, NAN], id="one zero beside infinity"),
        pytest.param([0, -0.0, NAN, INF], 64, -1, [], [0, 0, 0, 0], id="two zeros"),
        pytest.param([[0, 4], [3, 5]], [64, 64], [1, 1], [1], [[4, 0], [5, 3]], id="every row"),
        pytest.param([[0, 0, INF]], [64], [1], [1], [[NAN, NAN, 0]], id="two zeros in a row"),
        pytest.param([[[0, 4]]], [64], [1], [1, 2], [[[INF, 16]]], id="several axes"),
    ],
)
def test_each_branch_of_the_compatible_dialect(x, out, out_grad, dims, expected):
    assert compatible(x, out, out_grad, dims) == tensor(expected)


def test_running_products_overflow_where_the_exact_gradient_does_not():
    x, attrs = [2.0**100, 2.0**100, 2.0**-100, 0], {"keep_dim": False, "reduce_all": True}
    assert compatible(x, 0, 1, []).data[-1] == INF
    assert prod_grad(tensor(x), tensor(0), tensor(1), dims=[], **attrs).data[-1] == 2.0**100


def test_only_the_bare_gradient_conjugates():
    inputs = [tensor(values, "complex64") for values in ([1j, 2], 2j, 1)]
    attrs = {"dims": [], "keep_dim": False, "reduce_all": True}
    assert prod_grad(*inputs, **attrs).data == [2, -1j]
    assert prod_grad_legacy(*inputs, **attrs).data == [2, 1j]
    assert prod_grad_compatible(*inputs, **attrs).data == [2, 1j]
