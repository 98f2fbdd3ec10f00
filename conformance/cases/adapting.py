"""Bringing a case within the preconditions, where its builder did not ask what they allow."""

import math
import random
from collections.abc import Callable

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import ArrayData, values_of
from opconform.conformance.cases.choices import LARGE
from opconform.conformance.cases.limits import require_room
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.preconditions import Unmet, lengths_in
from opconform.conformance.cases.steering import (
    allowed_lengths,
    fixed_attributes,
    places_over,
    shape_holding,
)
from opconform.spec.case import Case
from opconform.spec.members import flattened
from opconform.spec.tensor import CONTIGUOUS, Tensor

_POSITIONLESS = ("elementwise", "broadcast", "move")  # families for which a vector is any table


def steered(make: Maker, build: Callable[[Maker], Case]) -> Case:
    """The builder's case. Raises Unmet rather than give one outside the preconditions."""
    case, given, scenario = build(make), make.preconditions, make.scenario
    if not given.steers:
        return case
    case.attrs = case.attrs | fixed_attributes(make)
    if scenario.order != "huge" and not given.admits(case):
        _reshape_tables(make, case)
        _resize(make, case)
        _replace(case, lambda _, one: make.in_allowed_layout(one))
    if not given.admits(case, is_invalid=scenario.rule is not None):
        raise Unmet
    return case


def _reshape_tables(make: Maker, case: Case) -> None:
    shapes = {tensor.shape for tensor in flattened(case.inputs)}
    if case.kernel.family in _POSITIONLESS and [len(shape) for shape in shapes] == [1]:
        ((count,),) = shapes
        shape = shape_holding(make, count)
        places = places_over(count, math.prod(shape))
        if shape != (count,):
            _replace(case, lambda _, one: _like(one, values_of(one)[places].reshape(shape)))


def _resize(make: Maker, case: Case) -> None:
    found = lengths_in(case) if make.preconditions.dims else None
    if found is None or len(wanted := dict(found)) < len(found):
        return
    lengths = allowed_lengths(make, wanted)

    def resized(name: str, tensor: Tensor) -> Tensor:
        axes = case.kernel.plain_axes.get(name)
        if axes is None or (shape := tuple(lengths[axis] for axis in axes)) == tensor.shape:
            return tensor
        if fresh := make.redrawn(tensor, shape):
            return fresh
        require_room(name, shape, tensor.dtype)
        values = values_of(tensor)
        for number, axis in enumerate(axes):
            values = values.take(_slices(axis, wanted[axis], lengths[axis]), number)
        return _like(tensor, values)

    _replace(case, resized)


def _slices(axis: str, old: int, new: int) -> list[int]:
    """The same for each input, so that values which belong together stay so.

    Those that are added follow no period, which would hide an index that is off by it.
    """
    if new <= old:
        return places_over(old, new)
    return [*range(old), *random.Random(f"{axis}/{old}").choices(range(old), k=new - old)]


def _like(tensor: Tensor, values: HostArray) -> Tensor:
    flat = values.ravel()
    layout = tensor.layout if values.ndim == tensor.rank else CONTIGUOUS
    data = ArrayData(flat) if flat.size > LARGE else flat.tolist()
    return Tensor(tensor.dtype, np.shape(values), data, layout)


def _replace(case: Case, change: Callable[[str, Tensor], Tensor]) -> None:
    case.inputs = {
        name: [change(name, one) for one in value]
        if isinstance(value, list)
        else change(name, value)
        for name, value in case.inputs.items()
    }
