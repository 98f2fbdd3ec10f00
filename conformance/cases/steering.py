"""From what a builder wants to what the preconditions allow.

Without preconditions each function gives what is wanted, and makes no decision.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any, TypeVar

from opconform.conformance.cases.limits import MAX_RANK
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.preconditions import Lengths, Unmet
from opconform.spec.indexing import Shape, padded

ANY_RANK = range(MAX_RANK + 1)
_SHORT = 8  # Builders draw lengths up to this for variety alone.
_GROWTH = 8  # of a case, beyond what its builder wanted or the least that is allowed
_ALWAYS_AFFORDABLE = 2**12
_GRID = 2**16  # A longer axis is there to pass this length, and is worth a dearer case.
_MOST_GROWN = 65 * _GRID

Value = TypeVar("Value")


def allowed_attribute(make: Maker, name: str, wanted: Value) -> Value:
    value: Value = make.preconditions.attrs.get(name, wanted)
    return value


def fixed_attributes(make: Maker) -> dict[str, Any]:
    """Those that take the place of the builder's own.

    A scenario of one kind may be about the very attribute, unless that is a real number.
    """
    given, is_open = make.preconditions, make.scenario.is_general or make.scenario.order == "sized"
    return deepcopy(
        {name: one for name, one in given.attrs.items() if is_open or type(one) is float}
    )


def allowed_length(make: Maker, axis: str, wanted: int) -> int:
    """The wanted length if it is allowed, or else one nearby. An empty axis stays empty.

    It rounds up, so that what was just past a block still is. Short lengths would all round to the
    same one, so they are spread over the first few.
    """
    allowed = make.preconditions.lengths_of(axis)
    if wanted in allowed:
        return wanted
    if wanted == 0:
        raise Unmet
    allowed = _not_empty(allowed)
    if wanted <= _SHORT:
        return allowed[(wanted - 1) % len(allowed)]
    above = bisect_left(allowed, wanted)
    is_far = above == len(allowed) or allowed[above] > 2 * wanted
    return allowed[max(above - is_far, 0)]


def allowed_lengths(make: Maker, wanted: Mapping[str, int], grown_by: int = 1) -> dict[str, int]:
    """Of several axes at once. Where some must be far longer than was wanted, others give way.

    Another axis has `grown_by` some factor already, which counts only in the largest cases.
    """
    if not make.preconditions.dims:
        return dict(wanted)
    lengths = {axis: allowed_length(make, axis, length) for axis, length in wanted.items()}
    allowed = {axis: _not_empty(make.preconditions.lengths_of(axis)) for axis in wanted}
    least = {axis: allowed[axis][0] or 1 for axis in wanted}
    most = max(_MOST_GROWN, _volume(wanted)) // grown_by
    room = max(_ALWAYS_AFFORDABLE, _GROWTH * _volume(least), min(_GROWTH * _volume(wanted), most))
    grid = _volume(least | {axis: n for axis, n in lengths.items() if min(n, wanted[axis]) > _GRID})
    room = max(room, grid) if grid <= most else room
    # First to give way is an axis that grew far, and last one that passes a grid and can afford to.
    while (volume := _volume(lengths)) > room:
        axis = max(
            (axis for axis in lengths if lengths[axis] > least[axis]),
            key=lambda axis: (
                lengths[axis] > 2 * wanted[axis],
                wanted[axis] <= _GRID or grid > most,
                lengths[axis] / least[axis],
            ),
        )
        shorter = max(lengths[axis] * room // volume, lengths[axis] // 2)
        lengths[axis] = allowed[axis][max(bisect_right(allowed[axis], shorter) - 1, 0)]
    return lengths


def _allowed_ranks(make: Maker) -> list[int]:
    """Of the first input. It must have the axes that its annotation or a fixed attribute names."""
    kernel, given = make.kernel, make.preconditions
    name, first = next(iter(kernel.inputs.items()))
    least = max([len(first.role.names), *(max(axis + 1, -axis) for axis in _fixed_axes(make))])
    ranks = [rank for rank in given.ranks or ANY_RANK if rank >= least]
    plain = kernel.plain_axes.get(name) if given.dims else None
    return ranks if plain is None else [rank for rank in ranks if rank == len(plain)]


def in_allowed_rank(
    make: Maker, shape: Shape, axis: int = -1, among: Collection[int] = ANY_RANK
) -> tuple[Shape, int]:
    """A shape for the first input, and where the line along `axis` now lies, counted from the end.

    The scenario is about the ranks `among`.
    """
    takes_scalars = not shape or make.kernel.family in ("elementwise", "broadcast")
    ranks = [rank for rank in _allowed_ranks(make) if rank in among and (rank or takes_scalars)]
    if not ranks:
        raise Unmet
    rank = len(shape)
    if rank not in ranks:
        is_stated = bool(make.preconditions.ranks)
        rank = make.choice([one for one in ranks if one] or ranks) if is_stated else ranks[0]
    if rank == 0:
        if 0 in shape:
            raise Unmet
        return (), -1
    others = list(shape or (1,))
    line = others.pop(max(axis, -len(others)))
    if rank == 1:
        return (math.prod(shape),), -1
    while len(others) < rank - 1:
        others.insert(0, make.integer(1, 3) if line * math.prod(others) < 2**10 else 1)
    fixed = _fixed_axes(make)
    place = fixed[0] % rank if fixed else max(axis, -rank) % rank
    rest = folded(tuple(others), rank - 1)
    return (*rest[:place], line, *rest[place:]), place - rank


def allowed_shape(make: Maker, shape: Shape, among: Collection[int] = ANY_RANK) -> Shape:
    """For the first input."""
    if not make.preconditions.steers:
        return shape
    shape, _ = in_allowed_rank(make, shape, among=among)
    if not make.preconditions.dims:
        return shape
    axes = next(iter(make.kernel.plain_axes.values()))
    lengths = allowed_lengths(make, dict(zip(axes, shape, strict=True)))
    return tuple(lengths[axis] for axis in axes)


def shape_holding(make: Maker, count: int) -> Shape:
    """For a first input that is a table of so many values. It has room for all, if it may."""
    shape = allowed_shape(make, (count,))
    if not shape or not 0 < math.prod(shape) < count:
        return shape
    return allowed_shape(make, (-(-count // math.prod(shape[1:])), *shape[1:]))


def places_over(count: int, size: int) -> list[int]:
    """Places in a table of `count` values: they repeat to fill a size, or lie evenly over it."""
    return [place % count if size >= count else place * count // size for place in range(size)]


def folded(shape: Shape, rank: int) -> Shape:
    """As many elements in another rank: leading axes are merged, or added with length 1."""
    shape = padded(shape, rank)
    return (math.prod(shape[: len(shape) - rank + 1]), *shape[len(shape) - rank + 1 :])


def _fixed_axes(make: Maker) -> list[int]:
    fixed = [value for name, value in make.preconditions.attrs.items() if name in make.kernel.axes]
    return [axis for value in fixed for axis in (value if isinstance(value, list) else [value])]


def _not_empty(allowed: Lengths) -> Lengths:
    """Without 0, unless it is the only one."""
    return allowed[1:] or allowed if allowed[0] == 0 else allowed


def _volume(lengths: Mapping[str, int]) -> int:
    return math.prod([length or 1 for length in lengths.values()])
