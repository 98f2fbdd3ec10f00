"""How take_along_axis and index_add complete the plans of their family."""

import math

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import allowed_length
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.families.calls import (
    OVERFLOWING,
    SHORT,
    CallPlan,
    builds,
    steer,
    typed_call,
    with_line,
)
from opconform.conformance.scenarios.families.index import PICKS, picking
from opconform.spec.case import Case
from opconform.spec.indexing import with_entry
from opconform.spec.registry import shipped

suite = Suite(*shipped("take_along_axis", "index_add"))
_MOST_SHARES = 2**21  # The formula of index_add asks each element about each index.


@builds("take_along_axis")
def with_a_line_of_indices(make: Maker, plan: CallPlan) -> Case:
    picks = plan.lengths.get(PICKS, make.integer(1, SHORT))
    plan.shapes["indices"] = with_entry(plan.shape, plan.axis % len(plan.shape), picks)
    return typed_call(make, plan)


@suite.invalid("same_rank")
def other_rank(make: Maker) -> Case:
    shapes = make.sample([(2, 2), make.choice([(2,), (2, 2, 2)])], 2)
    return typed_call(make, CallPlan(shapes[0], shapes={"indices": shapes[1]}))


@builds("index_add", copies=False, without=[*OVERFLOWING, "past_2_24"])
def with_a_source(make: Maker, plan: CallPlan) -> Case:
    """In a large case either x or the source is short along the axis."""
    axis, picks = plan.axis % len(plan.shape), plan.lengths.get(PICKS, make.integer(1, SHORT))
    picks = allowed_length(make, PICKS, picks)
    length, across = plan.shape[axis], math.prod(with_entry(plan.shape, axis, 1))
    if across * length * picks > _MOST_SHARES:
        longer = max(length, picks)
        shorter = max(_MOST_SHARES // (across * longer), 2)
        is_source_long = picks > length or (picks == length and make.boolean())
        length, picks = (
            (min(shorter, length), picks) if is_source_long else (length, min(shorter, picks))
        )
    plan.shape, plan.lengths[PICKS] = with_entry(plan.shape, axis, length), picks
    steer(make, plan)
    picks = plan.lengths[PICKS]
    plan.shapes["source"], plan.terms = (
        with_entry(plan.shape, axis, picks),
        picks // (length or 1) + 2,
    )
    return typed_call(make, plan)


@suite.long_sums(only=["index_add"])
def few_targets(make: Maker, count: int) -> Case:
    """Many slices of 16-bit values are added to one or two."""
    return picking(make, with_line(make, make.integer(1, 2), (make.integer(1, 2),)), count)


@suite.invalid("source_shape")
def other_count(make: Maker) -> Case:
    picks, slices = make.sample([2, 3, 4], 2)
    return typed_call(make, CallPlan((3,), lengths={PICKS: picks}, shapes={"source": (slices,)}))
