"""Strided slices of a tensor, and their gradients."""

from typing import Unpack

from opconform.spec.dtypes import ALL
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, where
from opconform.spec.indexing import Index
from opconform.spec.kernels.slice_selection import (
    DIRECTION,
    RANK,
    RULES,
    AxisRule,
    Slice,
    SliceAttributes,
    header_rule,
    python_rule,
    selected,
)
from opconform.spec.registry import kernel
from opconform.spec.rules import OUT_GRAD_SHAPE
from opconform.spec.tensor import Tensor


def gather(x: Tensor, cut: Slice, rule: AxisRule) -> Formula:
    sliced = selected(x, cut.select(x.shape, rule))
    return sliced.squeezed(cut.decrease_axis).reshaped(cut.decreased(sliced.shape))


def scatter(x: Tensor, out_grad: Tensor, cut: Slice, rule: AxisRule) -> Formula:
    taken = cut.select(x.shape, rule)
    sliced_shape = tuple(map(len, taken))
    OUT_GRAD_SHAPE.require(out_grad.shape in (cut.decreased(sliced_shape), sliced_shape))
    sliced = out_grad.reshaped(sliced_shape)

    def element(index: Index) -> Element:
        source, is_taken = [], True
        for along, i in zip(taken, index, strict=True):
            steps, between = divmod(i - along.start, along.step)
            is_taken &= (between == 0) & (steps >= 0) & (steps < len(along))
            source.append(steps)
        return where(is_taken, sliced[tuple(source)], x.dtype.zero)

    return Formula(x.shape, element)


@kernel(dtypes=ALL, rules=[RANK, *RULES, DIRECTION], family="slicing")
def strided_slice(x: Tensor, **attrs: Unpack[SliceAttributes]) -> Formula:
    """Every stride-th element from start up to end, along each of axes, as in Paddle 2.6.

    On an axis of length n, a negative bound becomes max(bound + n, 0), except that end = -1 with a
    negative stride means "through index 0". The indices are then range(start, min(end, n), stride),
    or range(min(start, n - 1), end, stride) for a negative stride.

    The axes in decrease_axis are dropped, and shape [1] is left if all are. On such an axis,
    start = -1, end = 0 and infer_flag = -1 select the last element, whatever the stride. Flags have
    no other effect.

    Unspecified: start > n with a positive stride, end >= n with a negative one, and axes that is
    empty or names an axis twice.

    >>> strided_slice(
    ...     tensor([0, 1, 2, 3, 4], "int32"), axes=[0], starts=[4], ends=[-1], strides=[-2],
    ...     infer_flags=[1], decrease_axis=[],
    ... ).tolist()
    [4, 2, 0]
    """
    return gather(x, Slice(**attrs), header_rule)


@kernel(name="strided_slice.python", dtypes=ALL, rules=[RANK, *RULES], family="slicing")
def strided_slice_python(x: Tensor, **attrs: Unpack[SliceAttributes]) -> Formula:
    """strided_slice with Python's x[start:end:stride] on each axis, as in Paddle 3.

    So end = -1 is the last element, and a slice in the wrong direction or past the end is empty.

    >>> strided_slice_python(
    ...     tensor([0, 1, 2, 3, 4], "int32"), axes=[0], starts=[4], ends=[-1], strides=[-2],
    ...     infer_flags=[1], decrease_axis=[],
    ... ).tolist()
    []
    """
    return gather(x, Slice(**attrs), python_rule)


@kernel(
    dtypes=ALL,
    rules=[RANK, *RULES, DIRECTION, OUT_GRAD_SHAPE],
    outputs=["x_grad"],
    gradient=True,
    family="slicing",
)
def strided_slice_grad(x: Tensor, out_grad: Tensor, **attrs: Unpack[SliceAttributes]) -> Formula:
    """The gradient of strided_slice: out_grad at the selected indices, and zeros elsewhere.

    out_grad may come with the decreased axes dropped or kept.

    >>> strided_slice_grad(
    ...     tensor([0, 0, 0]), tensor([7, 8]), axes=[0], starts=[2], ends=[-1], strides=[-2],
    ...     infer_flags=[1], decrease_axis=[],
    ... ).tolist()
    [8.0, 0.0, 7.0]
    """
    return scatter(x, out_grad, Slice(**attrs), header_rule)


@kernel(
    name="strided_slice_grad.python",
    dtypes=ALL,
    rules=[RANK, *RULES, OUT_GRAD_SHAPE],
    outputs=["x_grad"],
    gradient=True,
    family="slicing",
)
def strided_slice_grad_python(
    x: Tensor, out_grad: Tensor, **attrs: Unpack[SliceAttributes]
) -> Formula:
    """The gradient of strided_slice.python: out_grad at the selected indices, and zeros elsewhere.

    >>> strided_slice_grad_python(
    ...     tensor([0, 0, 0]), tensor([7, 8]), axes=[0], starts=[2], ends=[-4], strides=[-2],
    ...     infer_flags=[1], decrease_axis=[],
    ... ).tolist()
    [8.0, 0.0, 7.0]
    """
    return scatter(x, out_grad, Slice(**attrs), python_rule)
