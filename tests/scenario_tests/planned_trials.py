"""The planned cases of a cell."""

from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.cases.suite import scenarios_of
from opconform.spec.dtypes import FLOAT32
from opconform.spec.registry import all_kernels, kernel_named

# Kernels of one family with like inputs share their builders, so the first stands for them all.
_ALIKE = {
    (k.family, *(one.is_list for one in k.inputs.values())): name
    for name, k in reversed(all_kernels().items())
    if k.inputs
}
WITH_INPUTS = sorted(_ALIKE.values())


def stream_of(kernel, name, dtype=None, seed=0, **more):
    kernel = kernel_named(kernel)
    scenario = scenarios_of(kernel)[name]
    dtype = dtype or next(d for d in (FLOAT32, *kernel.dtypes[::-1]) if d in scenario.possible)
    return CaseStream(Recipe(kernel, scenario, dtype), seed, **more)


def planned(*cell, **more):
    return list(stream_of(*cell, **more).planned())
