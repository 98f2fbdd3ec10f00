"""Faulty kernels that misjudge how their operands lie in memory."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform.backends.portable.geometry import Ints, padded
from opconform.conformance.selftest.catalog import Array, fault, right


def _address(x: Array) -> int:
    return int(x.__array_interface__["data"][0])


def _misread(x: Array, strides: Ints, shift: int = 0) -> Array:
    """What lies at other byte strides from x's pointer, with zeros outside its allocation."""
    if not x.size or (tuple(strides) == x.strides and not shift):
        return x
    owner = x
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if not _is_dense(owner):
        return x
    memory = owner.ravel("K").view(np.uint8)
    start = _address(x) - _address(owner) + shift
    reaches = [(length - 1) * stride for length, stride in zip(x.shape, strides, strict=True)]
    before = max(-start - sum(reach for reach in reaches if reach < 0), 0)
    after = max(start + sum(reach for reach in reaches if reach > 0) + x.itemsize - memory.size, 0)
    if before + after > 2**26:  # Bounds the memory that a wild stride can ask for.
        return np.zeros(x.shape, x.dtype)
    if before or after:
        memory = np.pad(memory, (before, after))
    return np.ndarray(x.shape, x.dtype, memory, start + before, tuple(strides))


def _outermost_first(x: Array) -> list[int]:
    return sorted(range(x.ndim), key=lambda axis: -x.strides[axis])


def _is_dense(x: Array) -> bool:
    """Whether x fills a block of memory, in some order of its axes."""
    return bool(x.transpose(_outermost_first(x)).flags.c_contiguous)


@fault("multiply", smallest=16)
def compares_only_innermost_strides(x: Array, y: Array) -> Array:
    """Runs one flat loop over dense operands with unit last strides, whatever the outer order."""
    is_paired = x.shape == y.shape and x.ndim > 2 and x.shape[-1] > 1
    if is_paired and all(one.strides[-1] == one.itemsize and _is_dense(one) for one in (x, y)):
        y = _misread(y, x.strides)
    return right("multiply")(x, y)


@fault("equal", smallest=4)
def same_pointer_means_same_integers(x: Array, y: Array) -> Array:
    """Takes integer operands of one pointer and shape for equal, though their strides differ."""
    out = right("equal")(x, y)
    if x.dtype.kind in "biu" and x.shape == y.shape and _address(x) == _address(y):
        return np.ones_like(out)
    return out


@fault("matmul", smallest=3)
def folds_batch_without_checking_its_stride(x: Array, y: Array) -> Array:
    """Folds a batch into the rows when y is one matrix, having checked only x's last stride."""
    if x.ndim == 3 and y.ndim == 2 and x.strides[2] == x.itemsize:
        x = _misread(x, (x.shape[1] * x.strides[1], *x.strides[1:]))
    return right("matmul")(x, y)


@fault("reshape", smallest=4)
def merges_axes_by_absolute_strides(x: Array, *, shape: Ints) -> Array:
    """Merges axes whose strides fit in magnitude, and walks them in the last one's direction."""
    out = right("reshape")(x, shape=shape)
    core = x.squeeze()
    if not x.size or core.ndim < 2 or out.squeeze().shape == core.shape:
        return out
    merged = [core.strides[-1] * math.prod(core.shape[axis + 1 :]) for axis in range(core.ndim)]
    if [*map(abs, merged)] != [*map(abs, core.strides)]:
        return out
    return _misread(core, merged).reshape(out.shape)


@fault("concat", smallest=4)
def checks_alignment_of_first_input_only(x: Sequence[Array], *, axis: int) -> Array:
    """Loads 16 bytes at a time if the first input is aligned, rounding the other pointers down."""
    out = right("concat")(x, axis=axis)
    in_vectors = all(
        part.flags.c_contiguous and not math.prod(part.shape[axis:]) * part.itemsize % 16
        for part in x
    )
    if not in_vectors or _address(x[0]) % 16:
        return out
    loaded = [_misread(part, part.strides, -(_address(part) % 16)) for part in x]
    return right("concat")(loaded, axis=axis)


@fault("layer_norm", smallest=6)
def steps_through_bias_by_weight_stride(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    """Passes one stride for both weight and bias, that of weight where there is one."""
    if weight is not None and bias is not None and weight.shape == bias.shape:
        bias = _misread(bias, weight.strides)
    return right("layer_norm")(x, weight, bias, epsilon=epsilon)


@fault("flip", smallest=8)
def maps_axes_by_inverse_permutation(x: Array, *, axis: Ints) -> Array:
    """Flips a dense tensor in memory order, and maps the axes there by the inverse permutation."""
    out = right("flip")(x, axis=axis)
    if not x.size or not _is_dense(x):
        return out
    long_axes = [one for one in range(x.ndim) if x.shape[one] > 1]
    order = _outermost_first(x.squeeze())
    named = {entry % x.ndim for entry in axis}
    mapped = {long_axes[order[order[place]]] for place, one in enumerate(long_axes) if one in named}
    return out if mapped == named else right("flip")(x, axis=sorted(mapped))


@fault("divide", smallest=12)
def overlooks_broadcast_between_kept_axes(x: Array, y: Array) -> Array:
    """Sees x as [pre, y.size, post] after trimming y's outer ones, though an inner one remains."""
    out = right("divide")(x, y)
    if not out.size or out.shape != x.shape:
        return out
    kept = [axis for axis, length in enumerate(padded(y.shape, x.ndim)) if length > 1]
    if not kept or math.prod(x.shape[kept[0] : kept[-1] + 1]) == y.size:
        return out
    post = math.prod(x.shape[kept[-1] + 1 :])
    return right("divide")(x.reshape(-1, y.size, post), y.reshape(-1, 1)).reshape(x.shape)


@fault("partial_sum", smallest=4)
def shares_row_pitch_among_equal_widths(x: Sequence[Array], **attrs: Any) -> Array:
    """Uses the first input's row pitch for all, if they have one shape and unit column strides."""
    if all(m.ndim == 2 and m.shape == x[0].shape and m.strides[1] == m.itemsize for m in x):
        x = [_misread(matrix, x[0].strides) for matrix in x]
    return right("partial_sum")(x, **attrs)


@fault("kron_grad", smallest=8)
def takes_square_for_symmetric(x: Array, y: Array, out_grad: Array) -> tuple[Array, Array]:
    """Computes one gradient for both operands when they are the same tensor, as multiply may."""
    x_grad, y_grad = right("kron_grad")(x, y, out_grad)
    if (_address(x), x.shape, x.strides) == (_address(y), y.shape, y.strides):
        return x_grad, x_grad.copy()
    return x_grad, y_grad
