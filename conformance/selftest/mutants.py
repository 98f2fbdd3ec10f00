"""Faults that wrap any kernel, so that a new kernel needs none of its own."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opconform.conformance.selftest.catalog import Array, each_array, right
from opconform.conformance.selftest.traits import has_inputs, rounds
from opconform.spec.kernel import Kernel

Function: TypeAlias = Callable[..., Any]
Mutation: TypeAlias = Callable[[Function], Function]

_TILE = 32 * 32
_BLOCK = 64


def wrong_tile(kernel: Function) -> Function:
    """The last whole tile of 1,024 outputs repeats the one before it."""

    def spoil(flat: Array) -> None:
        if (start := (flat.size // _TILE - 1) * _TILE) > 0:
            flat[start : start + _TILE] = flat[start - _TILE : start]

    return partial(_spoiling_outputs, spoil, kernel)


def dropped_tail(kernel: Function) -> Function:
    """The outputs after the last whole block of 64 stay zero, if there is such a block."""

    def spoil(flat: Array) -> None:
        if flat.size > _BLOCK:
            flat[flat.size - flat.size % _BLOCK :] = 0

    return partial(_spoiling_outputs, spoil, kernel)


def narrow_accumulator(kernel: Function) -> Function:
    """A float64 result is kept in float32, and loses one rounding: the least that it could."""

    def spoil(flat: Array) -> None:
        if flat.dtype == np.float64:
            flat[:] = flat.astype(np.float32)

    return partial(_spoiling_outputs, spoil, kernel)


def ignored_strides(kernel: Function) -> Function:
    """Each input is read from its first element on, as if it were contiguous."""

    def as_contiguous(view: Array) -> Array:
        storage = view.base.reshape(-1).view(np.uint8)
        start = view.ctypes.data - storage.ctypes.data
        # A real kernel would run off the end of the storage. This one goes round.
        content = np.resize(np.roll(storage, -start), view.nbytes)
        return content.view(view.dtype).reshape(view.shape)

    return lambda *inputs, **attrs: kernel(*each_array(as_contiguous, inputs), **attrs)


def stale_cache(kernel: Function) -> Function:
    """It returns the last result again if only the values of the inputs have changed."""
    last: dict[str, Any] = {}

    def cached(*inputs: Any, **attrs: Any) -> Any:
        key = repr((each_array(lambda x: (x.shape, x.strides, x.dtype), inputs), attrs))
        if last.get("key") != key:
            last.update(key=key, result=each_array(np.array, kernel(*inputs, **attrs)))
        return each_array(np.array, last["result"])

    return cached


def _spoiling_outputs(
    spoil: Callable[[Array], None], kernel: Function, /, *inputs: Any, **attrs: Any
) -> Any:
    def spoilt(output: Array) -> Array:
        flat = output.flatten()
        spoil(flat)
        return flat.reshape(output.shape)

    return each_array(spoilt, kernel(*inputs, **attrs))


# For which kernels each is a fault. Without inputs, the attributes decide all elements alike.
_IS_FAULT_OF: dict[Mutation, Callable[[Kernel], bool]] = {
    wrong_tile: has_inputs,
    dropped_tail: lambda kernel: True,
    ignored_strides: has_inputs,
    narrow_accumulator: rounds,
    stale_cache: has_inputs,
}


class Mutant(NamedTuple):
    kernel: str
    mutation: Mutation

    @property
    def name(self) -> str:
        return f"{self.kernel}:{self.mutation.__name__}"

    @property
    def mistake(self) -> str:
        return inspect.getdoc(self.mutation) or ""

    def function(self) -> Function:
        return self.mutation(right(self.kernel))


def mutants_of(kernel: Kernel) -> list[Mutant]:
    return [Mutant(kernel.name, one) for one, is_fault in _IS_FAULT_OF.items() if is_fault(kernel)]
