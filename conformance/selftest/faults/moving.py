"""Faulty ports of flip, concat, slice and reshape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform.conformance.selftest.catalog import Array, fault, right
from opconform.spec.indexing import Ints


@fault("flip", smallest=2)
def ignores_negative_axes(x: Array, *, axis: Ints) -> Array:
    """Looks each axis of x up in the list, where a negative entry matches none."""
    return right("flip")(x, axis=[entry for entry in axis if entry >= 0])


@fault("flip", smallest=2)
def flips_all_for_no_axes(x: Array, *, axis: Ints) -> Array:
    """Takes an empty list for every axis, as a reduction would."""
    return right("flip")(x, axis=axis or range(x.ndim))


@fault("flip", smallest=1)
def skips_middle_element(x: Array, *, axis: Ints) -> Array:
    """Swaps pairs into a new buffer, and never writes the middle of an odd length."""
    out = np.array(right("flip")(x, axis=axis))
    if len(axis) == 1 and x.shape[axis[0]] % 2:
        np.moveaxis(out, axis[0], 0)[x.shape[axis[0]] // 2] = 0
    return out


@fault("flip", smallest=2)
def merges_against_sorted_axes(x: Array, *, axis: Ints) -> Array:
    """Walks the list once beside the axes of x, so an entry below an earlier one is lost."""
    axes = [entry % x.ndim for entry in axis]
    return right("flip")(x, axis=[a for n, a in enumerate(axes) if a == max(axes[: n + 1])])


@fault("flip", smallest=1, invalid=True)
def overlooks_axis_named_both_ways(x: Array, *, axis: Ints) -> Array:
    """Looks for repeats before it normalises negative axes."""
    if len(set(axis)) == len(axis) and all(-x.ndim <= entry < x.ndim for entry in axis):
        axis = list({entry % x.ndim for entry in axis})
    return right("flip")(x, axis=axis)


@fault("concat", smallest=4)
def appends_whole_buffers(x: Sequence[Array], *, axis: int) -> Array:
    """Copies each input in one piece, which is right only along the outermost axis."""
    shape = right("concat")(x, axis=axis).shape
    return np.concatenate([part.ravel() for part in x]).reshape(shape)


@fault("concat", smallest=0)
def drops_empty_inputs(x: Sequence[Array], *, axis: int) -> Array:
    """Skips inputs without elements, whose lengths along axis may still count."""
    return right("concat")([part for part in x if part.size] or x[:1], axis=axis)


@fault("concat", smallest=129)
def copies_one_batch_of_inputs(x: Sequence[Array], *, axis: int) -> Array:
    """Passes at most 128 pointers to its kernel, and launches it only once."""
    return right("concat")([*x[:128], *map(np.zeros_like, x[128:])], axis=axis)


@fault("concat", smallest=1)
def stops_at_empty_input(x: Sequence[Array], *, axis: int) -> Array:
    """Has a break where it needs a continue, for an input without elements."""
    stop = next((number for number, part in enumerate(x) if not part.size), len(x))
    return right("concat")([*x[:stop], *map(np.zeros_like, x[stop:])], axis=axis)


@fault("slice", smallest=1)
def narrows_bounds_to_int32(x: Array, *, starts: Ints, ends: Ints, **attrs: Any) -> Array:
    """Stores the bounds as int, so an end of INT64_MAX becomes -1."""
    starts, ends = (np.array(bounds).astype(np.int32).tolist() for bounds in (starts, ends))
    return right("slice")(x, starts=starts, ends=ends, **attrs)


@fault("slice", smallest=1)
def squeezes_every_unit_axis(x: Array, **attrs: Any) -> Array:
    """Drops every axis of length 1 as soon as decrease_axis names one."""
    out = right("slice")(x, **attrs)
    return out.squeeze() if attrs["decrease_axis"] else out


@fault("slice", smallest=1)
def keeps_one_axis_when_all_decreased(x: Array, **attrs: Any) -> Array:
    """Returns shape [1] for rank 0, as strided_slice does."""
    return np.atleast_1d(right("slice")(x, **attrs))


@fault("slice", smallest=1)
def sorts_axes_without_bounds(x: Array, *, axes: Ints, **attrs: Any) -> Array:
    """Sorts axes, but leaves starts and ends in their order."""
    return right("slice")(x, axes=sorted(axes), **attrs)


@fault("slice", smallest=2)
def wraps_far_negative_start(x: Array, *, axes: Ints, starts: Ints, **attrs: Any) -> Array:
    """Takes a negative start modulo the length, instead of clamping it."""
    starts = [
        start % x.shape[axis] if start < 0 < x.shape[axis] else start
        for axis, start in zip(axes, starts, strict=True)
    ]
    return right("slice")(x, axes=axes, starts=starts, **attrs)


@fault("reshape", smallest=1)
def reads_zero_as_a_length(x: Array, *, shape: Ints) -> Array:
    """Hands shape to a library in which 0 copies nothing."""
    return x.reshape(shape)


@fault("reshape", smallest=4)
def follows_memory_order(x: Array, *, shape: Ints) -> Array:
    """Relabels any dense buffer, even one whose axes are permuted."""
    return x.ravel("K").reshape(right("reshape")(x, shape=shape).shape)


@fault("reshape", smallest=2)
def copies_from_aligned_last_axes(x: Array, *, shape: Ints) -> Array:
    """Finds the length that a 0 copies by counting axes from the end, as broadcasting does."""
    old = (1,) * len(shape) + x.shape
    return x.reshape([length or old[axis - len(shape)] for axis, length in enumerate(shape)])


@fault("reshape", smallest=0)
def infers_length_of_at_least_one(x: Array, *, shape: Ints) -> Array:
    """Takes an inferred length of 0 for a failed division, and raises."""
    if -1 in shape and not x.size:
        raise ValueError("cannot infer a length")
    return right("reshape")(x, shape=shape)


@fault("flip", smallest=2, escapes=True)
def keeps_axes_in_one_byte(x: Array, *, axis: list[int]) -> Array:
    """Holds the axes as the bits of a byte, so that a ninth is never flipped."""
    return right("flip")(x, axis=[one for one in axis if one % max(x.ndim, 1) < 8])
