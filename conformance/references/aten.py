"""What each of torch's own operators means. torch's decompositions reduce the others to these.

Each takes the operator's arguments, with arrays for tensors. Its result is then given the shape and
the dtype that torch gave, so `keepdim` and `dtype` need no attention here.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from opconform.conformance.references import moves, reductions, windows
from opconform.conformance.references.array import Array, Operand, as_array, mapped, truncated
from opconform.conformance.references.pointwise import POINTWISE, as_stored, chosen, clamp, scaled
from opconform.conformance.references.products import matmul
from opconform.conformance.references.reductions import AxisList, reduced, scanned
from opconform.conformance.references.windows import Windows
from opconform.spec.dtypes import BOOL, DType
from opconform.spec.formulas.functions import sqrt
from opconform.spec.formulas.nodes import Product, Sum, Untraceable
from opconform.spec.formulas.reductions import Greatest, Least, Mean, Total
from opconform.spec.indexing import Index, Shape

Ints = Sequence[int]


def _add(x: Operand, y: Operand, alpha: float = 1) -> Array:
    return POINTWISE["add"](x, scaled(y, alpha))


def _sub(x: Operand, y: Operand, alpha: float = 1) -> Array:
    return POINTWISE["sub"](x, scaled(y, alpha))


def _div(x: Operand, y: Operand, rounding_mode: str | None = None) -> Array:
    quotient = POINTWISE["floor_divide" if rounding_mode == "floor" else "div"](x, y)
    return mapped(truncated, quotient) if rounding_mode == "trunc" else quotient


def _added_product(bias: Array, a: Array, b: Array, beta: float = 1, alpha: float = 1) -> Operand:
    product = scaled(matmul(a, b), alpha)
    return mapped(Sum, scaled(bias, beta), product) if beta else product


def _over(reduction: Callable[..., Any], x: Array, dim: AxisList = None, *_: bool) -> Any:
    """An empty list of axes means all."""
    return reduction(x, None if dim == [] else dim)


def _extreme(kind: type[Greatest | Least], x: Array, *more: Any) -> Array | list[Array]:
    if not more or isinstance(more[0], Array):
        return mapped(kind, x, *more) if more else reduced(kind, x)
    place_of = reductions.place_of_greatest if kind is Greatest else reductions.place_of_least
    return [reduced(kind, x, more[0]), place_of(x, more[0])]


def _var_mean(x: Array, dim: AxisList = None, correction: float | None = None) -> list[Array]:
    dim, correction = None if dim == [] else dim, 1 if correction is None else correction
    return [reductions.variance(x, dim, correction), reduced(Mean, x, dim)]


def _norm(x: Array, ord: float = 2, dim: AxisList = None, *_: bool) -> Array:
    return _over(partial(reductions.norm, ord=ord), x, dim)


def _sort(x: Array, dim: int = -1, descending: bool = False, stable: bool = False) -> list[Array]:
    return reductions.in_order(x, dim, descending)


def _topk(x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if not sorted:
        raise Untraceable("sorted=False leaves the order open")
    return reductions.in_order(x, dim, largest, k)


def _pad(x: Array, pad: Ints, value: float = 0) -> Array:
    margins = [pad[start : start + 2] for start in range(0, len(pad), 2)]
    return moves.padded(x, [(0, 0)] * (x.rank - len(margins)) + margins[::-1], value)


def _index_put(x: Array, places: list[Any], values: Array, accumulate: bool = False) -> Array:
    mask = places[0]
    if len(places) == 1 and mask.dtype is BOOL and values.size == 1 and not accumulate:
        return chosen(mask.fitted(mask.shape + (1,) * (x.rank - mask.rank)), values.fitted(()), x)
    return moves.put(x, places, values, accumulate)


def _scatter(x: Array, dim: int, index: Array, values: Operand, reduce: str | None = None) -> Array:
    if reduce not in (None, "add"):
        raise Untraceable(f"reduce={reduce!r} is not traced")
    return moves.scattered(x, dim, index, values, adds=reduce == "add")


def _windows(image: Shape, counts: Shape, size: Ints, *steps: Ints | int) -> Windows:
    """One number stands for all axes, and a missing stride is the size."""
    listed = ([one] if isinstance(one, int) else [*(one or size)] for one in (size, *steps))
    size, *others = (tuple(one * (len(image) // len(one))) for one in listed)
    return Windows(image, counts, size, *others)


def _convolution(out: Shape, x: Array, weight: Array, bias: Array | None, *options: Any) -> Array:
    *steps, is_transposed, _, groups = options
    image, counts = (out, x.shape) if is_transposed else (x.shape, out)
    slide = windows.transposed_convolution if is_transposed else windows.convolution
    result = slide(x, weight, _windows(image[2:], counts[2:], weight.shape[2:], *steps), groups)
    if bias is None:
        return result
    return mapped(Sum, result, bias.fitted((bias.size, *[1] * (x.rank - 2))))


def _convolution_backward(grad: Array, x: Array, weight: Array, _: Any, *options: Any) -> Any:
    *steps, is_transposed, _, groups, _ = options
    image, counts = (grad, x) if is_transposed else (x, grad)
    grid = _windows(image.shape[2:], counts.shape[2:], weight.shape[2:], *steps)
    slide_back = windows.convolution if is_transposed else windows.transposed_convolution
    return [
        slide_back(grad, weight, grid, groups),
        windows.weight_gradient(image, counts, grid, groups),
        reduced(Total, grad, [0, *range(2, grad.rank)]),
    ]


def _max_pool(
    rank: int, out: Shape, x: Array, size: Ints, stride: Ints = (), padding: Any = 0,
    dilation: Any = 1, ceil_mode: bool = False,
) -> list[Array]:  # fmt: skip
    steps = stride, padding or [0], dilation
    return windows.max_pool(x, _windows(x.shape[-rank:], out[-rank:], size, *steps))


def _max_pool_backward(rank: int, grad: Array, x: Array, *options: Any) -> Array:
    *steps, _, positions = options
    grid = _windows(x.shape[-rank:], grad.shape[-rank:], *steps)
    return windows.max_pool_gradient(grad, positions, grid)


def _averaging(
    image: Shape, counts: Shape, size: Ints, stride: Ints = (), padding: Any = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
) -> tuple[Windows, Callable[[Index], Any]]:  # fmt: skip
    grid = _windows(image, counts, size, stride, padding, 1)
    counted = partial(windows.taps_within, grid, with_padding=count_include_pad)
    return grid, (lambda _: divisor_override) if divisor_override else counted


def _average_pool(rank: int, out: Shape, x: Array, *options: Any) -> Array:
    return windows.average_pool(x, *_averaging(x.shape[-rank:], out[-rank:], *options))


def _average_pool_backward(rank: int, grad: Array, x: Array, *options: Any) -> Array:
    averaging = _averaging(x.shape[-rank:], grad.shape[-rank:], *options)
    return windows.average_pool_gradient(grad, *averaging)


def _arange(out: Shape, *ends: float) -> Array:
    return moves.counting(out[0], *(ends[::2] if len(ends) > 1 else ()))


def _named(translation: Callable[..., Any], names: str) -> dict[str, Callable[..., Any]]:
    return dict.fromkeys(names.split(), translation)


def _filled(dtype: DType, *arguments: Any) -> Any:
    return as_stored(arguments[-1], dtype)


_OPERATORS: dict[str, Callable[..., Any]] = {
    **POINTWISE,
    "add": _add,
    "sub": _sub,
    "rsub": lambda x, y, alpha=1: _sub(y, x, alpha),
    "div": _div,
    "sgn": POINTWISE["sign"],
    "relu": lambda x: clamp(x, 0),
    "clamp_min": clamp,
    "clamp_max": lambda x, high: clamp(x, None, high),
    "masked_fill": lambda x, mask, value: chosen(mask, value, x),
    **_named(lambda x: x, "clone lift_fresh_copy"),
    **_named(lambda *_: 0, "zeros zeros_like new_zeros zero"),
    **_named(lambda *_: 1, "ones ones_like new_ones"),
    **_named(matmul, "mm bmm mv dot"),
    **_named(_added_product, "addmm baddbmm addmv"),
    "sum": partial(_over, partial(reduced, Total)),
    "mean": partial(_over, partial(reduced, Mean)),
    "prod": partial(_over, partial(reduced, Product)),
    "amax": partial(_over, partial(reduced, Greatest)),
    "amin": partial(_over, partial(reduced, Least)),
    "any": partial(_over, reductions.any_of),
    "all": partial(_over, reductions.all_of),
    "argmax": partial(_over, reductions.place_of_greatest),
    "argmin": partial(_over, reductions.place_of_least),
    "logsumexp": partial(_over, reductions.logsumexp),
    **_named(partial(_over, reductions.softmax), "_softmax _safe_softmax"),
    "_log_softmax": partial(_over, reductions.log_softmax),
    "max": partial(_extreme, Greatest),
    "min": partial(_extreme, Least),
    "var_mean": _var_mean,
    "var": lambda *given, **named: _var_mean(*given, **named)[0],
    "std": lambda *given, **named: mapped(sqrt, _var_mean(*given, **named)[0]),
    "linalg_vector_norm": _norm,
    "cumsum": partial(scanned, Total),
    "cumprod": partial(scanned, Product),
    "sort": _sort,
    "topk": _topk,
    "cat": moves.joined,
    "flip": moves.flipped,
    "roll": moves.rolled,
    "constant_pad_nd": _pad,
    "tril": lambda x, diagonal=0: moves.triangle(x, diagonal, operator.le),
    "triu": lambda x, diagonal=0: moves.triangle(x, diagonal, operator.ge),
    "gather": lambda x, dim, index, sparse_grad=False: moves.gathered(x, dim, index),
    "index_select": lambda x, dim, index: moves.picked(x, [*[None] * (dim % x.rank), index]),
    "embedding": lambda table, index, *_: moves.picked(table, [index]),
    **_named(moves.picked, "index _unsafe_index"),
    **_named(_index_put, "index_put _unsafe_index_put"),
    "scatter": _scatter,
    "scatter_add": partial(_scatter, reduce="add"),
    "convolution_backward": _convolution_backward,
    **{f"max_pool{n}d_with_indices_backward": partial(_max_pool_backward, n) for n in (2, 3)},
    **{f"avg_pool{n}d_backward": partial(_average_pool_backward, n) for n in (2, 3)},
}

# These are given the shape of their result first.
_WITH_SHAPE: dict[str, Callable[..., Any]] = {
    "arange": _arange,
    "convolution": _convolution,
    **{f"max_pool{n}d_with_indices": partial(_max_pool, n) for n in (2, 3)},
    **{f"avg_pool{n}d": partial(_average_pool, n) for n in (2, 3)},
}

# And these its dtype.
_WITH_DTYPE: dict[str, Callable[..., Any]] = {
    "_to_copy": lambda dtype, x: x.cast(dtype),
    "copy": lambda dtype, _, source, *more: as_array(source).cast(dtype),
    **_named(_filled, "full full_like new_full fill scalar_tensor"),
    **_named(
        lambda dtype, *_: math.nan if dtype.is_inexact else 0,
        "empty empty_like empty_strided empty_permuted new_empty new_empty_strided",
    ),
}


def knows(name: str) -> bool:
    return name in _OPERATORS or name in _WITH_SHAPE or name in _WITH_DTYPE


def translation(name: str, shape: Shape, dtype: DType) -> Callable[..., Any]:
    """For an operator whose first result has this shape and dtype."""
    if name in _WITH_SHAPE:
        return partial(_WITH_SHAPE[name], shape)
    return _OPERATORS.get(name) or partial(_WITH_DTYPE[name], dtype)
