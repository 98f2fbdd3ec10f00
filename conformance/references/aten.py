"""What each of torch's own operators means. torch's decompositions reduce the others to these.

Each takes the operator's arguments, with arrays for tensors. Its result is then given the shape and
the dtype that torch gave, so `keepdim` needs no attention here.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from opconform.conformance.references import moves, reductions, windows
from opconform.conformance.references.array import Array, Operand, as_array, mapped
from opconform.conformance.references.pointwise import (
    POINTWISE,
    as_filling,
    chosen,
    clamp,
    one_of,
    power,
    rsqrt_of_size,
    scaled,
    truncated_quotient,
)
from opconform.conformance.references.products import matmul
from opconform.conformance.references.program import Translation
from opconform.conformance.references.reductions import AxisList, reduced, scanned
from opconform.conformance.references.torch_promotion import promoted, promoting, rounding_first
from opconform.conformance.references.windows import Windows
from opconform.spec.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, DType
from opconform.spec.formulas.functions import Function, exp, log1p, softplus, sqrt
from opconform.spec.formulas.nodes import Absolute, Element, Negative, Product, Sum, Untraceable
from opconform.spec.formulas.reductions import Greatest, Least, Mean, Total
from opconform.spec.formulas.slopes import SOFTPLUS_IS_X
from opconform.spec.formulas.uncertain import wins
from opconform.spec.indexing import Index, Ints, Shape, entries_at

PerAxis: TypeAlias = Ints | int  # one number stands for all axes
Reduction: TypeAlias = Callable[[Array, AxisList], Array]


def _add(x: Operand, y: Operand, alpha: float = 1) -> Array:
    return POINTWISE["add"](x, scaled(y, alpha))


def _sub(x: Operand, y: Operand, alpha: float = 1) -> Array:
    return POINTWISE["sub"](x, scaled(y, alpha))


def _floor_divide(x: Operand, y: Operand) -> Array:
    """Beside 16-bit data, torch on the CPU keeps a divisor that is a number in float32."""
    rounded = POINTWISE["floor_divide"](x, y)
    if isinstance(y, Array) or not isinstance(x, Array) or x.dtype not in (FLOAT16, BFLOAT16):
        return rounded
    if x.dtype.cast(y) == y:
        return rounded
    return one_of(rounded, POINTWISE["floor_divide"](x.cast(FLOAT32), y))


def _div(x: Operand, y: Operand, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        return POINTWISE["div"](x, y)
    return rounding_first(truncated_quotient if rounding_mode == "trunc" else _floor_divide, x, y)


def _pow(x: Operand, y: Operand) -> Array:
    """For -0.5 torch calls rsqrt, but in 16 bits it may call pow, and the two differ at -0."""
    if isinstance(x, Array) and x.dtype.is_inexact and not x.dtype.holds(FLOAT32):
        return mapped(partial(power, inverse_root=partial(rsqrt_of_size, wins)), x, y)
    return POINTWISE["pow"](x, y)


def _softplus(x: Array, beta: float = 1, threshold: float = SOFTPLUS_IS_X) -> Array:
    """The usual one is a function of its own, which keeps its relative accuracy far below 0."""
    if (beta, threshold) == (1, SOFTPLUS_IS_X):
        return mapped(softplus, x)
    smooth = mapped(lambda x: log1p(exp(x)), steep := scaled(x, beta))
    return chosen(POINTWISE["gt"](steep, threshold), x, POINTWISE["div"](smooth, beta))


def _log_sigmoid(x: Array) -> list[Array]:
    """With the buffer that its gradient reads."""
    decay = mapped(lambda x: exp(Negative(Absolute(x))), x)
    return [mapped(partial(Function, "log_sigmoid"), x), decay]


def _added_product(bias: Array, a: Array, b: Array, beta: float = 1, alpha: float = 1) -> Operand:
    product = scaled(matmul(a, b), alpha)
    return mapped(Sum, scaled(bias, beta), product) if beta else product


def _over(reduction: Reduction, x: Array, dim: AxisList = None, *_: bool) -> Array:
    """An empty list of axes means all."""
    return reduction(x, None if dim == [] else dim)


def _of_some(reduction: Reduction, x: Array, dim: AxisList = None, *_: bool) -> Array:
    """Torch refuses an extreme of nothing, but not always on the meta device."""
    if 0 in entries_at(x.shape, reductions.resolved(x, None if dim == [] else dim)):
        raise IndexError("an axis of length 0 has no greatest or least element")
    return _over(reduction, x, dim)


def _in_dtype(
    reduction: Reduction, dtype: DType, x: Array, dim: AxisList = None, *_: bool
) -> Array:
    return _over(reduction, x.narrowed_for(dtype), dim)


def _extreme(
    kind: type[Greatest | Least], x: Array, other: Array | int | None = None, *_: bool
) -> Array | list[Array]:
    """Of all elements, of two arrays, or along an axis and with its places."""
    if isinstance(other, Array):
        return POINTWISE["maximum" if kind is Greatest else "minimum"](*promoted(x, other))
    values = _of_some(partial(reduced, kind), x, other)
    place_of = reductions.place_of_greatest if kind is Greatest else reductions.place_of_least
    return values if other is None else [values, place_of(x, other)]


def _var_mean(x: Array, dim: AxisList = None, correction: float | None = None) -> list[Array]:
    dim, correction = None if dim == [] else dim, 1 if correction is None else correction
    return [reductions.variance(x, dim, correction), reduced(Mean, x, dim)]


def _norm(x: Array, ord: float = 2, dim: AxisList = None, *_: bool) -> Array:
    return _over(partial(reductions.norm, ord=ord), x, dim)


def _sort(x: Array, dim: int = -1, descending: bool = False, stable: bool = False) -> list[Array]:
    return reductions.in_order(x, dim, descending, is_stable=stable)


def _topk(
    x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Array]:
    if not sorted:
        raise Untraceable("sorted=False leaves the order open")
    return reductions.in_order(x, dim, largest, k)


def _pad(x: Array, pad: Ints, value: float = 0) -> Array:
    margins = [pad[start : start + 2] for start in range(0, len(pad), 2)]
    return moves.padded(x, [(0, 0)] * (x.rank - len(margins)) + margins[::-1], value)


def _index_select(x: Array, dim: int, index: Array) -> Array:
    return moves.picked(x, [*[None] * (dim % x.rank), index], from_end=False) if x.rank else x


def _index_put(
    x: Array, places: Sequence[Array | None], values: Array, accumulate: bool = False
) -> Array:
    """Under one mask, values that do not vary along it need no count."""
    *others, (axis, mask) = [(axis, one) for axis, one in enumerate(places) if one]
    after = x.rank - axis - mask.rank
    is_mask = mask.dtype is BOOL and not others and not accumulate
    if is_mask and math.prod(values.shape[: max(values.rank - after, 0)]) == 1:
        filling = values.fitted(values.shape[max(values.rank - after, 0) :])
        return chosen(mask.fitted(mask.shape + (1,) * after), filling, x)
    return moves.put(x, places, values, accumulate)


def _scatter(x: Array, dim: int, index: Array, values: Operand, reduce: str | None = None) -> Array:
    if reduce not in (None, "add", "sum"):
        raise Untraceable(f"reduce={reduce!r} is not traced")
    return moves.scattered(x, dim, index, values, adds=bool(reduce))


def _windows(image: Shape, counts: Shape, size: Ints, *steps: PerAxis) -> Windows:
    """A missing stride is the size."""
    listed = ([one] if isinstance(one, int) else [*(one or size)] for one in (size, *steps))
    size, *others = (tuple(one * (len(image) // len(one))) for one in listed)
    return Windows(image, counts, size, *others)


def _convolution(
    out: Shape, x: Array, weight: Array, bias: Array | None, stride: Ints, padding: Ints,
    dilation: Ints, is_transposed: bool, output_padding: Ints, groups: int,
) -> Array:  # fmt: skip
    image, counts = (out, x.shape) if is_transposed else (x.shape, out)
    slide = windows.transposed_convolution if is_transposed else windows.convolution
    grid = _windows(image[2:], counts[2:], weight.shape[2:], stride, padding, dilation)
    result = slide(x, weight, grid, groups)
    if bias is None:
        return result
    return mapped(Sum, result, bias.fitted((bias.size, *[1] * (x.rank - 2))))


def _convolution_backward(
    grad: Array, x: Array, weight: Array, bias_sizes: Ints | None, stride: Ints, padding: Ints,
    dilation: Ints, is_transposed: bool, output_padding: Ints, groups: int, wanted: Sequence[bool],
) -> list[Array]:  # fmt: skip
    image, counts = (grad, x) if is_transposed else (x, grad)
    grid = _windows(image.shape[2:], counts.shape[2:], weight.shape[2:], stride, padding, dilation)
    slide_back = windows.convolution if is_transposed else windows.transposed_convolution
    return [
        slide_back(grad, weight, grid, groups),
        windows.weight_gradient(image, counts, grid, groups),
        reduced(Total, grad, [0, *range(2, grad.rank)]),
    ]


def _max_pool(
    rank: int, out: Shape, x: Array, size: Ints, stride: Ints = (), padding: PerAxis = 0,
    dilation: PerAxis = 1, ceil_mode: bool = False,
) -> list[Array]:  # fmt: skip
    steps = stride, padding or [0], dilation
    return windows.max_pool(x, _windows(x.shape[-rank:], out[-rank:], size, *steps))


def _max_pool_backward(
    rank: int, grad: Array, x: Array, size: Ints, stride: Ints, padding: Ints, dilation: Ints,
    ceil_mode: bool, positions: Array,
) -> Array:  # fmt: skip
    grid = _windows(x.shape[-rank:], grad.shape[-rank:], size, stride, padding, dilation)
    return windows.max_pool_gradient(grad, positions, grid)


def _divisor(grid: Windows, with_padding: bool, fixed: int | None) -> Callable[[Index], Element]:
    counted = partial(windows.taps_within, grid, with_padding=with_padding)
    return (lambda _: fixed) if fixed else counted


def _average_pool(
    rank: int, out: Shape, x: Array, size: Ints, stride: Ints = (), padding: PerAxis = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
) -> Array:  # fmt: skip
    grid = _windows(x.shape[-rank:], out[-rank:], size, stride, padding, 1)
    return windows.average_pool(x, grid, _divisor(grid, count_include_pad, divisor_override))


def _average_pool_backward(
    rank: int, grad: Array, x: Array, size: Ints, stride: Ints, padding: Ints,
    ceil_mode: bool, count_include_pad: bool, divisor_override: int | None,
) -> Array:  # fmt: skip
    grid = _windows(x.shape[-rank:], grad.shape[-rank:], size, stride, padding, 1)
    divisor = _divisor(grid, count_include_pad, divisor_override)
    return windows.average_pool_gradient(grad, grid, divisor)


def _arange(shape: Shape, dtype: DType, *ends: float) -> Array:
    steps = ends[::2] if len(ends) > 1 else ()
    return moves.counting(shape[0], *(steps if dtype.is_inexact else map(int, steps)))


def _named(translation: Translation, names: str) -> dict[str, Translation]:
    return dict.fromkeys(names.split(), translation)


def _filled(dtype: DType, *arguments: *tuple[*tuple[object, ...], Operand]) -> Operand:
    return as_filling(arguments[-1], dtype)


_OPERATORS: dict[str, Translation] = {
    **POINTWISE,
    "add": _add,
    "sub": _sub,
    "rsub": lambda x, y, alpha=1: _sub(y, x, alpha),
    "div": _div,
    "pow": _pow,
    "softplus": _softplus,
    "log_sigmoid_forward": _log_sigmoid,
    "sgn": POINTWISE["sign"],
    **_named(POINTWISE["bitwise_left_shift"], "__lshift__ __ilshift__"),
    **_named(POINTWISE["bitwise_right_shift"], "__rshift__ __irshift__"),
    "relu": lambda x: clamp(x, 0),
    "floor_divide": partial(rounding_first, _floor_divide),
    **{
        name: partial(rounding_first, POINTWISE[name])
        for name in ("eq", "ne", "lt", "le", "gt", "ge", "remainder")
    },
    **{name: partial(promoting, POINTWISE[name]) for name in ("maximum", "minimum")},
    **_named(partial(promoting, clamp), "clamp clamp_min"),
    "clamp_max": lambda x, high: promoting(clamp, x, None, high),
    "where": lambda mask, x, y: promoting(partial(chosen, mask), x, y),
    "masked_fill": lambda x, mask, value: chosen(mask, as_filling(value, x.dtype), x),
    **_named(lambda x: x, "clone lift_fresh_copy"),
    **_named(lambda *_: 0, "zeros zeros_like new_zeros zero"),
    **_named(lambda *_: 1, "ones ones_like new_ones"),
    **_named(matmul, "mm bmm mv dot _int_mm"),
    **_named(_added_product, "addmm baddbmm addmv"),
    "amax": partial(_of_some, partial(reduced, Greatest)),
    "amin": partial(_of_some, partial(reduced, Least)),
    "any": lambda x, dim=None, *_: reductions.any_of(x, dim),
    "all": lambda x, dim=None, *_: reductions.all_of(x, dim),
    "argmax": partial(_of_some, reductions.place_of_greatest),
    "argmin": partial(_of_some, reductions.place_of_least),
    "logsumexp": partial(_over, reductions.logsumexp),
    **_named(partial(_over, reductions.softmax), "_softmax _safe_softmax"),
    "_log_softmax": partial(_over, reductions.log_softmax),
    "max": partial(_extreme, Greatest),
    "min": partial(_extreme, Least),
    "var_mean": _var_mean,
    "var": lambda *given, **named: _var_mean(*given, **named)[0],
    "std": lambda *given, **named: mapped(sqrt, _var_mean(*given, **named)[0]),
    "linalg_vector_norm": _norm,
    "sort": _sort,
    "topk": _topk,
    "cat": moves.joined,
    "flip": moves.flipped,
    "roll": moves.rolled,
    "constant_pad_nd": _pad,
    "tril": lambda x, diagonal=0: moves.triangle(x, diagonal, operator.le),
    "triu": lambda x, diagonal=0: moves.triangle(x, diagonal, operator.ge),
    "gather": lambda x, dim, index, sparse_grad=False: moves.gathered(
        x, dim, index, from_end=False
    ),
    "index_select": _index_select,
    "embedding": lambda table, index, *_: _index_select(table, 0, index),
    **_named(moves.picked, "index _unsafe_index"),
    **_named(_index_put, "index_put _unsafe_index_put"),
    **_named(_scatter, "scatter scatter_reduce"),
    "scatter_add": partial(_scatter, reduce="add"),
    "convolution_backward": _convolution_backward,
    **{f"max_pool{n}d_with_indices_backward": partial(_max_pool_backward, n) for n in (2, 3)},
    **{f"avg_pool{n}d_backward": partial(_average_pool_backward, n) for n in (2, 3)},
}

# These are given the shape of their result first.
_WITH_SHAPE: dict[str, Translation] = {
    "convolution": _convolution,
    **{f"max_pool{n}d_with_indices": partial(_max_pool, n) for n in (2, 3)},
    **{f"avg_pool{n}d": partial(_average_pool, n) for n in (2, 3)},
}

# And these its dtype.
_WITH_DTYPE: dict[str, Translation] = {
    "sum": partial(_in_dtype, partial(reduced, Total)),
    "mean": partial(_in_dtype, partial(reduced, Mean)),
    "prod": partial(_in_dtype, partial(reduced, Product)),
    "cumsum": partial(_in_dtype, partial(scanned, Total)),
    "cumprod": partial(_in_dtype, partial(scanned, Product)),
    "_to_copy": lambda dtype, x: x.cast(dtype),
    "copy": lambda dtype, _, source, *more: as_array(source).cast(dtype),
    **_named(_filled, "full full_like new_full fill scalar_tensor"),
    **_named(
        lambda dtype, *_: math.nan if dtype.is_inexact else 0,
        "empty empty_like empty_strided empty_permuted new_empty new_empty_strided",
    ),
}


def knows(name: str) -> bool:
    return name in _OPERATORS or name in _WITH_SHAPE or name in _WITH_DTYPE or name == "arange"


def translation(name: str, shape: Shape, dtype: DType) -> Translation:
    """For an operator whose first result has this shape and dtype."""
    if name == "arange":
        return partial(_arange, shape, dtype)
    if name in _WITH_SHAPE:
        return partial(_WITH_SHAPE[name], shape)
    return _OPERATORS.get(name) or partial(_WITH_DTYPE[name], dtype)
