"""What NumPy's functions mean. Each takes NumPy's arguments, and is given its dtype afterwards."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from opconform.conformance.references import moves, reductions
from opconform.conformance.references.array import Array, Operand, as_array, is_integer, mapped
from opconform.conformance.references.pointwise import (
    POINTWISE,
    as_filling,
    chosen,
    clamp,
    is_nan,
    power,
    rsqrt_of_size,
    sign,
)
from opconform.conformance.references.products import contracted, matmul
from opconform.conformance.references.reductions import AxisList, reduced, resolved, scanned
from opconform.spec.formulas.functions import exp, log1p, sqrt
from opconform.spec.formulas.nodes import Absolute, Element, Negative, Product, Sum, Untraceable
from opconform.spec.formulas.reductions import Greatest, Least, Mean, Total
from opconform.spec.formulas.uncertain import either
from opconform.spec.indexing import Ints, padded, with_entry

Limit: TypeAlias = Array | float | None

_AS_IN_TORCH = {
    "subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg", "absolute": "abs",
    "fabs": "abs", "rint": "round", "expit": "sigmoid", "equal": "eq",
    "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge",
    "invert": "bitwise_not", "left_shift": "bitwise_left_shift",
    "right_shift": "bitwise_right_shift",
}  # fmt: skip


def _logaddexp(x: Element, y: Element) -> Element:
    distance = Absolute(Sum(x, Negative(y)))
    return reductions.above_peak(Greatest(x, y), log1p(exp(Negative(distance))))


def _sign(x: Element) -> Element:
    return sign(x) if is_integer(x) else either(is_nan(x), math.nan, sign(x))


def _reduction(reduce: Callable[..., Array]) -> Callable[..., Array]:
    def translate(
        x: Array, axis: AxisList = None, *, keepdims: bool = False, **named: float
    ) -> Array:
        if named.keys() - {"ddof", "ord"}:
            raise Untraceable(f"its option {next(iter(named))} is not traced")
        kept, axes = reduce(x, axis, **named), resolved(x, axis)
        return (
            kept
            if keepdims
            else kept.fitted(tuple(n for a, n in enumerate(x.shape) if a not in axes))
        )

    return translate


def _variance(x: Array, axis: AxisList, ddof: float = 0) -> Array:
    return reductions.variance(x, axis, ddof)


def _norm(
    x: Array, ord: float | None = None, axis: AxisList = None, keepdims: bool = False
) -> Array:
    if ord is not None and len(resolved(x, axis)) > 1:
        raise Untraceable("of the norms of matrices, only the default is traced")
    return _reduction(reductions.norm)(x, axis, keepdims=keepdims, ord=2 if ord is None else ord)


def _along(x: Array, axis: int | None) -> tuple[Array, int]:
    """Without an axis, the array is flattened. So is a scalar."""
    return (x.fitted((x.size,)), 0) if axis is None or not x.rank else (x, axis % x.rank)


def _as_matrices(x: Array) -> Array:
    """A vector stands for each row of a square matrix."""
    return x.broadcast_to(x.shape * 2) if x.rank == 1 else x


def _scan(combine: Callable[[Element], Element], x: Array, axis: int | None = None) -> Array:
    return scanned(combine, *_along(x, axis))


def _clip(
    x: Operand, a_min: Limit = None, a_max: Limit = None, min: Limit = None, max: Limit = None
) -> Array:
    return clamp(as_array(x), a_min if min is None else min, a_max if max is None else max)


def _roll(x: Array, shift: int | Ints | Array, axis: AxisList = None) -> Array:
    if isinstance(shift, Array):
        raise Untraceable("its shift is an array. Make it a number or a tuple")
    if axis is None:
        return moves.rolled(x, [sum(np.ravel(shift).tolist())])
    shifts, axes = (one.tolist() for one in np.broadcast_arrays(np.ravel(shift), axis))
    return moves.rolled(x, shifts, axes)


def _take(x: Array, indices: "Operand | list[int]", axis: int | None = None) -> Array:
    if isinstance(indices, list):
        raise Untraceable("its indices are a list. Make them an array")
    x, axis = _along(x, axis)
    return moves.picked(x, [*[None] * axis, as_array(indices)])


def _take_along_axis(x: Array, indices: Array, axis: int = -1) -> Array:
    x, axis = _along(x, axis)
    shape = np.broadcast_shapes(with_entry(x.shape, axis, 1), indices.shape)
    whole = x.broadcast_to(with_entry(shape, axis, x.shape[axis]))
    return moves.gathered(whole, axis, indices.broadcast_to(shape))


def _repeat(x: Array, repeats: int, axis: int | None = None) -> Array:
    if not isinstance(repeats, int):
        raise Untraceable("its count is not one number")
    x, along = _along(x, axis)
    shape = with_entry(x.shape, along, x.shape[along] * repeats)
    return x.viewed(shape, lambda index: with_entry(index, along, index[along] // repeats))


def _tile(x: Array, reps: int | Ints | Array) -> Array:
    if isinstance(reps, Array):
        raise Untraceable("its counts are an array. Make them a tuple")
    counts = tuple(np.ravel(reps).tolist())
    x = x.fitted(padded(x.shape, len(counts)))
    shape = tuple(map(operator.mul, x.shape, padded(counts, x.rank)))
    return x.viewed(shape, lambda index: tuple(map(operator.mod, index, x.shape)))


def _stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    axis %= arrays[0].rank + 1
    return moves.joined([x.fitted((*x.shape[:axis], 1, *x.shape[axis:])) for x in arrays], axis)


def _concatenate(arrays: Sequence[Array], axis: int | None = 0) -> Array:
    if axis is None:
        return moves.joined([x.fitted((x.size,)) for x in arrays])
    if len({with_entry(x.shape, axis % x.rank, 0) for x in arrays}) > 1:
        raise ValueError("the arrays differ in length on an axis that is not joined")
    return moves.joined(arrays, axis)


def _pad(
    x: Array,
    pad_width: int | Ints | Sequence[Ints] | Array,
    mode: str = "constant",
    constant_values: Array | float | list[float] = 0,
) -> Array:
    if mode != "constant":
        raise Untraceable(f"mode={mode!r} is not traced")
    if isinstance(pad_width, Array):
        raise Untraceable("its widths are an array. Make them a tuple")
    if isinstance(constant_values, list) or as_array(constant_values).rank:
        raise Untraceable("its constant is not one number")
    return moves.padded(x, np.broadcast_to(pad_width, (x.rank, 2)).tolist(), constant_values)


def _dot(a: Operand, b: Operand) -> Array:
    if as_array(b).rank > 2:
        raise Untraceable("its second operand has a rank above 2. Use matmul or einsum")
    return matmul(as_array(a), as_array(b))


def _outer(a: Operand, b: Operand) -> Array:
    a, b = as_array(a), as_array(b)
    return mapped(Product, a.fitted((a.size, 1)), b.fitted((1, b.size)))


def _einsum(subscripts: str, *arrays: Array, optimize: object = False) -> Array:
    terms, arrow, kept = subscripts.replace(" ", "").partition("->")
    if not arrow:
        kept = "..." + "".join(sorted(x for x in terms if x.isalpha() and terms.count(x) == 1))

    def labels(term: str, unnamed: int) -> list[str | int]:
        before, dots, after = term.partition("...")
        return [*before, *range(-unnamed * bool(dots), 0), *after]

    listed = terms.split(",")
    counts = [x.rank - len(one.replace("...", "")) for x, one in zip(arrays, listed, strict=True)]
    return contracted(arrays, list(map(labels, listed, counts)), labels(kept, max(counts)))


def _filled(like: Array, fill_value: float, *, shape: int | Ints | None = None) -> Array:
    lengths = like.shape if shape is None else np.broadcast_shapes(shape)
    return as_array(as_filling(fill_value, like.dtype)).broadcast_to(lengths)


UFUNCS: dict[str, Callable[..., Array]] = {
    **POINTWISE,
    **{name: POINTWISE[torchs] for name, torchs in _AS_IN_TORCH.items()},
    "power": partial(mapped, partial(power, inverse_root=partial(rsqrt_of_size, operator.ge))),
    "positive": lambda x: x,
    "sign": partial(mapped, _sign),
    "logaddexp": partial(mapped, _logaddexp),
    "matmul": matmul,
}

FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{
        name: _reduction(partial(reduced, combine))
        for name, combine in [
            ("sum", Total),
            ("mean", Mean),
            ("prod", Product),
            ("max", Greatest),
            ("amax", Greatest),
            ("min", Least),
            ("amin", Least),
        ]
    },
    "any": _reduction(reductions.any_of),
    "all": _reduction(reductions.all_of),
    "argmax": _reduction(reductions.place_of_greatest),
    "argmin": _reduction(reductions.place_of_least),
    "var": _reduction(_variance),
    "std": _reduction(lambda *given, **named: mapped(sqrt, _variance(*given, **named))),
    "norm": _norm,
    "cumsum": partial(_scan, Total),
    "cumprod": partial(_scan, Product),
    "sort": lambda x, axis=-1: reductions.in_order(*_along(x, axis), False)[0],
    "argsort": lambda x, axis=-1: reductions.in_order(*_along(x, axis), False)[1],
    "where": chosen,
    "clip": _clip,
    **dict.fromkeys(["round", "around"], lambda x: POINTWISE["round"](x)),
    "copy": lambda x: x,
    "concatenate": _concatenate,
    "stack": _stack,
    "roll": _roll,
    "pad": _pad,
    "tril": lambda x, k=0: moves.triangle(_as_matrices(x), k, operator.le),
    "triu": lambda x, k=0: moves.triangle(_as_matrices(x), k, operator.ge),
    "take": _take,
    "take_along_axis": _take_along_axis,
    "repeat": _repeat,
    "tile": _tile,
    "dot": _dot,
    "outer": _outer,
    "einsum": _einsum,
    "full_like": _filled,
    "zeros_like": partial(_filled, fill_value=0),
    "ones_like": partial(_filled, fill_value=1),
    "empty_like": lambda x, *, shape=None: _filled(
        x, math.nan if x.dtype.is_inexact else 0, shape=shape
    ),
}
