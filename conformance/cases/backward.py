"""The scenarios of a backward pass: the forward's, with out_grad and a choice of gradients."""

import math
import random
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases import values
from opconform.conformance.cases.adapting import steered
from opconform.conformance.cases.arrays import ArrayData, Deal, array_of
from opconform.conformance.cases.choices import Seeded
from opconform.conformance.cases.layouts import OWN_STORAGE
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.overlaps import periodic
from opconform.conformance.cases.preconditions import Preconditions, Unmet
from opconform.conformance.cases.scenario import Builder, Recipe, Scenario, Trial
from opconform.spec.backward import OUT_GRAD, REQUIRES_GRAD, BackwardKernel
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT16, FLOAT32, FLOATS
from opconform.spec.formulas.formula import Output
from opconform.spec.formulas.slopes import NotDifferentiable
from opconform.spec.kernel import Inputs
from opconform.spec.members import flattened
from opconform.spec.rules import Unspecified
from opconform.spec.tensor import Tensor

# These are about values that a backward pass is not given.
_WILD = {values.NAN, values.UNUSUAL_NAN, values.INFINITY, values.SPECIAL_MIX}
_WILD |= {values.SUBNORMAL, values.TINY, values.HUGE, values.TINY_AND_HUGE}
OWN_SCENARIOS = _STRIDED, _OF_SUM = "strided_out_grad", "out_grad_of_sum"
_TRIES = 60  # of a first case, before a kernel is taken to have no gradient


def backward_scenarios(forward: Mapping[str, Scenario]) -> Iterator[Scenario]:
    for one in forward.values():
        if not (one.rule or one.order == "huge" or one.values in _WILD):
            yield replace(one, build=_with_out_grad(one.build), accumulate=None)
    if general := forward.get("random"):
        general = replace(general, usual=[FLOAT32], medium_cases=6, long_cases=0)
        yield replace(
            general,
            name=_STRIDED,
            about="out_grad alone is strided, whatever --layout says, since autograd lays it out.",
            build=_with_out_grad(general.build, OWN_STORAGE[1:]),
            shows=_has_strided_out_grad,
        )
        yield replace(
            general,
            name=_OF_SUM,
            about="out_grad is one value with strides of 0, as out.sum().backward() gives it.",
            build=_with_out_grad(general.build, is_constant=True),
            shows=_has_strided_out_grad,
        )


def reason_for_no_gradient(recipe: Recipe) -> str | None:
    """Given a general scenario of a backward pass."""
    chance = random.Random(0)
    try:
        if any(recipe.trial(Seeded(chance), 0) for _ in range(_TRIES)):
            return None
    except NotDifferentiable as reason:
        return str(reason)
    return "no call of it was found that takes floats and returns one"


def every_gradient_first(trials: Iterator[Trial], recipe: Recipe) -> Iterator[Trial]:
    """Or a backend that runs only the first few might never be asked for some gradient."""
    kernel, put_off = recipe.kernel, []
    if isinstance(kernel, BackwardKernel) and REQUIRES_GRAD not in recipe.preconditions.attrs:
        for trial in trials:
            if trial.case.attrs[REQUIRES_GRAD] == _present(kernel, trial.case.inputs):
                yield trial
                break
            put_off.append(trial)
    yield from put_off
    yield from trials


def _present(kernel: BackwardKernel, inputs: Inputs) -> list[str]:
    return [name for name in kernel.variables if inputs.get(name)]


def _has_strided_out_grad(case: Case) -> bool:
    return any(one.size > 1 for one in flattened({OUT_GRAD: case.inputs[OUT_GRAD]}))


def _with_out_grad(
    build: Builder, layouts: tuple[str, ...] = (), *, is_constant: bool = False
) -> Builder:
    def backward_case(make: Maker) -> Case:
        kernel, given = make.kernel, make.preconditions
        assert isinstance(kernel, BackwardKernel)
        fixed = {name: one for name, one in given.attrs.items() if name != REQUIRES_GRAD}
        ahead = copy(make)
        ahead.kernel, ahead.preconditions = kernel.forward, replace(given, attrs=fixed)
        case = steered(ahead, build)
        inputs = dict(case.inputs)
        for number, name in enumerate(name for name in kernel.variables if name in inputs):
            has_masks, value = kernel.takes_masks and number == 0, inputs[name]
            inputs[name] = (
                list(map(_tamed, value)) if isinstance(value, list) else _tamed(value, has_masks)
            )
        try:
            outputs = kernel.float_outputs(inputs, case.attrs)
        except Unspecified:
            raise Unmet from None
        terms = max((length for one in flattened(inputs) for length in one.shape), default=1)
        grads = [_out_grad(ahead, one, terms, layouts, is_constant) for one in outputs]
        inputs[OUT_GRAD] = grads if kernel.takes_list(OUT_GRAD) else grads[0]
        wanted = given.attrs.get(REQUIRES_GRAD) or _some_of(make, _present(kernel, inputs))
        return Case(kernel, inputs, case.attrs | {REQUIRES_GRAD: list(wanted)})

    return backward_case


def _some_of(make: Maker, names: list[str]) -> list[str]:
    """All of them, half of the time."""
    if not names:
        raise Unmet
    if len(names) == 1 or not make.boolean():
        return names
    chosen = make.integer(1, 2 ** len(names) - 2)
    return [name for number, name in enumerate(names) if chosen >> number & 1]


def _out_grad(
    make: Maker, output: Output, terms: int, layouts: tuple[str, ...], is_constant: bool
) -> Tensor:
    own = make.scenario.layouts
    if layouts or "shared" in own:  # Autograd never gives out_grad the storage of an input.
        given = Preconditions() if layouts else make.preconditions
        make = make.going_on(replace(make.scenario, layouts=layouts), given)
    make.dtype, data = output.dtype, make.dtype
    tensor = make.tensor(output.shape, factors=2, terms=terms)
    make.dtype = data
    if is_constant and tensor.size:
        tensor = periodic(tensor, (1,) * tensor.rank)
        tensor.layout = "broadcast"
    return _tamed(tensor)


def _tamed(tensor: Tensor, has_masks: bool = False) -> Tensor:
    """With 1 or -1 for each value that is not finite, or whose fourth power would not be normal.

    A gradient has many forms that are equal on paper, and each overflows at another step.
    """
    dtype, data = tensor.dtype, tensor.data
    if dtype not in FLOATS:
        return tensor
    limit = np.float64(2.0 ** ((FLOAT32 if dtype is FLOAT16 else dtype).max_exponent // 4 - 1))

    def tame(array: HostArray) -> HostArray:
        with np.errstate(invalid="ignore"):
            size = abs(array)
            is_kept = (size <= limit) & ((size >= 1 / limit) | (size == 0))
            is_kept |= has_masks & (array < -1)
            return np.where(is_kept, array, np.where(array < 0, -1, 1).astype(array.dtype))

    origin = data.origin if isinstance(data, ArrayData) else None
    if isinstance(origin, Deal):  # so that a record can still give it by its seed
        pool = tame(array_of(origin.pool, dtype)).tolist()
        if pool != list(origin.pool):
            data = ArrayData.dealt(Deal(pool, origin.seed), dtype, math.prod(tensor.shape))
    elif isinstance(origin, Tensor):
        data = ArrayData.tiled(_tamed(origin, has_masks), tensor.shape)
    else:
        array = tame(array_of(data, dtype))
        data = ArrayData(array) if isinstance(data, ArrayData) else array.tolist()
    return Tensor(dtype, tensor.shape, data, tensor.layout, tensor.lod)
