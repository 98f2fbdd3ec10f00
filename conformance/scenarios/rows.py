"""How the losses and the norms complete the plans of their family."""

import math

from opconform.backends.host import HostArray
from opconform.conformance.cases.ladder import FEW_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import allowed_attribute, folded
from opconform.conformance.cases.suite import Suite
from opconform.conformance.cases.values import COUNTING
from opconform.conformance.scenarios.families.calls import (
    CallPlan,
    PlanBuilder,
    builds,
    ignore_some,
    typed_call,
)
from opconform.conformance.scenarios.families.lines import in_short_lines, place_in
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOATS
from opconform.spec.indexing import with_entry
from opconform.spec.members import flattened
from opconform.spec.registry import shipped

_FEW_ROWS = 8


def seldom_shorter_than(least: int) -> PlanBuilder:
    """For a kernel whose result is 0 in shorter lines, where it has no bit to check."""

    def build(make: Maker, plan: CallPlan) -> Case:
        shape, axis = plan.shape, plan.axis % max(len(plan.shape), 1)
        if shape and 0 < shape[axis] < least and (max(shape) > _FEW_ROWS or make.integer(0, 5)):
            longest = shape.index(max(shape))
            shape = with_entry(
                shape, longest, shape[longest] // (least if shape[longest] > 2**17 else 1)
            )
            plan.shape = with_entry(shape, axis, least)
        return typed_call(make, plan)

    return build


builds("log_softmax", "softmax_grad", "rms_norm_grad")(seldom_shorter_than(2))


def _vary_long_lines(make: Maker, plan: CallPlan) -> None:
    """For an exact sum they would hold only ones, which less their mean leave no bit to check."""
    if make.scenario.values is COUNTING:
        plan.terms = 1


@builds("layer_norm_grad")
def of_lines_with_a_spread(make: Maker, plan: CallPlan) -> Case:
    _vary_long_lines(make, plan)
    return seldom_shorter_than(3)(make, plan)


@builds("cross_entropy", "cross_entropy_grad")
def with_labels(make: Maker, plan: CallPlan) -> Case:
    """Labels lie at the edges of blocks, and some are ignored. ignore_index may be a class."""
    rows, classes = folded(plan.shape, 2)
    if classes == 1 and rows > _FEW_ROWS:  # with one class every loss is 0, and has no bits
        plan.shape = (rows, classes := 2)
    ignored = make.choice([-100, -1, 0, max(classes - 1, 0), classes])
    plan.attrs["ignore_index"] = ignored = allowed_attribute(make, "ignore_index", ignored)
    case = typed_call(make, plan)
    logits, labels, *_ = flattened(case.inputs)
    rows, classes = logits.shape
    if rows <= _FEW_ROWS and classes:
        labels.data = [place_in(make, classes) for _ in range(rows)]
    ignore_some(make, labels, ignored)
    return case


def below_finite_masks(make: Maker, lines: HostArray) -> HostArray:
    """Values lie below the usual stand-ins for -inf, as far as bits are left, beside a mask."""
    lines -= min(make.choice([2e4, 1e5]), make.dtype.largest * 0.9)
    if lines.shape[1] > 1 and make.boolean():
        lines[0, place_in(make, lines.shape[1])] = -math.inf
    return lines


_of_logits = shipped("softmax", "log_softmax", "logsumexp", "cross_entropy", "cross_entropy_grad")
Suite(*_of_logits).scenario(dtypes=FLOATS, cases=FEW_CASES)(in_short_lines(below_finite_masks))


@builds("layer_norm")
def with_weight_and_bias(make: Maker, plan: CallPlan) -> Case:
    plan.may_omit = False
    _vary_long_lines(make, plan)
    return typed_call(make, plan)


@Suite(*shipped("layer_norm")).scenario(dtypes=())
def absent_inputs(make: Maker) -> Case:
    """weight or bias may be None. Few fused kernels allow that, so it runs only if named."""
    return typed_call(make, CallPlan(make.shape((1, 3), (1, 7), 60)))
