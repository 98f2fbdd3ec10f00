"""Kernels that sum products over an axis which their first two inputs share.

Two inputs whose axes have no names are taken for the matrices "m k" and "k n".
"""

import math
import random
from collections.abc import Callable

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases import ladder
from opconform.conformance.cases.ladder import FEW_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import allowed_lengths
from opconform.conformance.cases.suite import family
from opconform.conformance.scenarios.common import holding_array, ladder_length
from opconform.conformance.scenarios.families.calls import OVERFLOWING, CallPlan, call, suite_of
from opconform.conformance.scenarios.families.invalid import give_invalid
from opconform.spec.case import Case
from opconform.spec.dtypes import BFLOAT16, FLOAT16, FLOAT32, INEXACT, INT8, INT32, NUMERIC, DType
from opconform.spec.errors import UsageError
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel
from opconform.spec.parameters import Floats, Role
from opconform.spec.tensor import Tensor

LONGEST_SUM = 2**14 + 77
# From ordinary values, with the summed axis last, to those of the scenario. It gets 0 or 1 too.
Values = Callable[[int, HostArray], HostArray]


def _factors(kernel: Kernel) -> dict[str, Role]:
    roles = {name: one.role for name, one in list(kernel.inputs.items())[:2]}
    if all(role.axes is None for role in roles.values()):
        return dict(zip(roles, [Floats("m k"), Floats("k n")], strict=False))
    return roles


def _summed_axis(kernel: Kernel) -> str:
    first, *second = (role.names for role in _factors(kernel).values())
    if not (shared := [name for name in first if second and name in second[0]]):
        raise UsageError(f"the first two inputs of {kernel.name} share no named axis to sum over")
    return shared[-1]


def of_lengths(make: Maker, inner: int, outer: Shape, values: Values | None = None) -> Case:
    """The axes that are not summed over take the outer lengths in turn."""
    roles, summed = _factors(make.kernel), _summed_axis(make.kernel)
    names = dict.fromkeys(name for role in roles.values() for name in role.names if name != summed)
    lengths = dict(zip(reversed(names), outer, strict=False)) | {summed: inner}
    lengths = allowed_lengths(make, lengths)
    inner = lengths[summed]

    def data(number: int, shape: Shape) -> Tensor | None:
        if values is None or number > 1 or 0 in shape:
            return None
        role = list(roles.values())[number]
        axis = role.names.index(summed) - len(role.names)
        ordinary = make.array(shape, 2, max(inner, 1))
        changed = values(number, np.moveaxis(ordinary, axis, -1))
        return holding_array(make, np.moveaxis(changed, -1, axis))

    return call(make, CallPlan(lengths=lengths, roles=roles, terms=inner, data=data))


def few(make: Maker) -> Shape:
    return make.integer(1, 3), make.integer(1, 3)


def any_lengths(make: Maker) -> Case:
    """Small operands."""
    inner, *outer = make.shape((3, 3), (1, 6), 100)
    return of_lengths(make, inner, tuple(outer))


def of_shape(make: Maker, shape: Shape) -> Case:
    """The last two lengths are those of one operand or of the output, and the third is left."""
    *leading, rows, columns = (1, *shape)
    third = math.prod(leading) if len(shape) > 2 else make.integer(1, 3)
    inner, *outer = make.choice(
        [(columns, third, rows), (rows, columns, third), (third, columns, rows)]
    )
    return of_lengths(make, inner, tuple(outer))


def empty_axis(make: Maker) -> Case:
    """An axis has length 0. If it is the one that is summed over, the result is zeros."""
    inner, *outer = make.with_length(few(make), 0)
    return of_lengths(make, inner, tuple(outer))


def long_sums(make: Maker, length: int) -> Case:
    """The axis that is summed over is long."""
    return of_lengths(make, length, few(make))


def long_output(make: Maker, length: int) -> Case:
    """An axis of the output is long."""
    return of_lengths(make, make.integer(1, 3), make.with_length((make.integer(1, 2),), length))


def tiles(make: Maker) -> Case:
    """Every axis spans several tiles, and ends in a whole one or a ragged one."""
    inner, *outer = (make.choice(ladder.TILED) for _ in range(3))
    return of_lengths(make, inner, tuple(outer))


def many_tiles(make: Maker) -> Case:
    """Every axis is longer than the largest tile."""
    inner, *outer = (make.integer(1, ladder.MANY_TILES[-1]) for _ in range(3))
    return of_lengths(make, inner, tuple(outer))


def _past_the_largest_tile(chance: random.Random, dtype: DType) -> list[list[int]]:
    return [[length - 1 for length in chance.sample(ladder.MANY_TILES, 3)]]


def same_sign(make: Maker) -> Case:
    """Nothing cancels, so a sum grows until a narrow accumulator stalls."""
    return of_lengths(make, ladder_length(make), few(make), lambda _, values: abs(values))


def one_hot(make: Maker) -> Case:
    """Each row of one factor picks a single element of the other, however long the sum is."""
    return long_one_hot(make, ladder_length(make))


def long_one_hot(make: Maker, length: int) -> Case:
    """Rows pick single elements of a long 16-bit sum, in which one lost term would not show."""
    picking = make.integer(0, 1)

    def values(number: int, ordinary: HostArray) -> HostArray:
        if number != picking:
            return ordinary
        inner = ordinary.shape[-1]
        others = range(1, ordinary.size // inner)
        places = [inner - 1, *(make.integer(0, inner - 1) for _ in others)]
        return np.asarray(np.c_[places] == np.arange(inner), float).reshape(ordinary.shape)

    return of_lengths(make, length, few(make), values)


def large_partial_sums(make: Maker) -> Case:
    """Integers whose products and partial sums are too large for 16 bits, and then cancel."""

    def values(number: int, ordinary: HostArray) -> HostArray:
        half, odd = divmod(ordinary.shape[-1], 2)
        start = np.rint(abs(ordinary[..., :half])) + 248
        end = start if number else np.rint(ordinary[..., half + odd :]).clip(-1, 1) - start
        middle = np.rint(ordinary[..., half : half + odd])
        return np.concatenate([np.minimum(start, 255), middle, np.clip(end, -256, 255)], -1)

    return of_lengths(make, 2 * ladder_length(make, longest=130), few(make), values)


@family
def contract(kernel: Kernel) -> None:
    suite = suite_of(kernel, without=OVERFLOWING)
    narrow = [FLOAT16, BFLOAT16]
    suite.general(any_lengths)
    suite.shaped(of_shape)
    suite.scenario(dtypes=[FLOAT32, INT32])(empty_axis)
    suite.sized(longest=LONGEST_SUM)(long_sums)
    suite.long_sums(longest=LONGEST_SUM)(long_one_hot)
    suite.sized()(long_output)
    suite.scenario(dtypes=[FLOAT32, *narrow, INT8], possible=NUMERIC, cases=FEW_CASES)(tiles)
    suite.covering(_past_the_largest_tile, dtypes=[FLOAT32, FLOAT16], possible=NUMERIC)(many_tiles)
    suite.scenario(dtypes=INEXACT, possible=INEXACT)(same_sign)
    suite.scenario(dtypes=INEXACT, possible=INEXACT)(one_hot)
    suite.scenario(dtypes=narrow, possible=narrow)(large_partial_sums)
    give_invalid(suite, kernel, any_lengths)
