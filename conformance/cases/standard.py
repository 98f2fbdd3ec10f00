"""The scenarios that every kernel gets from its general builder: values, layouts and state."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from opconform.conformance.cases import values
from opconform.conformance.cases.layouts import OWN_STORAGE, lay_out_shared
from opconform.conformance.cases.packed import pack
from opconform.conformance.cases.scenario import Scenario
from opconform.spec.case import Case
from opconform.spec.dtypes import (
    ALL,
    BFLOAT16,
    COMPLEX,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INEXACT,
    INT32,
    INT64,
    INTEGERS,
    UINT8,
    DType,
)
from opconform.spec.kernel import Kernel
from opconform.spec.members import flattened
from opconform.spec.tensor import CONTIGUOUS

_MAIN = (FLOAT16, FLOAT32, FLOAT64, COMPLEX64)


class _OfValues(NamedTuple):
    name: str
    family: values.ValueFamily
    about: str
    possible: Collection[DType] = INEXACT
    computing: Collection[DType] = INEXACT  # the usual dtypes of a kernel that computes
    copying: Collection[DType] = ()  # and of one that copies
    # For values on which a vector path or a merge of blocks tends to differ from a scalar loop.
    larger_cases: int = 0


_VALUE_SCENARIOS = [
    _OfValues(
        "exact", values.SMALL_INTEGERS, "Small integers, which demand equality.", larger_cases=1
    ),
    _OfValues("powers_of_two", values.POWERS_OF_TWO, "Signed powers of two.", computing=_MAIN),
    _OfValues(
        "full_precision",
        values.FULL_PRECISION,
        "Values that use every bit of the significand.",
        copying=[FLOAT64],
    ),
    _OfValues(
        "non_real",
        values.NON_REAL,
        "No value is real.",
        possible=COMPLEX,
        computing=COMPLEX,
        copying=[COMPLEX64],
    ),
    _OfValues(
        "signed_zero",
        values.ZEROS,
        "+0 and -0 among other values.",
        computing=INEXACT[:5],
        copying=[FLOAT32, COMPLEX64],
        larger_cases=1,
    ),
    _OfValues(
        "integer_zero",
        values.ZEROS,
        "Zeros among other integers.",
        possible=INTEGERS,
        computing=[INT32],
    ),
    _OfValues(
        "nan", values.NAN, "NaN among other values.", copying=[BFLOAT16, FLOAT32], larger_cases=1
    ),
    _OfValues(
        "nan_payloads",
        values.UNUSUAL_NAN,
        "NaN of either sign, quiet or signalling, with small and large payloads.",
        possible=FLOATS,
        computing=FLOATS,
        copying=FLOATS,
        larger_cases=1,
    ),
    _OfValues(
        "infinity",
        values.INFINITY,
        "Infinities among other values.",
        computing=_MAIN,
        copying=[FLOAT32],
        larger_cases=2,
    ),
    _OfValues(
        "special_mix",
        values.SPECIAL_MIX,
        "NaN, infinities and zeros.",
        computing=_MAIN,
        copying=[FLOAT16, COMPLEX64],
    ),
    _OfValues(
        "subnormal", values.SUBNORMAL, "Subnormal values.", copying=[FLOAT16, FLOAT32, FLOAT64]
    ),
    _OfValues("tiny", values.TINY, "Normal values whose products underflow.", computing=_MAIN),
    _OfValues("huge", values.HUGE, "Values whose products overflow.", copying=[BFLOAT16, FLOAT64]),
    _OfValues(
        "tiny_and_huge",
        values.TINY_AND_HUGE,
        "Values from both ends of the range.",
        computing=_MAIN,
    ),
    _OfValues(
        "integer_extremes",
        values.EXTREME_INTEGERS,
        "Integers at the ends of the range, whose results wrap.",
        possible=INTEGERS,
        computing=INTEGERS,
        copying=[UINT8, INT32],
        larger_cases=1,
    ),
    _OfValues(
        "half_width",
        values.HALF_WIDTH,
        "Integers that fit in half their bits, unless those are signed.",
        possible=[INT32, INT64],
        computing=[INT32, INT64],
        larger_cases=1,
    ),
    _OfValues(
        "beyond_2_53",
        values.BEYOND_DOUBLES,
        "Integers too wide for a double.",
        possible=[INT64],
        computing=[INT64],
        copying=[INT64],
        larger_cases=8,
    ),
]


def standard_scenarios(kernel: Kernel, general: Scenario, *, copies: bool) -> Iterator[Scenario]:
    general = replace(general, is_general=True)
    yield replace(general, name="random", usual=ALL, cases=30 if copies else 40)
    general = replace(general, medium_cases=6, long_cases=2)
    about = "No two elements are equal."
    yield replace(general, name="distinct", about=about, usual=[INT32] * copies, distinct=True)
    for one in _VALUE_SCENARIOS:
        yield replace(
            general,
            name=one.name,
            about=one.about,
            values=one.family,
            possible=one.possible,
            usual=one.copying if copies else one.computing,
            shows=_has_value(one.family),
            cases=12 if copies else 22,
            medium_cases=min(one.larger_cases, 2),
            long_cases=one.larger_cases,
        )
    if not kernel.inputs:
        return
    about = "Several axes have lengths that span a few vectors or tiles."
    yield replace(
        general,
        name="medium_sizes",
        about=about,
        usual=ALL,
        values=values.MIXED_WIDTHS,
        is_medium=True,
        cases=6,
        medium_cases=0,
        long_cases=4,
    )
    for layout in OWN_STORAGE[1:]:
        yield replace(
            general,
            name=f"layout_{layout}",
            about=f"Some inputs have the {layout} layout.",
            layouts=(CONTIGUOUS, layout),
            shows=_has_strided_input,
            cases=36 if copies else 24,
        )
    if len(data := [one for one in kernel.inputs.values() if one.is_data]) > 1 or any(
        one.is_list for one in data
    ):
        yield replace(
            general,
            name="layout_shared",
            about="One tensor is passed twice, or with its transpose, or inputs overlap in memory.",
            usual=[FLOAT16, FLOAT32, INT32, COMPLEX64],
            cases=36,
            layouts=("shared",),
            shows=_shares_memory,
        )
    about = "Each input has any layout."
    yield replace(
        general,
        name="layout_mixed",
        about=about,
        layouts=OWN_STORAGE,
        usual=[UINT8, FLOAT16, INT64, COMPLEX128],
        cases=16,
        medium_cases=1,
        long_cases=0,
    )
    about = "The call follows one with the same shapes and other values."
    yield replace(general, name="same_shapes", about=about, repeated=True, cases=12, long_cases=4)


def _has_value(family: values.ValueFamily) -> Callable[[Case], bool] | None:
    marked = family.marked
    if marked is None:
        return None

    def shows(case: Case) -> bool:
        return not case.inputs or any(
            marked(value.real, tensor.dtype)
            or (tensor.dtype.kind == "complex" and marked(value.imag, tensor.dtype))
            for tensor in case.kernel.data_in(case.inputs)
            for value in tensor.data
        )

    return shows


def _shares_memory(case: Case) -> bool:
    return bool(lay_out_shared(list(map(pack, flattened(case.inputs))))[1])


def _has_strided_input(case: Case) -> bool:
    return any(tensor.layout != CONTIGUOUS and tensor.size > 1 for tensor in flattened(case.inputs))
