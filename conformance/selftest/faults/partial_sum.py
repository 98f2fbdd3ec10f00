"""Faulty ports of partial_sum and its gradient."""

from typing import Any

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right


def _windows(x: list[Array], attrs: dict[str, Any]) -> list[Array]:
    """Return the columns of each input that are summed, once the arguments prove valid."""
    start, length = attrs["start_index"], right("partial_sum")(x, **attrs).shape[1]
    return [tensor[:, start : start + length] for tensor in x]


@fault("partial_sum", smallest=6)
def uses_first_width_for_every_input(x: list[Array], **attrs: Any) -> Array:
    """Steps from row to row of every input by the width of the first."""
    out = right("partial_sum")(x, **attrs)
    if out.size == 0:
        return out
    offsets = np.arange(x[0].size).reshape(x[0].shape)
    return right("partial_sum")([tensor.take(offsets, mode="clip") for tensor in x], **attrs)


@fault("partial_sum", smallest=33)
def holds_32_input_pointers(x: list[Array], **attrs: Any) -> Array:
    """Passes the inputs in a fixed table of 32 pointers, and silently drops the rest."""
    out = right("partial_sum")(x, **attrs)
    return right("partial_sum")(x[:32], **attrs) if len(x) > 32 else out


@fault("partial_sum", smallest=65_536)
def maps_rows_to_grid_y(x: list[Array], **attrs: Any) -> Array:
    """Gives each row a block along the grid's second dimension, which stops at 65,535."""
    out = np.array(right("partial_sum")(x, **attrs))
    out[65_535:] = 0
    return out


@fault("partial_sum", smallest=1)
def reads_zero_length_as_to_the_end(x: list[Array], **attrs: Any) -> Array:
    """Treats length 0, like -1, as "to the end of the first input"."""
    return right("partial_sum")(x, **{**attrs, "length": attrs["length"] or -1})


@fault("partial_sum", smallest=3)
def adds_inputs_in_16_bits(x: list[Array], **attrs: Any) -> Array:
    """Launches one addition per input, so a 16-bit sum is rounded after each."""
    windows = _windows(x, attrs)
    total = np.zeros(windows[0].shape, windows[0].dtype)
    for window in windows:
        total += window
    return total


@fault("partial_sum", smallest=2)
def compensation_turns_infinity_to_nan(x: list[Array], **attrs: Any) -> Array:
    """Uses Kahan summation unguarded, so the term after an infinity makes the sum NaN."""
    windows = _windows(x, attrs)
    if windows[0].dtype not in (np.float32, np.float64):
        return right("partial_sum")(x, **attrs)
    total = lost = np.zeros(windows[0].shape, windows[0].dtype)
    for window in windows:
        corrected = window - lost
        updated = total + corrected
        total, lost = updated, (updated - total) - corrected
    return total


@fault("partial_sum", smallest=3, invalid=True)
def checks_window_against_first_input_only(x: list[Array], **attrs: Any) -> Array:
    """Checks the window against the first input alone; masked loads hide a narrower one."""
    if len(x) < 2 or any(tensor.ndim != 2 for tensor in x):
        return right("partial_sum")(x, **attrs)
    width = x[0].shape[1]
    padded = [
        np.hstack([tensor, np.zeros((len(tensor), max(width - tensor.shape[1], 0)), tensor.dtype)])
        for tensor in x
    ]
    return right("partial_sum")(padded, **attrs)


@fault("partial_sum_grad", smallest=2)
def copies_by_multiplying_by_one(x: list[Array], out_grad: Array, **attrs: Any) -> list[Array]:
    """Multiplies out_grad by 1, which gives a complex infinity a NaN in its other part."""
    scaled = np.asarray(out_grad * np.ones_like(out_grad))
    return list(right("partial_sum_grad")(x, scaled, **attrs))


@fault("partial_sum_grad", smallest=4)
def resolves_length_for_each_input(x: list[Array], out_grad: Array, **attrs: Any) -> list[Array]:
    """Takes length -1 to the end of each input, so out_grad does not fit a wider one."""
    x_grad = list(right("partial_sum_grad")(x, out_grad, **attrs))
    if attrs["length"] == -1 and any(tensor.shape != x[0].shape for tensor in x):
        raise ValueError("out_grad does not fill the window")
    return x_grad


@fault("partial_sum_grad", smallest=11)
def stores_whole_vectors_past_window(x: list[Array], out_grad: Array, **attrs: Any) -> list[Array]:
    """Stores windows wider than 4 in vectors of 4, masked by the row's end, not the window's."""
    x_grad = [np.array(gradient) for gradient in right("partial_sum_grad")(x, out_grad, **attrs)]
    length = out_grad.shape[1]
    if length > 4:
        stop = attrs["start_index"] + length
        for gradient in x_grad:
            # The loads are clamped, so the surplus lanes hold the last column.
            gradient[:, stop : stop + -length % 4] = out_grad[:, -1:]
    return x_grad
