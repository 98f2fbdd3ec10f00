"""The operands of a node in runs, and how the values of one run are combined."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, structs

from opconform.backends.blas import one_blas_thread
from opconform.backends.host import HostArray
from opconform.conformance.judge.scope import (
    SHORT_LOOP,
    WORTH_ARRANGING,
    Coordinates,
    Run,
    Scope,
    spelt_out,
    with_rank,
)
from opconform.spec.formulas.nodes import Element
from opconform.spec.formulas.reductions import Side
from opconform.spec.indexing import Shape

_FEW_PRODUCTS = 2**12
_TINY_MATRIX = 2**4  # products. BLAS is called for each matrix of a stack.
_THREADED_IN_VAIN = range(2**17, 2**27)  # products. BLAS seldom uses threads for fewer.


class Piece(Struct, frozen=True):
    """One operand of a node, or a run of operands along the first axis of its scope."""

    term: Element
    scope: Scope
    length: int = 0  # of the run
    side: Side | None = None  # if only a part of the run counts
    place: Coordinates = 0

    def lined_up(self, values: HostArray) -> HostArray:
        """With an entry for each term, even where the term does not depend on its variable."""
        rank = self.scope.rank
        if values.ndim >= rank and values.shape[-rank] == self.length:
            return values
        values = with_rank(values, rank)
        return values if self.length == 1 else values.repeat(self.length, -rank)

    def reduced(self, combine: np.ufunc, values: HostArray, identity: float) -> HostArray:
        """The terms' values combined. They may have one more axis in front, which stays."""
        if not self.length:
            return values
        axis, values = -self.scope.rank, self.lined_up(values)
        if self.side is None:
            if self.length == 1 and values.dtype != bool:
                return values.squeeze(axis)
            is_small = values.size < WORTH_ARRANGING
            return combine.reduce(values, axis) if is_small else _combined(combine, values, axis)
        terms = values.swapaxes(0, axis)
        # Entry p of `before` has the terms before p, and of `after` those from p on.
        rest, entries = terms.shape[1:], self.length + 1
        if self.length > SHORT_LOOP:  # NumPy scans one line at a time, so each is contiguous
            both = np.empty((2, *rest, entries), terms.dtype)
            both = both.transpose(0, -1, *range(1, terms.ndim))
        else:
            both = np.empty((2, entries, *rest), terms.dtype)
        before, after = both[0], both[1]
        before[0] = after[-1] = identity
        if self.side != "after":
            _scan(combine, terms, before[1:])
        if self.side != "before":
            _scan(combine, terms[::-1], after[-2::-1])
        if self.side == "without":
            return self.picked(combine(before[:-1], after[1:]))
        return self.picked(before) if self.side == "before" else self.picked(after, 1)

    def tallied(self, values: HostArray) -> HostArray:
        """Their sum, if they are so moderate that one can be taken out of it again."""
        if self.side != "without":
            return self.reduced(np.add, values, 0)
        own = self.picked(self.lined_up(values).swapaxes(0, -self.scope.rank))
        return structs.replace(self, side=None).reduced(np.add, values, 0) - own

    def contracted(self, a: HostArray, b: HostArray) -> HostArray:
        """The sum over the run of a * b, by matrix multiplication where that is quicker."""
        if self.length == 1:
            return self.reduced(np.add, a * b, 0)
        a, b = self.lined_up(a), self.lined_up(b)
        if self.scope.size < _FEW_PRODUCTS:
            return np.asarray(np.einsum("k...,k...->...", a, b))
        left, right, out = _as_matrices(a.shape, b.shape)
        if self.scope.size < _TINY_MATRIX * math.prod(left.shape[:-2]):
            return _combined(np.add, a * b, 0)
        a = a.transpose(left.axes).reshape(left.shape)
        b = b.transpose(right.axes).reshape(right.shape)
        with one_blas_thread() if self.scope.size in _THREADED_IN_VAIN else nullcontext():
            product = a @ b
        return np.asarray(product.reshape(out.shape).transpose(out.axes))

    def picked(self, scanned: HostArray, shift: int = 0) -> HostArray:
        """The entries of the first axis that lie at the piece's place."""
        axis, place = -self.scope.rank, self.place
        scanned = scanned.swapaxes(0, axis)
        if type(place) is Run and place.step == 1 and scanned.shape[place.axis] == 1:
            start = place.start + shift
            if start >= 0 and start + place.length <= scanned.shape[axis]:
                window: Any = (
                    ...,
                    slice(start, start + place.length),
                    *[slice(None)] * (-axis - 1),
                )
                return scanned[window].swapaxes(axis, place.axis).squeeze(axis)
        places = np.maximum(np.minimum(spelt_out(place) + shift, scanned.shape[axis] - 1), 0)
        if not places.ndim:
            return scanned[(..., places, *[slice(None)] * (-axis - 1))]
        return np.take_along_axis(scanned, with_rank(places, scanned.ndim), axis).squeeze(axis)


class _Form(NamedTuple):
    axes: Sequence[int]
    shape: Sequence[int]


@lru_cache(maxsize=2**10)
def _as_matrices(a: Shape, b: Shape) -> tuple[_Form, _Form, _Form]:
    """How two operands become stacks of matrices, and how their product gets its axes back."""
    rows = [axis for axis in range(1, len(a)) if b[axis] == 1]
    columns = [axis for axis in range(1, len(a)) if a[axis] == 1 and axis not in rows]
    batch = [axis for axis in range(1, len(a)) if axis not in rows + columns]
    stack, order = [a[axis] for axis in batch], batch + rows + columns
    return (
        _Form((*batch, *rows, *columns, 0), (*stack, -1, a[0])),
        _Form((*batch, 0, *rows, *columns), (*stack, a[0], -1)),
        _Form(
            [order.index(axis) for axis in range(1, len(a))],
            [max(a[axis], b[axis]) for axis in order],
        ),
    )


def _scan(combine: np.ufunc, terms: HostArray, out: HostArray) -> None:
    if len(terms) > SHORT_LOOP or terms.size < WORTH_ARRANGING:
        combine.accumulate(terms, out=out)
        return
    out[0] = terms[0]
    for place in range(1, len(terms)):
        combine(out[place - 1], terms[place], out=out[place])


def _combined(combine: np.ufunc, values: HostArray, axis: int) -> HostArray:
    """NumPy's own reduction is ten times slower where its inner loop is short."""
    length = values.shape[axis]
    if length <= SHORT_LOOP:
        return np.asarray(reduce(combine, values.swapaxes(0, axis)))
    if values.size // length <= SHORT_LOOP:
        values, axis = np.ascontiguousarray(np.moveaxis(values, axis, -1)), -1
    return np.asarray(combine.reduce(values, axis))
