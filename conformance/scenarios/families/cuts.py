"""Ways to slice one axis. One that is a scenario of its own has its name and its description."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from opconform.conformance.cases import ladder
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import allowed_attribute
from opconform.conformance.scenarios.common import EXTREME_BOUNDS, wide_integer
from opconform.spec.indexing import Shape
from opconform.spec.kernels.slice_selection import Slice, header_rule, python_rule
from opconform.spec.rules import InvalidInput, Unspecified

Attrs: TypeAlias = dict[str, Any]


class Cut(NamedTuple):
    start: int
    end: int
    stride: int
    flag: int = 1


Cutter: TypeAlias = Callable[[Maker, int], Cut]  # given the length of the axis


def is_python(make: Maker) -> bool:
    return make.kernel.name.endswith(".python")


def _has_strides(make: Maker) -> bool:
    return "strides" in make.kernel.attributes and set(allowed_attribute(make, "strides", [])) != {
        1
    }


def _stride(make: Maker, *options: int) -> int:
    return make.choice(options) if _has_strides(make) else 1


def attrs_of(axes: Sequence[int], cuts: Sequence[Cut], decrease: Sequence[int] = ()) -> Attrs:
    starts, ends, strides, flags = map(list, zip(*cuts, strict=True))
    return {
        "axes": list(axes),
        "starts": starts,
        "ends": ends,
        "strides": strides,
        "infer_flags": flags,
        "decrease_axis": list(decrease),
    }


def selection(make: Maker, shape: Shape, attrs: Attrs) -> list[range] | None:
    """The indices taken along each axis, or None if the spec gives none."""
    try:
        return Slice(**attrs).select(shape, python_rule if is_python(make) else header_rule)
    except (InvalidInput, Unspecified):
        return None


def through_zero(make: Maker, length: int) -> int:
    """The end of a backward slice that includes index 0."""
    return -length - 1 if is_python(make) else -1


def forward(make: Maker, length: int) -> Cut:
    start = make.integer(0, (length - 1) // 2)
    return Cut(start, length - make.integer(0, (length - start) // 2), _stride(make, 1, 1, 2, 3))


def negative_stride(make: Maker, length: int) -> Cut:
    """Every stride is negative."""
    start = length - 1 - make.integer(0, (length - 1) // 2)
    end = make.integer(-1, (start - 1) // 2)
    return Cut(start, end if end >= 0 else through_zero(make, length), make.choice((-1, -2, -3)))


def any_direction(make: Maker, length: int) -> Cut:
    is_backward = _has_strides(make) and make.integer(0, 3) == 3
    return negative_stride(make, length) if is_backward else forward(make, length)


def of_any_length(make: Maker, length: int) -> Cut:
    cut = any_direction(make, length) if length else Cut(0, make.integer(0, 2), 1)
    return cut._replace(flag=make.choice((1, -1)))


def negative_bounds(make: Maker, length: int) -> Cut:
    """Bounds count from the end."""
    start, end, stride, _ = make.choice([forward, negative_stride][: 1 + _has_strides(make)])(
        make, length
    )
    counts_back = 0 <= end < length and make.boolean()
    return Cut(start - length, end - length * counts_back, stride)


def end_minus_one(make: Maker, length: int) -> Cut:
    """end is -1, which the dialects read differently under a negative stride."""
    return Cut(make.integer(0, length - 1), -1, make.choice((-1, -2, 1, -3, 2)))


def beyond_the_ends(make: Maker, length: int) -> Cut:
    """A bound lies outside its axis."""
    below, above = -length - make.integer(1, 3), length + make.integer(0, 3)
    inside = make.integer(0, length - 1)
    ranges = [(inside, above + 1), (below, above), (below, inside)]
    clamps = is_python(make) or "strides" not in make.kernel.attributes
    wholly_outside = [(below - 1, below), (above, above + 1)] if clamps else []
    low, high = make.choice(ranges + wholly_outside)
    stride = _stride(make, 1, -1, 2, -2, 3, -3)
    return Cut(low, high, stride) if stride > 0 else Cut(high, low, stride)


def wide_bounds(make: Maker, length: int) -> Cut:
    """A bound is near the limits of a 16-, 32- or 64-bit integer."""
    below, above, inside = (
        wide_integer(make, -1),
        wide_integer(make, 1),
        make.integer(0, length - 1),
    )
    low, high = make.choice([(inside, above), (below, above), (below, inside)])
    stride = _stride(make, 1, -1, 2, -2)
    return Cut(low, high, stride) if stride > 0 else Cut(high, low, stride)


def extreme_bounds(make: Maker, length: int) -> Cut:
    start, end = make.choice(EXTREME_BOUNDS), make.choice(EXTREME_BOUNDS)
    return Cut(start, end, _stride(make, 1, -1, -2))


def end_to_end(make: Maker, length: int) -> Cut:
    """From the first element or the second to the last, in either direction."""
    stride, skipped = _stride(make, 1, -1, 2, -2, 3), min(make.integer(0, 1), length - 1)
    if stride > 0:
        return Cut(skipped, length, stride)
    return Cut(length - 1 - skipped, through_zero(make, length), stride)


def far_apart(make: Maker, length: int) -> Cut:
    """From the first element, which is counted from the end, in steps of any size."""
    return Cut(-length, length, _stride(make, *ladder.lengths(1, length)))


def wide_stride(make: Maker, length: int) -> Cut:
    """A stride is near the limits of int32 or int64."""
    start, end, stride, _ = make.choice([forward, negative_stride])(make, length)
    ends = [2**bits - 1 if stride > 0 else -(2**bits) for bits in (31, 63)]
    one_if_narrowed = 2**32 + 1 if stride > 0 else -(2**32) - 1
    return Cut(start, end, make.choice([*ends, one_if_narrowed, wide_integer(make, stride)]))


def empty_selection(make: Maker, length: int) -> Cut:
    """Nothing is selected."""
    start, stride = make.integer(0, max(length - 1, 0)), _stride(make, 1, -1, 2, -2)
    if is_python(make) and make.boolean():  # the wrong way round
        return Cut(start + (stride > 0), start + (stride < 0), stride)
    bound = length if stride > 0 and make.boolean() else start
    return Cut(bound, bound, stride)


def one_element(make: Maker, length: int) -> Cut:
    start = make.integer(0, length - 1)
    stride = _stride(make, 1, 1, 2, -1)
    if stride > 0:
        return Cut(start, start + stride, stride)
    return Cut(start, start - 1 if start else through_zero(make, length), stride)


def last_element(make: Maker, length: int) -> Cut:
    return Cut(-1, 0, _stride(make, 1, 1, -1, 2, -2), -1)


def nearly_last(make: Maker, length: int) -> Cut:
    """One of the conditions of the last-element case is not met."""
    changes: list[dict[str, int]] = [{"flag": 1}, {"flag": 0}, {"start": -2}, {"end": -1}]
    return last_element(make, length)._replace(**make.choice(changes))


def infer_flags(make: Maker, length: int) -> Cut:
    """Flags are -1 or 0, with no effect: -1:0 is special only on an axis that is decreased."""
    if make.integer(0, 3) == 3:
        return Cut(-1, 0, -1, -1)
    return any_direction(make, length)._replace(flag=make.choice((-1, -1, 0)))


def every_small_cut(make: Maker, length: int) -> Cut:
    bounds = -length - 1, length + 1
    return Cut(make.integer(*bounds), make.integer(*bounds), _stride(make, 1, -1, 2, -2))


def zero_stride(make: Maker, length: int) -> Cut:
    return any_direction(make, length)._replace(stride=0)


def wrong_direction(make: Maker, length: int) -> Cut:
    low = make.integer(0, length - 1)
    high, stride = make.integer(low + 1, length), _stride(make, 1, -1, 2, -2)
    high = make.choice([high, high, wide_integer(make, 1)])
    return Cut(high, low, stride) if stride > 0 else Cut(low, high, stride)


def outside(rank: int) -> list[int]:
    """The nearest axes that do not exist. A slice counts none from the end."""
    return [rank, -1, rank + 1, -rank, -rank - 1]
