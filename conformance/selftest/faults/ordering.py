"""Faulty ports of sort and topk."""

import numpy as np

from opconform.backends.portable.widening import widened
from opconform.conformance.selftest.catalog import Array, fault
from opconform.conformance.selftest.faults.skeletons import Step, each_line, is_integer, unchanged


def _sorted(lines: Array, descending: bool) -> Array:
    return np.sort(lines)[..., :: -1 if descending else 1]


def _ranked(lines: Array, largest: bool) -> Array:
    return np.argsort(lines, kind="stable")[..., :: -1 if largest else 1]


def _topk(
    x: Array, k: int, axis: int, largest: bool, key: Step = unchanged, amend: Step = unchanged
) -> tuple[Array, Array]:
    """`amend` gets all the places of each line, best first, before k of them are kept."""
    lines = np.moveaxis(widened(x), axis, -1)
    if not 0 <= k <= lines.shape[-1]:
        raise ValueError("k is out of range")
    places = np.moveaxis(amend(_ranked(key(lines), largest))[..., :k], -1, axis)
    return np.take_along_axis(x, places, axis), places.astype(np.int64)


@fault("sort", smallest=2)
def radix_key_keeps_sign_of_nan(x: Array, *, axis: int, descending: bool) -> Array:
    """Sorts floats by their bits, so that NaN with the sign bit set comes below -inf."""

    def formula(lines: Array) -> Array:
        bits = lines.view(f"i{lines.itemsize}")
        keys = lines if is_integer(x) else np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
        return np.take_along_axis(lines, _ranked(keys, descending), -1)

    return each_line(formula, x, axis)


@fault("sort", smallest=3)
def bitonic_padding_is_finite(x: Array, *, axis: int, descending: bool) -> Array:
    """Pads floats to a power of two with the largest finite value, which displaces infinities."""

    def formula(lines: Array) -> Array:
        *outer, length = lines.shape
        if not is_integer(x):
            missing = (1 << (length - 1).bit_length()) - length
            limit = 65504 if x.dtype == np.float16 else np.finfo(lines.dtype).max
            filling = np.full((*outer, missing), -limit if descending else limit, lines.dtype)
            lines = np.concatenate([lines, filling], -1)
        return _sorted(lines, descending)[..., :length]

    return each_line(formula, x, axis)


@fault("sort", smallest=2049)
def merges_one_pass_too_few(x: Array, *, axis: int, descending: bool) -> Array:
    """Merges runs of 2048 in floor(log2(runs)) passes, which can leave two runs unmerged."""

    def formula(lines: Array) -> Array:
        merged = max(2048, 1 << (lines.shape[-1].bit_length() - 1))
        runs = np.split(lines, [merged], -1)
        return np.concatenate([_sorted(run, descending) for run in runs], -1)

    return each_line(formula, x, axis)


@fault("topk", smallest=2)
def finds_places_by_value(x: Array, *, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    """Selects the values and then searches for each, so that equal ones get the same place."""

    def amend(places: Array) -> Array:
        values = np.take_along_axis(np.moveaxis(widened(x), axis, -1), places, -1)
        is_new = values != np.roll(values, 1, -1)
        starts = np.maximum.accumulate(is_new * np.arange(places.shape[-1]), -1)
        return np.take_along_axis(places, starts, -1)

    return _topk(x, k, axis, largest, amend=amend)


@fault("topk", smallest=2)
def radix_select_skips_last_byte(
    x: Array, *, k: int, axis: int, largest: bool
) -> tuple[Array, Array]:
    """Ranks float32 by the upper three of its four bytes, so that close values tie."""

    def key(lines: Array) -> Array:
        return np.where(np.isnan(lines), lines, (lines.view(np.int32) & ~0xFF).view(np.float32))

    return _topk(x, k, axis, largest, key if x.dtype == np.float32 else unchanged)


@fault("topk", smallest=1025)
def blocks_offer_32_candidates(
    x: Array, *, k: int, axis: int, largest: bool
) -> tuple[Array, Array]:
    """Prefers the best 32 of each block of 1024, although one block may hold more of the top k."""

    def amend(places: Array) -> Array:
        by_block = np.argsort(places // 1024, kind="stable")
        is_cut = np.empty(places.shape, bool)
        np.put_along_axis(is_cut, by_block, np.arange(places.shape[-1]) % 1024 >= 32, -1)
        return np.take_along_axis(places, np.argsort(is_cut, kind="stable"), -1)

    return _topk(x, k, axis, largest, amend=amend)
