"""How permute_dims, pad, tril and rope complete the plans of their family."""

import math

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import allowed_length, folded
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import past_a_value, signed, wide_integer
from opconform.conformance.scenarios.families.calls import (
    OVERFLOWING,
    CallPlan,
    builds,
    typed_call,
)
from opconform.conformance.scenarios.families.shapes import any_shape, rank_zero
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOATS
from opconform.spec.indexing import padded
from opconform.spec.registry import shipped

suite = Suite(*shipped("permute_dims", "pad", "tril", "rope"))
_MOST_PADDED = 2**12  # elements, up to which every axis may grow


@builds("permute_dims")
def in_any_order(make: Maker, plan: CallPlan) -> Case:
    rank = len(plan.shape)
    order = make.sample(range(rank)[::-1], rank)
    plan.attrs["axes"] = [axis - rank * (make.integer(0, 3) == 3) for axis in order]
    return typed_call(make, plan)


suite.scenario(only=["permute_dims"])(rank_zero)


@suite.invalid("every_axis")
def too_few_axes(make: Maker) -> Case:
    case = any_shape(make)
    case.attrs["axes"] = case.attrs["axes"][1:]
    return case


def with_one_axis_changed(make: Maker) -> Case:
    case = any_shape(make)
    axes = case.attrs["axes"]
    axes[make.integer(0, len(axes) - 1)] = make.integer(-len(axes) - 1, len(axes))
    return case


suite.invalid("axis_range")(with_one_axis_changed)
suite.invalid("axis_distinct")(with_one_axis_changed)


@builds("pad")
def with_any_margins(make: Maker, plan: CallPlan) -> Case:
    is_small = math.prod(length + 2 for length in plan.shape) <= _MOST_PADDED
    for side in ("before", "after"):
        plan.attrs[side] = [make.integer(0, 2) * (is_small or n > 8) for n in plan.shape]
    plan.attrs["value"] = make.values(1)[0]
    return typed_call(make, plan)


@suite.sized(only=["pad"], longest=4100)
def wide_margin(make: Maker, count: int) -> Case:
    """The padding on one side is far longer than x, and there may be some on the other."""
    margins = make.sample([[make.integer(0, 2) for _ in range(2)], make.sample([0, count], 2)], 2)
    x, value = make.tensor(make.shape((2, 2), (1, 3))), make.values(1)[0]
    return make.case(x, before=margins[0], after=margins[1], value=value)


@suite.scenario(only=["pad"], dtypes=FLOATS[:3], possible=FLOATS)
def rounded_value(make: Maker) -> Case:
    """The value lies between two of the dtype's, and must become the nearer."""
    value = past_a_value(make, make.choice([0.75, 0.25, 0.5]))
    return make.case(make.tensor((make.integer(1, 3),)), before=[1], after=[1], value=value)


@builds("tril")
def at_any_diagonal(make: Maker, plan: CallPlan) -> Case:
    plan.shape = padded(plan.shape, 2)
    rows, columns = plan.shape[-2:]
    plan.attrs["k"] = make.choice([0, 1, -1, columns - make.integer(0, rows + columns)])
    return typed_call(make, plan)


@suite.enumerated(only=["tril"])
def far_diagonal(make: Maker) -> Case:
    """k lies around the ends of int32 or int64."""
    return make.case(make.tensor(make.shape((2, 2), (1, 3))), k=wide_integer(make, signed(make, 1)))


@builds("rope", copies=False, without=OVERFLOWING)
def with_whole_pairs(make: Maker, plan: CallPlan) -> Case:
    *leading, dim = folded(plan.shape, 4)
    is_named = "dim" in make.preconditions.dims
    pairs = dim if dim < 8 and not is_named else (dim + 1) // 2
    pairs = allowed_length(make, "dim", 2 * pairs) // 2
    pairs = allowed_length(make, "pairs", pairs)
    plan.shape, plan.lengths, plan.terms = (*leading, 2 * pairs), {"pairs": pairs}, 2
    return typed_call(make, plan)


@suite.scenario(only=["rope"], dtypes=["float32", "bfloat16"])
def head_lengths(make: Maker) -> Case:
    """Heads have the lengths that models use, up to 256, and there may be many."""
    dim = make.choice([8, 24, 32, 40, 64, 80, 96, 128, 160, 192, 256])
    return with_whole_pairs(
        make, CallPlan((make.integer(1, 2), make.choice([1, 3, 9]), make.integer(1, 3), dim))
    )
