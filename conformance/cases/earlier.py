"""The call before a case, which differs from it in one thing.

Whatever a kernel keeps under a key that leaves that thing out is then stale.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from opconform.conformance.cases.ladder import HIGHEST_RANK
from opconform.conformance.cases.outline import OUTLINE_STEPS, Outline
from opconform.conformance.cases.scenario import Twin
from opconform.spec.case import Case, is_valid
from opconform.spec.dtypes import DType
from opconform.spec.indexing import Shape, with_entry
from opconform.spec.members import flattened

Change: TypeAlias = Callable[[Twin], Case | None]
_NEARBY = (1, -1, 2, -2)


def other_size(twin: Twin) -> Case | None:
    """Larger, smaller, or as many elements in another shape. Or only a later input differs."""
    kernel = twin.case.kernel
    has_free_inputs = len(flattened(twin.case.inputs)) > 1 and not kernel.gradient
    if has_free_inputs and twin.make.boolean() and (other := _other_later_input(twin)):
        return other
    shape = Outline.of(twin.steps).shape
    axis = -1 - twin.make.integer(0, len(shape) - 1)
    length = shape[axis]
    lengths = [length + 1, 2 * length + 1, max(length - 1, 1), max(length // 2, 1)]
    options = [*(with_entry(shape, axis % len(shape), n) for n in lengths), shape[::-1]]
    return _reshaped(twin, [option for option in options if option != shape], _shapes)


def other_rank(twin: Twin) -> Case | None:
    """As many elements, or the same leading or trailing lengths."""
    shape = Outline.of(twin.steps).shape
    merged = (*shape[:-2], math.prod(shape[-2:]))
    options = [(1, *shape), (*shape, 1), merged, shape[1:], shape[:-1], (2, *shape), (*shape, 2)]
    ranks = set(range(1, HIGHEST_RANK + 1)) - {len(shape)}
    return _reshaped(twin, [option for option in options if len(option) in ranks], _ranks)


def other_layout(twin: Twin) -> Case | None:
    """Most often one of the two calls is contiguous."""
    outline, count = Outline.of(twin.steps), len(twin.scenario.layouts)
    others = [layout for layout in range(count) if layout != outline.layout]
    layout = twin.make.choice(others if outline.layout == 0 else [0, 0, twin.make.choice(others)])
    other = _outlined(twin, outline._replace(layout=layout))
    is_same = other and twin.make.preconditions.layouts and _layouts(other) == _layouts(twin.case)
    return None if is_same else other


def in_dtype(dtype: DType, twin: Twin) -> Case | None:
    return _with_same_attributes(twin, twin.built(twin.steps, dtype))


def other_attribute(twin: Twin) -> Case | None:
    attrs = twin.case.attrs
    return next(
        (one for one in _neighbours(twin) if sum(one.attrs[n] != attrs[n] for n in attrs) == 1),
        None,
    )


def _other_later_input(twin: Twin) -> Case | None:
    alike = (one for one in _neighbours(twin) if one.attrs == twin.case.attrs)
    return next((one for one in alike if _shapes(one) != _shapes(twin.case)), None)


def _neighbours(twin: Twin) -> Iterator[Case]:
    """The builder's own decisions are changed in turn. The first input keeps its shape."""
    steps = twin.steps
    places = range(OUTLINE_STEPS, len(steps))
    first = twin.make.integer(0, max(len(places) - 1, 0))
    changed = [
        [*steps[:place], steps[place] + shift, *steps[place + 1 :]]
        for place in (*places[first:], *places[:first])
        for shift in _NEARBY
        if steps[place] + shift >= 0
    ]
    built = filter(None, map(twin.built, [*changed, steps]))
    return (other for other in built if _shapes(other)[:1] == _shapes(twin.case)[:1])


def _shapes(case: Case) -> list[Shape]:
    return [tensor.shape for tensor in flattened(case.inputs)]


def _layouts(case: Case) -> list[str]:
    return [tensor.layout for tensor in flattened(case.inputs)]


def _ranks(case: Case) -> list[int]:
    return list(map(len, _shapes(case)))


def _reshaped(twin: Twin, shapes: Sequence[Shape], what: Callable[[Case], object]) -> Case | None:
    """Preconditions may steer two shapes to one. Then the next is tried, until `what` differs."""
    first, outline = twin.make.integer(0, len(shapes) - 1), Outline.of(twin.steps)
    others = (
        _outlined(twin, outline._replace(shape=one)) for one in (*shapes[first:], *shapes[:first])
    )
    given = twin.make.preconditions
    if not (given.ranks or given.dims):
        return next(others)
    return next((other for other in others if other and what(other) != what(twin.case)), None)


def _outlined(twin: Twin, outline: Outline) -> Case | None:
    return _with_same_attributes(twin, twin.built([*outline.steps(), *twin.steps[OUTLINE_STEPS:]]))


def _with_same_attributes(twin: Twin, other: Case | None) -> Case | None:
    """The same decisions may spell an axis or a value otherwise, which would hide a stale key."""
    if other is None or (not other.inputs and other.dtype is twin.case.dtype):
        return other  # without inputs, the size is itself an attribute
    own_dtype = {name: value for name, value in other.attrs.items() if name == "dtype"}
    alike = replace(other, attrs=twin.case.attrs | own_dtype)
    return alike if is_valid(alike) else other
