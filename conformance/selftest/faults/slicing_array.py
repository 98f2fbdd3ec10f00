"""Faulty ports of strided_slice_array and its gradient, in both dialects."""

from typing import Any

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right


def _selected(x: list[Array], attrs: dict[str, Any], kernel: str) -> list[int]:
    """Return the positions in x that the slice selects, in its order."""
    positions = [np.array([position], np.int64) for position in range(len(x))]
    return [int(position[0]) for position in right(kernel)(positions, **attrs)]


@fault("strided_slice_array", smallest=2)
def filters_list_in_order(x: list[Array], **attrs: Any) -> list[Array]:
    """Keeps the selected elements in their original order for a negative stride too."""
    out = list(right("strided_slice_array")(x, **attrs))
    return out[::-1] if attrs["strides"][0] < 0 else out


@fault("strided_slice_array", smallest=4)
def copies_elements_in_memory_order(x: list[Array], **attrs: Any) -> list[Array]:
    """Copies each element's storage into a row-major tensor, which scrambles a transposed one."""
    as_stored = [element.ravel(order="K").reshape(element.shape) for element in x]
    return list(right("strided_slice_array")(as_stored, **attrs))


@fault("strided_slice_array", smallest=0)
def rejects_unselected_empty_element(x: list[Array], **attrs: Any) -> list[Array]:
    """Demands data in every element of the list, not only in the selected ones."""
    if any(element.size == 0 for element in x):
        raise ValueError("an element has no data")
    return list(right("strided_slice_array")(x, **attrs))


@fault("strided_slice_array", smallest=0, invalid=True)
def selects_element_without_data(x: list[Array], **attrs: Any) -> list[Array]:
    """Copies a selected element of size 0 instead of refusing it."""
    return [x[position].copy() for position in _selected(x, attrs, "strided_slice_array")]


@fault("strided_slice_array.python", smallest=1)
def reads_end_minus_one_as_header_does(x: list[Array], **attrs: Any) -> list[Array]:
    """Takes end -1 with a negative stride as "through index 0", not as the last element."""
    if attrs["ends"] == [-1] and any(stride < 0 for stride in attrs["strides"]):
        attrs = {**attrs, "ends": [-len(x) - 1]}
    return list(right("strided_slice_array.python")(x, **attrs))


@fault("strided_slice_array_grad", smallest=2)
def shapes_zeros_like_first_gradient(
    x: list[Array], out_grad: list[Array], **attrs: Any
) -> list[Array]:
    """Gives the unselected elements zeros in the shape of out_grad[0], not in their own."""
    x_grad = list(right("strided_slice_array_grad")(x, out_grad, **attrs))
    if not out_grad:
        return x_grad
    selected = set(_selected(x, attrs, "strided_slice_array"))
    return [
        gradient if position in selected else np.zeros_like(out_grad[0])
        for position, gradient in enumerate(x_grad)
    ]


@fault("strided_slice_array_grad", smallest=2, invalid=True)
def ignores_surplus_gradients(x: list[Array], out_grad: list[Array], **attrs: Any) -> list[Array]:
    """Zips the selection with out_grad, so it never notices that there are too many tensors."""
    needed = len(_selected(x, attrs, "strided_slice_array"))
    return list(right("strided_slice_array_grad")(x, out_grad[:needed], **attrs))


@fault("strided_slice_array_grad.python", smallest=34)
def marks_selection_in_32_bits(x: list[Array], out_grad: list[Array], **attrs: Any) -> list[Array]:
    """Records what it wrote in a 32-bit mask, so the zero fill erases positions from 32 on."""
    x_grad = list(right("strided_slice_array_grad.python")(x, out_grad, **attrs))
    return x_grad[:32] + [np.zeros_like(gradient) for gradient in x_grad[32:]]


@fault("strided_slice_array_grad.python", smallest=1)
def fills_with_default_dtype(x: list[Array], out_grad: list[Array], **attrs: Any) -> list[Array]:
    """Creates the zeros of unselected elements as float32, the library's default dtype."""
    x_grad = right("strided_slice_array_grad.python")(x, out_grad, **attrs)
    selected = set(_selected(x, attrs, "strided_slice_array.python"))
    return [
        gradient if position in selected else np.zeros(gradient.shape, np.float32)
        for position, gradient in enumerate(x_grad)
    ]
