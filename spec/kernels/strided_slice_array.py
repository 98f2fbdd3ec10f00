"""Strided slices of a list of tensors (Paddle's TensorArray), and their gradients."""

from typing import Unpack

from opconform.spec.dtypes import ALL
from opconform.spec.formulas.formula import Formula
from opconform.spec.kernels import slice_selection
from opconform.spec.kernels.slice_selection import (
    DIRECTION,
    AxisRule,
    Slice,
    SliceAttributes,
    header_rule,
    python_rule,
)
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule
from opconform.spec.tensor import Tensor

HAS_DATA = Rule("has_data", "No selected element is empty.")
OUT_GRAD_SHAPES = Rule(
    "out_grad_shape", "out_grad holds one tensor for each selected element, in its shape."
)
RULES = (*slice_selection.RULES, HAS_DATA)


def selected_in(x: list[Tensor], cut: Slice, rule: AxisRule) -> range:
    (selected,) = cut.select((len(x),), rule)
    HAS_DATA.require(all(x[position].size for position in selected))
    return selected


def copy_of(source: Tensor) -> Formula:
    return Formula(source.shape, source.__getitem__, lod=source.lod)


def zeros_like(source: Tensor) -> Formula:
    return Formula(source.shape, lambda _: source.dtype.zero)


def gather(x: list[Tensor], cut: Slice, rule: AxisRule) -> list[Formula]:
    return [copy_of(x[position]) for position in selected_in(x, cut, rule)]


def scatter(x: list[Tensor], out_grad: list[Tensor], cut: Slice, rule: AxisRule) -> list[Formula]:
    selected = selected_in(x, cut, rule)
    OUT_GRAD_SHAPES.require([g.shape for g in out_grad] == [x[i].shape for i in selected])
    return [
        copy_of(out_grad[selected.index(position)]) if position in selected else zeros_like(element)
        for position, element in enumerate(x)
    ]


@kernel(dtypes=ALL, rules=[*RULES, DIRECTION], family="slicing")
def strided_slice_array(x: list[Tensor], **attrs: Unpack[SliceAttributes]) -> list[Formula]:
    """strided_slice of a list, which counts as one axis. The result is always a list.

    Elements may differ in shape, and each keeps its LoD (sequence offsets).

    >>> out = strided_slice_array(
    ...     [tensor(1), tensor([2, 3], lod=((0, 2),))], axes=[0], starts=[1], ends=[-1],
    ...     strides=[-1], infer_flags=[1], decrease_axis=[],
    ... )
    >>> [(element.tolist(), element.lod) for element in out]
    [([2.0, 3.0], ((0, 2),)), (1.0, ())]
    """
    return gather(x, Slice(**attrs), header_rule)


@kernel(name="strided_slice_array.python", dtypes=ALL, rules=RULES, family="slicing")
def strided_slice_array_python(x: list[Tensor], **attrs: Unpack[SliceAttributes]) -> list[Formula]:
    """strided_slice_array with Python's x[start:end:stride], as in Paddle 3.

    >>> out = strided_slice_array_python(
    ...     [tensor(1), tensor([2, 3])], axes=[0], starts=[1], ends=[-3], strides=[-1],
    ...     infer_flags=[1], decrease_axis=[],
    ... )
    >>> [element.tolist() for element in out]
    [[2.0, 3.0], 1.0]
    """
    return gather(x, Slice(**attrs), python_rule)


@kernel(
    dtypes=ALL,
    rules=[*RULES, DIRECTION, OUT_GRAD_SHAPES],
    outputs=["x_grad"],
    gradient=True,
    family="slicing",
)
def strided_slice_array_grad(
    x: list[Tensor], out_grad: list[Tensor], **attrs: Unpack[SliceAttributes]
) -> list[Formula]:
    """The gradient of strided_slice_array: each selected element gets its out_grad, LoD included.

    The others get zeros in their own shape.

    >>> x_grad = strided_slice_array_grad(
    ...     [tensor(1), tensor([2, 3])], [tensor(7)], axes=[0], starts=[0], ends=[1], strides=[1],
    ...     infer_flags=[1], decrease_axis=[],
    ... )
    >>> [element.tolist() for element in x_grad]
    [7.0, [0.0, 0.0]]
    """
    return scatter(x, out_grad, Slice(**attrs), header_rule)


@kernel(
    name="strided_slice_array_grad.python",
    dtypes=ALL,
    rules=[*RULES, OUT_GRAD_SHAPES],
    outputs=["x_grad"],
    gradient=True,
    family="slicing",
)
def strided_slice_array_grad_python(
    x: list[Tensor], out_grad: list[Tensor], **attrs: Unpack[SliceAttributes]
) -> list[Formula]:
    """The gradient of strided_slice_array.python: out_grad where selected, and zeros elsewhere.

    >>> x_grad = strided_slice_array_grad_python(
    ...     [tensor(1), tensor([2, 3])], [tensor(7)], axes=[0], starts=[0], ends=[-3], strides=[-1],
    ...     infer_flags=[1], decrease_axis=[],
    ... )
    >>> [element.tolist() for element in x_grad]
    [7.0, [0.0, 0.0]]
    """
    return scatter(x, out_grad, Slice(**attrs), python_rule)
