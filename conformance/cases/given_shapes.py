"""The scenario of the shapes that the user gives: the kernel's own builder, held to each."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from opconform.conformance.cases import values
from opconform.conformance.cases.adapting import steered
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.scenario import Builder, Scenario
from opconform.conformance.cases.suite import scenarios_of
from opconform.reports.records import GIVEN_SHAPES
from opconform.spec.case import Case
from opconform.spec.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from opconform.spec.kernel import Kernel
from opconform.spec.parameters import AxisKind

_ABOUT = "Each --shape, with ordinary values, small integers, a few spikes and negative values."
# Each is a pool, so that a record can say in a few bytes how to build a tensor of any size.
_VALUES = (values.ORDINARY, values.SMALL_INTEGERS, values.SPIKES, values.NEGATIVE)
_ALONG_AN_AXIS = ("reduce", "scan", "order", "normalise")


def given_shapes(kernel: Kernel, shapes: Sequence[Mapping[str, int]] = ()) -> Scenario:
    general = next(iter(scenarios_of(kernel).values()))
    usual = [dtype for dtype in (FLOAT32, FLOAT16, BFLOAT16) if dtype in kernel.dtypes]
    return Scenario(
        GIVEN_SHAPES,
        _ABOUT,
        partial(_of_given_shape, general.build),
        usual=usual or kernel.dtypes[:1],
        possible=general.possible,
        order="covering",
        starts=partial(_whole_lengths, shapes),
        is_general=True,
        needs_each_start=True,
    )


def _whole_lengths(
    shapes: Sequence[Mapping[str, int]], chance: random.Random, dtype: DType
) -> Iterator[list[int]]:
    for family in range(len(_VALUES)):
        for number, shape in enumerate(shapes):
            yield [number, *shape.values(), family]  # a step past the last stands for the last


def _of_given_shape(build: Builder, make: Maker) -> Case:
    """Each length is a decision up to the given one, so that a failure can shrink."""
    given, kernel = make.preconditions, make.kernel
    shape = {
        axis: _up_to(make, given.lengths_of(axis), length)
        for axis, length in make.choice(given.shapes).items()
    }
    if kernel.family == "attention" and "heads" in shape and "kv_heads" not in given.dims:
        shape.setdefault("kv_heads", shape["heads"])
    last = {
        name: -1 if kind is AxisKind.ONE else [-1]
        for name, kind in kernel.axes.items()
        if kernel.family in _ALONG_AN_AXIS
    }
    held = replace(
        given,
        dims={**given.dims, **{axis: (length,) for axis, length in shape.items()}},
        attrs={**last, **given.attrs},
    )
    scenario = replace(make.scenario, values=make.choice(_VALUES))
    return steered(make.going_on(scenario, held), build)


def _up_to(make: Maker, allowed: Sequence[int], length: int) -> int:
    last = allowed.index(length)
    return allowed[make.integer(min(int(allowed[0] == 0), last), last)]
