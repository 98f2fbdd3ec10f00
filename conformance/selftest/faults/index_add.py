"""Faulty ports of index_add."""

import numpy as np

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault
from opconform.conformance.selftest.faults.skeletons import Step, unchanged


def _index_add(
    x: Array,
    indices: Array,
    source: Array,
    axis: int,
    load: Step = widened,
    picks: Array = slice(None),
) -> Array:
    totals, slices = np.moveaxis(load(x), axis, 0).copy(), np.moveaxis(load(source), axis, 0)
    if slices.shape != (*indices.shape, *totals.shape[1:]):
        raise ValueError("source does not have one slice for each index")
    np.add.at(totals, indices[picks], slices[picks])
    return np.moveaxis(totals, 0, axis).astype(x.dtype)


@fault("index_add", smallest=8)
def assumes_repeats_are_adjacent(x: Array, indices: Array, source: Array, *, axis: int) -> Array:
    """Sums runs of equal indices without sorting them, and a later run overwrites an earlier."""
    run = np.cumsum(np.diff(indices, prepend=-1) != 0)
    last_run = np.zeros(x.shape[axis], run.dtype)
    np.maximum.at(last_run, indices, run)
    return _index_add(x, indices, source, axis, picks=run == last_run[indices])


@fault("index_add", smallest=5)
def adds_atomically_in_16_bits(x: Array, indices: Array, source: Array, *, axis: int) -> Array:
    """Adds straight into the output, so that 16-bit data is rounded after every repeat."""
    return _index_add(x, indices, source, axis, load=unchanged)


@fault("index_add", smallest=65539)
def keeps_16_bits_of_each_index(x: Array, indices: Array, source: Array, *, axis: int) -> Array:
    """Stages the indices as uint16, so that slices from 65536 on land near the start."""
    is_valid = (indices >= 0) & (indices < x.shape[axis])
    return _index_add(x, np.where(is_valid, indices & 0xFFFF, indices), source, axis)
