"""What astype has beyond the scenarios of its family: every pair of dtypes, at its edges."""

import math
import random
from functools import cache

import numpy as np

from opconform.conformance.cases.arrays import rounded_to
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import allowed_attribute
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import substitute
from opconform.conformance.scenarios.families.calls import CallPlan, builds, typed_call
from opconform.conformance.scenarios.families.shapes import any_shape, rank_zero
from opconform.conformance.scenarios.families.sweeps import landmarks, part_of, sweep, whole_of
from opconform.spec.case import Case
from opconform.spec.dtypes import (
    BFLOAT16,
    DTYPES,
    FLOAT8,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INTEGERS,
    REALS,
    DType,
    Scalar,
)
from opconform.spec.members import flattened
from opconform.spec.registry import shipped

suite = Suite(*shipped("astype"))

TARGETS = [
    FLOAT16,
    BFLOAT16,
    FLOAT32,
    *(one for one in DTYPES.values() if one not in (FLOAT16, BFLOAT16, FLOAT32)),
]
SOURCES = (*REALS, *FLOAT8)
_MOST_TIES = 2**11
_BOUNDED = {*INTEGERS, *FLOAT8}  # targets for which a value past the range is unspecified


def fits(value: Scalar, target: DType) -> bool:
    if value != value:
        return target not in INTEGERS and (target not in FLOAT8 or value.real != value.real)
    return target not in _BOUNDED or bool(target.lowest <= value.real <= target.largest)


@builds("astype", copies=False)
def to_any_dtype(make: Maker, plan: CallPlan) -> Case:
    target = DTYPES[allowed_attribute(make, "dtype", make.choice(TARGETS).name)]
    plan.attrs["dtype"], plan.terms = target.name, 1
    case = typed_call(make, plan)
    if target in _BOUNDED:

        def inside(place: int, value: Scalar) -> Scalar:
            if fits(value, target):
                return value
            options = [-value, place % 100]
            return next(one for one in map(make.dtype.cast, options) if fits(one, target))

        substitute(flattened(case.inputs), inside)
    return case


def ties_of(target: DType) -> list[float]:
    """Halfway between neighbours, of which the lower has an even or an odd last bit."""
    if target.kind != "float" or target is FLOAT64:
        return []
    finite = np.array([value for value in sweep(target) if 0 <= value < math.inf])
    some = np.concatenate([finite[:: len(finite) // _MOST_TIES | 1], np.abs(landmarks(target))])
    exponents = np.frexp(np.maximum(some[some < math.inf], target.smallest_normal))[1]
    return list((some[some < math.inf] + np.ldexp(0.5, exponents - target.precision)).tolist())


@cache
def edges(source: DType, target: DType) -> list[Scalar]:
    if source.kind == "float" and source.size <= 2:
        values = sweep(source)
    elif source.kind == "float":
        beside = np.outer(ties_of(target), [1, -1]).reshape(-1, 1) * (
            1 + np.array([0, 2, -2]) * source.unit_roundoff
        )
        with np.errstate(over="ignore"):
            values = [*rounded_to(source, beside).ravel().tolist(), *landmarks(source)]
        values += sweep(source)[::31] + sweep(source)[-14:]
    else:
        powers = [2**bits + step for bits in range(64) for step in (0, -1)]
        centres = [*range(2**8), *powers, *(int(tie) for tie in ties_of(target) if tie % 1 == 0)]
        nearby = dict.fromkeys(
            sign * (n + step) for n in centres for step in (0, 1, -1) for sign in (1, -1)
        )
        values = [value for value in nearby if source.lowest <= value <= source.largest]
    return [value for value in values if fits(value, target)]


def _each_target(chance: random.Random, dtype: DType) -> list[list[int]]:
    return [[number, *whole_of(edges(dtype, target))] for number, target in enumerate(TARGETS)]


@suite.covering(_each_target, dtypes=SOURCES, possible=SOURCES)
def every_target(make: Maker) -> Case:
    """To each dtype: every 8- or 16-bit float, or else ties, the ends of ranges and every NaN."""
    target = make.choice(TARGETS)
    values = part_of(make, edges(make.dtype, target))
    return make.case(make.holding((len(values),), values), dtype=target.name)


@suite.scenario(dtypes=FLOAT8, possible=FLOAT8, layouts=["contiguous", "gapped", "column_major"])
def from_float8(make: Maker) -> Case:
    """Small tensors of a float8 dtype, which may be strided."""
    return any_shape(make)


suite.scenario()(rank_zero)
