"""Elements that must be equal: copies, comparisons, indices and the arithmetic of integers."""

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import HELD_IN, WIDENED, rounded_to
from opconform.conformance.judge.bounds.allowed import Allowed, AnyOf
from opconform.conformance.judge.bounds.elements import bound_of
from opconform.conformance.judge.bounds.rounding import Rounding
from opconform.conformance.judge.comparison import (
    Comparison,
    Expected,
    element_at,
    flushed_values,
    or_none,
    same_bytes,
    same_values,
)
from opconform.conformance.judge.walk import whole
from opconform.spec.dtypes import FLOAT32, DType
from opconform.spec.indexing import Index


def compare_copies(values: HostArray, actual: HostArray, rounding: Rounding) -> Comparison:
    """A value of another dtype is cast, and may reach 8 or 16 bits by way of float32."""
    dtype = rounding.dtype
    options = [_cast(values, dtype)]
    wrong = None
    if not same_bytes(options[0], actual):
        if dtype.kind == "float" and dtype.size <= 2 and values.dtype.itemsize > 2:
            options.append(_cast(_cast(values, FLOAT32), dtype))
        # A wider value may be normal, and become subnormal only as it is converted.
        if rounding.flushes and values.real.itemsize > options[0].real.itemsize:
            options.append(_cast(flushed_values(values, dtype), dtype))
        matches = [same_values(option, actual, rounding.signed_zero) for option in options]
        wrong = or_none(~np.logical_or.reduce(matches))

    def expected_at(place: Index) -> Expected:
        found = [element_at(option, place) for option in options]
        allowed: list[Allowed] = [one for value in found if (one := bound_of(value, rounding))]
        return Expected(found[0], AnyOf.of(allowed))

    return Comparison(wrong, None, expected_at)


def _cast(values: HostArray, dtype: DType) -> HostArray:
    if values.dtype == HELD_IN[dtype] and dtype not in WIDENED:
        return values
    if values.dtype == np.int64 and dtype in WIDENED:
        # It goes through a double, where the bits that are lost must still break a tie.
        is_long = (values >= 2**53) | (values <= -(2**53))
        values = np.where(is_long & (values & 0x7FF != 0), values & ~0x7FF | 0x800, values)
    if values.dtype.kind == "c" and dtype.kind not in ("complex", "bool"):
        if values.imag.any():
            raise TypeError(f"a complex value cannot become {dtype}")
        values = values.real
    return rounded_to(dtype, whole(values) if dtype.kind in ("signed", "unsigned") else values)
