"""Layer and root-mean-square normalisation, and their gradients."""

from functools import partial

import numpy as np

from opconform.conformance.selftest.ports.shared import (
    Array,
    Port,
    Ports,
    lane_sum,
    ported,
    row_sum,
    serial_sum,
    split_sum,
    welford,
)


def _is_normal(x: Array) -> Array:
    return np.isfinite(x) & (abs(x) >= np.finfo(x.dtype).tiny)


def _inverse_rms(rows: Array, epsilon: float) -> Array:
    return 1 / np.sqrt(row_sum(np.square(rows)) / rows.shape[-1] + epsilon)


def _layer_norm(
    standardise: Port, x: Array, weight: Array | None, bias: Array | None, *, epsilon: float
) -> Array:
    out = standardise(x, epsilon) if x.size else x
    if weight is not None:
        out = out * weight
    return out if bias is None else out + bias


def _welford(rows: Array, epsilon: float) -> Array:
    """Both moments in one pass."""
    mean, squares = welford(rows)
    return (rows - mean) * (1 / np.sqrt(squares / rows.shape[-1] + epsilon))


def _two_serial_passes(rows: Array, epsilon: float) -> Array:
    """A plain loop for each moment."""
    length = rows.shape[-1]
    centred = rows - serial_sum(rows) / length
    return centred / np.sqrt(serial_sum(centred * centred) / length + epsilon)


def _scale_and_shift(rows: Array, epsilon: float) -> Array:
    """x rstd - mean rstd, which is one multiply-add for each element."""
    mean = row_sum(rows) / rows.shape[-1]
    rstd = _inverse_rms(rows - mean, epsilon)
    return rows * rstd - mean * rstd


def _rms_norm(formula: Port, x: Array, weight: Array, *, epsilon: float) -> Array:
    return formula(x, weight, epsilon) if x.size else x


def _rms_by_rsqrt(rows: Array, weight: Array, epsilon: float) -> Array:
    """A warp's sum times 1 / n, and an rsqrt instruction, which rounds once."""
    square = lane_sum(rows * rows) * (1 / rows.shape[-1]) + epsilon
    return rows * (square.astype(np.float64) ** -0.5).astype(rows.dtype) * weight


def _rms_serial(rows: Array, weight: Array, epsilon: float) -> Array:
    """A plain loop and 1 / sqrt, as in llama2.c."""
    return weight * (1 / np.sqrt(serial_sum(rows * rows) / rows.shape[-1] + epsilon) * rows)


def _rms_weight_first(rows: Array, weight: Array, epsilon: float) -> Array:
    """The weight is applied while the sum is under way, where that product stays in range."""
    weighted, rstd = rows * weight, _inverse_rms(rows, epsilon)
    return np.where(_is_normal(weighted), weighted * rstd, rows * rstd * weight)


def _norm_grad(
    formula: Port, x: Array, weight: Array, out_grad: Array, *, epsilon: float, centres: bool
) -> tuple[Array, ...]:
    """rms_norm is layer_norm with a mean of 0 and no bias."""
    grads = x, np.zeros_like(weight), np.zeros_like(weight)
    if x.size:
        rows, row_grads = x.reshape(-1, weight.size), out_grad.reshape(-1, weight.size)
        mean = row_sum(rows) / weight.size if centres else 0
        grads = formula(rows, weight, row_grads, mean, _inverse_rms(rows - mean, epsilon), centres)
    x_grad, weight_grad, bias_grad = grads
    return (x_grad.reshape(x.shape), weight_grad.ravel(), bias_grad.ravel())[: 3 if centres else 2]


def _triton_tutorial(
    x: Array, weight: Array, out_grad: Array, mean: Array, rstd: Array, centres: bool
) -> tuple[Array, Array, Array]:
    """Two row means correct the gradient, and the rows take turns among buffers of partial sums."""
    unit, weighted = (x - mean) * rstd, weight * out_grad
    slope = lane_sum(unit * weighted) / weight.size
    offset = lane_sum(weighted) / weight.size if centres else 0
    x_grad = (weighted - (unit * slope + offset)) * rstd
    return x_grad, lane_sum((out_grad * unit).T), lane_sum(out_grad.T)


def _torch_cpu(
    x: Array, weight: Array, out_grad: Array, mean: Array, rstd: Array, centres: bool
) -> tuple[Array, Array, Array]:
    """rstd g + b x + c from sums over the raw x, and a block of rows for each thread."""
    weighted = out_grad * weight
    total = row_sum(weighted) if centres else 0
    moment = total * mean - row_sum(weighted * x)
    b = moment * rstd * rstd * rstd / weight.size
    c = -b * mean - total * rstd / weight.size
    x_grad = rstd * weighted + b * x + c
    in_range = _is_normal(moment) & _is_normal(b) & np.isfinite(x_grad)
    if not in_range.all():  # The cube of rstd leaves the range long before the gradient does.
        safe = _triton_tutorial(x, weight, out_grad, mean, rstd, centres)[0]
        x_grad = np.where(in_range, x_grad, safe)
    return x_grad, split_sum((out_grad * (x * rstd - mean * rstd)).T), split_sum(out_grad.T)


_GRADIENTS = {"triton_tutorial": _triton_tutorial, "torch_cpu": _torch_cpu}

BY_KERNEL: Ports = {
    "layer_norm": ported(
        _layer_norm,
        welford=_welford,
        two_serial_passes=_two_serial_passes,
        scale_and_shift=_scale_and_shift,
    ),
    "rms_norm": ported(
        _rms_norm, warp=_rms_by_rsqrt, serial=_rms_serial, weight_first=_rms_weight_first
    ),
    "layer_norm_grad": ported(partial(_norm_grad, centres=True), **_GRADIENTS),
    "rms_norm_grad": ported(partial(_norm_grad, centres=False), **_GRADIENTS),
}
