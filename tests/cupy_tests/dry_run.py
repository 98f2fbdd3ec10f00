"""What runs in the process whose CuPy has host memory for a device. No value is ever judged."""

import os
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice

import numpy as np
from host_device import HostDevice

from opconform.backends.loading import Target, load
from opconform.conformance.cases.layouts import parts_of
from opconform.conformance.cases.packed import Packed, pack_inputs
from opconform.conformance.cases.scenario import Recipe, Trial
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.cases.values import ORDINARY
from opconform.conformance.judge.form import form_symptom, match_outputs
from opconform.conformance.run.known.entries import entries_for, entry_covering
from opconform.conformance.run.options import Options
from opconform.conformance.worker.messages import Request, Symptom
from opconform.conformance.worker.worker import activated
from opconform.reports.records import CellId, Column
from opconform.spec.case import expectation_of
from opconform.spec.members import flattened
from opconform.spec.parameters import INDEX_RANGE
from opconform.spec.registry import kernel_named
from opconform.spec.rules import Rule

IS_THOROUGH = bool(os.environ.get("OPCONFORM_COMPILE_ALL"))
CASES_PER_CELL = 24 if IS_THOROUGH else 3


@dataclass
class Outcome:
    unexpected: dict = field(default_factory=dict)  # from a cell to its first symptom
    unmet: set = field(default_factory=set)  # the places of known failures whose case passes
    called: set = field(default_factory=set)  # a dtype with the layout of an input
    launches: int = 0
    products: int = 0  # calls of cuBLAS


@cache
def device():
    return HostDevice(every_geometry=IS_THOROUGH)


def caller_of(name):
    device()
    target = Target(name)
    return activated(load(target), "cuda", target.calling)


def dry_run(kernel_name, backend="cupy", function=None, only=None):
    """Call a kernel in each scenario, or in `only` one. `function` replaces it."""
    host, caller, kernel = device(), caller_of(backend), kernel_named(kernel_name)
    function = function or caller.backend.kernels[kernel_name]
    column = Column(backend, "cuda", "cupy", caller.backend.versions()["cupy"])
    known = entries_for(Target(backend), column, Options())
    host.launches = host.products = 0
    outcome = Outcome()
    for recipe in recipes_of(kernel, only):
        dtype = recipe.dtype.name
        if caller.backend.unsupported(kernel_name, dtype):
            continue
        cell = CellId(backend, "cuda", kernel_name, recipe.scenario.name, dtype)
        for number, trial in enumerate(trials_of(recipe)):
            caller.backend.kernels = {kernel_name: partial(reading, trial, number, function)}
            layouts = [parts_of(x.layout)[0] for x in flattened(trial.case.inputs)] or [None]
            outcome.called |= {(dtype, layout) for layout in layouts}
            for symptom in symptoms_of(caller, trial):
                if not entry_covering(known, cell, *symptom):
                    outcome.unexpected.setdefault(str(cell), symptom)
    outcome.launches, outcome.products = host.launches, host.products
    for entry in known:
        if entry.case.kernel is kernel:
            trial = Trial(entry.case, expectation_of(entry.case))
            caller.backend.kernels = {kernel_name: partial(reading, trial, 0, function)}
            if not any(entry.describes(*symptom) for symptom in symptoms_of(caller, trial)):
                outcome.unmet.add(entry.place)
    return outcome


def recipes_of(kernel, only):
    return [
        Recipe(kernel, scenario, dtype)
        for name, scenario in scenarios_of(kernel).items()
        if scenario.order != "huge" and only in (None, name)
        for dtype in kernel.dtypes
        if dtype in (scenario.possible if is_in_every_dtype(scenario) else scenario.usual)
    ]


def is_in_every_dtype(scenario):
    """Others keep the default plan's: large ones, and those about values, which nothing reads."""
    return scenario.is_small and (IS_THOROUGH or scenario.values is ORDINARY)


def trials_of(recipe):
    """Large cases are dear to build, so a cell of them gives fewer."""
    count = CASES_PER_CELL if recipe.scenario.is_small else CASES_PER_CELL // 3
    return islice(CaseStream(recipe, 0, examples=count + 1).planned(), count)


def awaited(trial, number):
    """What a kernel is told when it waits for a number from the device."""
    name, expected = trial.case.kernel.name, trial.expected
    if name == "prod_grad.compatible":
        return number % 3  # each branch in turn
    if isinstance(expected, Rule):
        return int(expected is INDEX_RANGE)  # whether an index is outside its axis
    return expected["out"].shape[0] if name == "nonzero" else 0


def reading(trial, number, function, /, *tensors, **attrs):
    device().scalar = awaited(trial, number)
    try:
        return function(*tensors, **attrs)
    finally:
        device().scalar = None


def symptoms_of(caller, trial):
    case, expected = trial.case, trial.expected
    inputs = pack_inputs(case.kernel.inputs, case.inputs)
    reply = caller.call(
        Request(case.kernel.name, inputs, case.attrs, {"out": Packed("int64", (), b"")})
    )
    misuses, device().misuses = device().misuses, []
    symptoms = [*reply.symptoms, *(Symptom("crash", misuse) for misuse in misuses)]
    if isinstance(expected, Rule):
        # Only the check of an input may refuse it, and not the compiler.
        refusals = [s for s in symptoms if s.kind == "raised" and "Compile" not in s.message]
        return [] if refusals else symptoms or [Symptom("accepted_invalid", expected.name)]
    if reply.returned is None:
        return symptoms
    outputs = match_outputs(expected, reply.returned)
    if isinstance(outputs, Symptom):
        return [*symptoms, outputs]
    return [*symptoms, *filter(None, (form_symptom(*output) for output in outputs))]


def around_the_kernels():
    """What the backend answers outside a kernel's call."""
    backend = caller_of("cupy").backend
    long = backend.cycled(backend.from_numpy(np.ones(3, "float16"), "cuda"), 10)
    picked = backend.pick(long.reshape(2, 5), [np.array([0, 1, 1]), np.array([4, 0, 2])])
    absences = backend.absent("cuda"), backend.absent("cuda:1")
    sizes = long.shape, picked.shape, picked.dtype.name, backend.free_memory("cuda")
    return absences, sizes, backend.hardware("cuda")


def adding_an_axis(x, y):
    return (x * y)[None]


def widening(x, y):
    return (x * y).astype("complex128")


def miswritten(x, y):
    import cupy

    return cupy.ElementwiseKernel("T x, T y", "T z", "z = x * undeclared", "miswritten")(x, y)
