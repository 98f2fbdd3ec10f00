"""Pieces that the scenarios of several kernels use."""

import math
import random
from collections.abc import Callable, Sequence

from opconform.backends.host import HostArray
from opconform.conformance.cases import ladder
from opconform.conformance.cases.arrays import ArrayData, Deal, rounded_to
from opconform.conformance.cases.choices import LARGE
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.scenario import Builder
from opconform.spec.case import Case
from opconform.spec.dtypes import DType, Scalar
from opconform.spec.indexing import Shape
from opconform.spec.tensor import Tensor

# Around the ends of int32 and int64, and numbers whose low 32 or 16 bits look harmless.
WIDE_INTEGERS = (2**31 - 1, 2**31, 2**63 - 1, 2**32, 2**32 + 1, 2**16, 2**15, 2**62, 2**63 - 2)
PAST_INT32 = (2**31, 2**32, 2**32 + 1)

# Inside an axis of three, and the ends of int32 and int64 in both directions.
EXTREME_BOUNDS = (1, 2**31 - 1, -(2**31), 2**31, -(2**31) - 1, 2**63 - 1, -(2**63))


def ladder_length(make: Maker, longest: int = 4099) -> int:
    """A third are shorter than a vector, since some faults show only there."""
    return make.choice(ladder.lengths(1, make.choice([7, longest, longest])))


def past_narrow_counts(chance: random.Random, dtype: DType) -> list[list[int]]:
    """Starts for a scenario whose first decision is a count from 1, each taken twice."""
    return [[2**bits + chance.randrange(7)] for bits in (8, 15, 16) for _ in range(2)]


def holding_array(make: Maker, values: HostArray) -> Tensor:
    """A tensor of these values, rounded to the dtype."""
    flat = rounded_to(make.dtype, values).ravel()
    return make.holding(values.shape, ArrayData(flat) if flat.size > LARGE else flat.tolist())


def substitute(tensors: Sequence[Tensor], other: Callable[[int, Scalar], Scalar]) -> None:
    """Replace values, like by like, so that a layout that repeats them stays possible.

    The function also gets the place of the value among the distinct ones.
    """
    chosen: dict[Scalar | str, Scalar] = {}

    def instead(value: Scalar) -> Scalar:
        # Equality cannot tell zeros apart, nor match one NaN with another.
        is_plain = value and value == value and type(value) is not complex
        if (key := value if is_plain else repr(value)) not in chosen:
            chosen[key] = other(len(chosen), value)
        return chosen[key]

    for tensor in tensors:
        _change(tensor, instead)


def _change(tensor: Tensor, instead: Callable[[Scalar], Scalar]) -> None:
    origin = tensor.data.origin if isinstance(tensor.data, ArrayData) else None
    if isinstance(origin, Deal):
        deal = Deal(list(map(instead, origin.pool)), origin.seed)
        tensor.data = ArrayData.dealt(deal, tensor.dtype, tensor.size)
    elif isinstance(origin, Tensor):
        _change(origin, instead)
        tensor.data = ArrayData.tiled(origin, tensor.shape)
    else:
        tensor.data = list(map(instead, tensor.data))


def has_room_to_double(shape: Shape) -> bool:
    return math.prod(shape) <= 2**16


def wide_integer(make: Maker, sign: int) -> int:
    magnitude = make.choice(WIDE_INTEGERS)
    return magnitude if sign > 0 else -magnitude - make.integer(0, 1)


def signed(make: Maker, magnitude: Scalar) -> Scalar:
    return -magnitude if make.dtype.lowest < 0 and make.boolean() else magnitude


def past_a_value(make: Maker, ulps: float) -> Scalar:
    """So many units in the last place beyond a value of the dtype, whose last bit may be either."""
    significand = 1 + (make.integer(0, 15) + ulps) * 2 * make.dtype.unit_roundoff
    return signed(make, math.ldexp(significand, make.integer(0, 3)))


def empty_shape(make: Maker, ranks: tuple[int, int] = (1, 4)) -> Shape:
    return make.with_length(make.shape((ranks[0] - 1, ranks[1] - 1), (0, 3), 12), 0)


def high_rank_shape(make: Maker, ranks: tuple[int, int], most: int = 24) -> Shape:
    """The long axes are anywhere, where `shape` would spend its elements on the first few."""
    shape = make.shape(ranks, (1, 3), most)
    return tuple(make.sample(shape, len(shape)))


def dense_shape(make: Maker, ranks: tuple[int, int]) -> Shape:
    """No axis has length 1, so none can be dropped or merged for nothing."""
    return make.with_length((2,) * (make.integer(*ranks) - 1), make.integer(2, 3))


def beside(make: Maker, length: int) -> int:
    """The length of another axis, which must not make a long case dearer."""
    return make.integer(1, 3 if length <= 1100 else 1)


def other_shape(make: Maker, shape: Shape) -> Shape:
    """A near miss: one that would broadcast, has as many elements, or is off by one."""
    options = [(*shape, 1), (1, *shape), shape[::-1], shape[1:]]
    for axis, length in enumerate(shape):
        options += [(*shape[:axis], n, *shape[axis + 1 :]) for n in (length + 1, 1, length // 2)]
    return make.choice([option for option in options if option != shape])


def with_wrong_out_grad(build: Builder) -> Builder:
    def wrong(make: Maker) -> Case:
        case = build(make)
        out_grad = case.inputs["out_grad"]
        assert isinstance(out_grad, Tensor)
        case.inputs = {**case.inputs, "out_grad": make.tensor(other_shape(make, out_grad.shape))}
        return case

    return wrong
