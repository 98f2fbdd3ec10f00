"""What the reductions and topk have beyond the scenarios of their families."""

import math
import random

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import values_of
from opconform.conformance.cases.ladder import FEW_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import allowed_attribute
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.families.calls import CallPlan, builds, typed_call, with_line
from opconform.conformance.scenarios.families.lines import in_short_lines, place_in, with_hazard
from opconform.conformance.scenarios.families.shapes import empty_axis
from opconform.conformance.scenarios.rows import seldom_shorter_than
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOATS, DType
from opconform.spec.indexing import with_entry
from opconform.spec.members import flattened
from opconform.spec.registry import shipped

suite = Suite(*shipped("sum", "mean", "cumsum", "logsumexp", "max", "min", "argmax", "topk"))
_LONGEST_SUM = 2**20 + 77
_MOST_PICKED = 2**18  # by topk, over all lines

# The mean of values that cancel has no bit to check.
builds("mean", without=["cancelling"])(typed_call)
builds("sum", without=["small_spread", "far_below_zero", "constant_lines"])(typed_call)


@builds("var", without=["constant_lines"])
def of_varying_lines(make: Maker, plan: CallPlan) -> Case:
    """The variance of equal values has no bit to check, and a broadcast axis has only those."""
    case = seldom_shorter_than(2)(make, plan)
    (x,) = flattened(case.inputs)
    if x.size and x.layout.startswith("broadcast") and make.integer(0, 7):
        varying = [axis for axis in range(x.rank) if np.diff(values_of(x), axis=axis).any()]
        case.attrs["axis"] = varying or case.attrs["axis"]
    return case


def _whole_length(chance: random.Random, dtype: DType) -> list[list[int]]:
    return [[_LONGEST_SUM - 1]]


@suite.covering(_whole_length, dtypes=FLOATS[:3], possible=FLOATS, only=["sum", "cumsum"])
def million_terms(make: Maker) -> Case:
    """A million small integers that mostly cancel, so that one lost term shows even in 16 bits."""
    plan = with_line(make, make.integer(1, _LONGEST_SUM), ())
    plan.data = lambda _, shape: make.picked(shape, [1.0, -1.0])
    return typed_call(make, plan)


def _three_terms(make: Maker, lines: HostArray) -> HostArray:
    lines[...] = 0
    lines[:, [0, place_in(make, lines.shape[1]), -1]] = 1024
    return lines


@suite.covering(_whole_length, dtypes=FLOATS[:3], possible=FLOATS, only=["mean"])
def lone_terms(make: Maker) -> Case:
    """A million zeros hold the first term, the last and one more, so that a lost one shows."""
    return with_hazard(make, _three_terms, make.integer(1, _LONGEST_SUM), 1)


def nothing_but_masks(make: Maker, lines: HostArray) -> HostArray:
    """The first line is all -inf, or all but one value, and another may hold +inf."""
    lines[0] = -math.inf
    lines[-1, place_in(make, lines.shape[1])] = make.choice([-math.inf, 1, math.inf])
    return lines


suite.scenario(dtypes=FLOATS, only=["logsumexp"], cases=FEW_CASES)(
    in_short_lines(nothing_but_masks)
)
suite.invalid("some_element")(empty_axis)


@builds("topk")
def with_any_k(make: Maker, plan: CallPlan) -> Case:
    """Of none, one, a few, any number, half or all."""
    length = plan.shape[plan.axis]
    if 0 < length < (fixed := allowed_attribute(make, "k", 0)):
        plan.shape = with_entry(plan.shape, plan.axis % len(plan.shape), length + fixed - 1)
    most = min(length, max(_MOST_PICKED * length // max(math.prod(plan.shape), 1), 1))
    options = [1, make.integer(0, 8), make.integer(0, most), most // 2 + 1, most]
    plan.attrs["k"], plan.terms = min(make.choice(options), most), 1
    return typed_call(make, plan)


@builds("max", "min", "argmax", "sort")
def of_varied_values(make: Maker, plan: CallPlan) -> Case:
    """Nothing is added up, so long lines need not have small integers."""
    plan.terms = 1
    return typed_call(make, plan)


@suite.invalid("k_range")
def k_out_of_range(make: Maker) -> Case:
    length = make.integer(1, 3)
    return typed_call(make, CallPlan((2, length), attrs={"k": make.choice([length + 1, -1])}))
