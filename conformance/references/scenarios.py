"""The scenarios of a kernel that was made of a reference. What it computes decides which."""

import math
from typing import cast

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases import ladder
from opconform.conformance.cases.ladder import FEW_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import allowed_length, allowed_lengths, folded
from opconform.conformance.cases.suite import family
from opconform.conformance.references.errors import ReferenceRaised
from opconform.conformance.references.kernel import ReferenceKernel
from opconform.conformance.references.work import largest_step
from opconform.conformance.scenarios.families import contract
from opconform.conformance.scenarios.families.calls import (
    SHORT,
    CallPlan,
    builds,
    call,
    first_role,
    suite_of,
    typed_call,
)
from opconform.conformance.scenarios.families.elementwise import elementwise
from opconform.conformance.scenarios.families.lines import place_in, with_hazard
from opconform.conformance.scenarios.families.normalise import normalise
from opconform.spec.case import Case
from opconform.spec.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOATS, INT32, INT64
from opconform.spec.formulas.formula import elements_in
from opconform.spec.formulas.nodes import Product, Several
from opconform.spec.formulas.reductions import Contraction, Each
from opconform.spec.kernel import Kernel
from opconform.spec.members import flattened

_LARGEST_STEP = 2**22  # elements, which leaves room for the largest tensors of the usual plan
_SURELY_AFFORDABLE = 2**8


def complete(make: Maker, plan: CallPlan) -> Case:
    """A plan speaks of the first input. Its long axis may go to any other, so that all meet one."""
    kernel, first = cast(ReferenceKernel, make.kernel), first_role(make.kernel)
    shape = (
        plan.shape
        if first.has_leading or not plan.shape
        else folded(plan.shape, len(first.names) or 1)
    )
    leading = shape[: max(len(shape) - len(first.names), 0)] if first.has_leading else ()
    lengths = dict(zip(reversed(first.names), reversed(shape), strict=False)) | plan.lengths
    others = [axis for axis in kernel.named_axes if axis not in lengths]
    lengths |= {axis: make.integer(1, SHORT) for axis in others}
    longest = max(lengths, key=lengths.__getitem__, default="")
    takers = [
        longest,
        longest,
        *others,
        *first.names[:-2],
        *kernel.named_axes * longest.isdecimal(),
    ]
    if (takers := [axis for axis in takers if axis in kernel.named_axes]) and not plan.lengths:
        taker = make.choice(takers)
        lengths[longest], lengths[taker] = lengths[taker], lengths[longest]
        if taker in first.names[:-2]:
            plan.axis = first.names.index(taker) - len(first.names)
    lengths = allowed_lengths(make, {axis: lengths[axis] for axis in kernel.named_axes})
    leading = _shorten(make, lengths, leading)
    plan.shape, plan.lengths = (
        (*leading, *(int(lengths.get(axis, axis)) for axis in first.names)),
        lengths,
    )
    plan.terms = max(plan.terms, *lengths.values(), 1) if plan.terms > 1 else 1
    case = typed_call(make, plan)
    for tensor in flattened(case.inputs):
        tensor.dtype = INT64 if tensor.dtype is INT32 else tensor.dtype  # as torch wants labels
    return case


def _shorten(make: Maker, lengths: dict[str, int], leading: tuple[int, ...]) -> tuple[int, ...]:
    """Halve the longest axis until the reference is affordable. It gives the leading axes."""
    kernel = cast(ReferenceKernel, make.kernel)
    while math.prod([*leading, *lengths.values()]) > _SURELY_AFFORDABLE:
        inputs = kernel.blanks(lengths, leading, make.dtype)
        try:
            work = largest_step(kernel.reference.arrays(inputs))
        except ReferenceRaised:  # which the case itself then reports
            break
        if max(work, *(math.prod(one.shape) for one in inputs.values())) <= _LARGEST_STEP:
            break
        halved = {axis: allowed_length(make, axis, n // 2 + 1) for axis, n in lengths.items()}
        axis = max(
            (one for one in halved if halved[one] < lengths[one]),
            key=lengths.__getitem__,
            default="",
        )
        if max(leading, default=0) > max(lengths.get(axis, 0), 2) and not make.preconditions.dims:
            leading = tuple(n // 2 + 1 if n == max(leading) else n for n in leading)
        elif axis:
            lengths[axis] = halved[axis]
        else:
            break
    return leading


def tiles(make: Maker) -> Case:
    """Every axis spans several tiles, and ends in a whole one or a ragged one."""
    axes = cast(ReferenceKernel, make.kernel).named_axes
    lengths = {axis: make.choice(ladder.TILED) for axis in axes}
    first = first_role(make.kernel)
    leading = (make.choice(ladder.TILED),) * first.has_leading
    shape = (*leading, *(int(lengths.get(axis, axis)) for axis in first.names))
    return call(make, CallPlan(shape, lengths=lengths, terms=2))


def _mostly_units(make: Maker, lines: HostArray) -> HostArray:
    units = np.where(lines < 0, -1.0, 1.0)
    for line in units:
        for factor in (3, 0.5, 1.25):
            line[place_in(make, len(line))] *= factor
    return units


def long_products(make: Maker, length: int) -> Case:
    """Nearly all values are 1 or -1, so that no order of a long product leaves the range."""
    return with_hazard(make, _mostly_units, length, make.integer(1, 3))


@family
def reference(kernel: Kernel) -> None:
    kernel = cast(ReferenceKernel, kernel)
    builds(kernel)(complete)
    roots = [array.root for array in kernel.reference.arrays(kernel.example)]
    elements = list(elements_in(*roots))
    steps = set(map(type, elements))
    (normalise if Each in steps else elementwise)(kernel)
    suite, narrow = suite_of(kernel), [FLOAT16, BFLOAT16]
    if Each in steps:
        suite.scenario(dtypes=[FLOAT32, *narrow], possible=FLOATS, cases=FEW_CASES)(tiles)
    if any(type(one) is Product and isinstance(one.operands[0], Several) for one in elements):
        suite.sized()(long_products)
    if Contraction in steps and _first_two_share_an_axis(kernel):
        suite.sized(longest=contract.LONGEST_SUM)(contract.long_sums)
        suite.scenario(dtypes=FLOATS, possible=FLOATS)(contract.one_hot)
        suite.scenario(dtypes=narrow, possible=narrow)(contract.large_partial_sums)


def _first_two_share_an_axis(kernel: Kernel) -> bool:
    """As the factors of a product do. The scenarios of products give the last such any length."""
    first, *second = list(kernel.inputs.values())[:2]
    shared = [axis for axis in first.role.names if second and axis in second[0].role.names]
    return bool(shared) and not shared[-1].isdecimal() and first.is_data and second[0].is_data
