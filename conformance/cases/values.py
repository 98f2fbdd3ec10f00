"""Families of element values. A tensor takes each element from a pool of 256 of one family."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from opconform.conformance.cases.nans import nan_with, quiet_payload
from opconform.reports.stored import POOL_SIZE
from opconform.spec.dtypes import DType, Scalar


def _reach(dtype: DType, factors: int, terms: int) -> float:
    """How far from 1, as a power of two, values may be if no product or sum is to leave the range.

    Complex values get half, so that an implementation may square a modulus.
    """
    available = (dtype.max_exponent - 3 - math.log2(terms)) / (2 if dtype.kind == "complex" else 1)
    return min(3.0, 2.0 ** math.floor(math.log2(max(available, 1) / factors)))


def _largest_exact(dtype: DType, factors: int, terms: int) -> float:
    """The largest integer whose sums of products are all exactly representable."""
    limit = (2**dtype.precision / terms) ** (1 / factors) / (2 if dtype.kind == "complex" else 1)
    return max(1, min(15, int(limit)))


@dataclass(frozen=True, eq=False)
class ValueFamily:
    """`real` samples a float or one complex component, given the room that `room` allows."""

    real: Callable[[random.Random, DType, float], float]
    integer: Callable[[random.Random, DType], int] | None = None  # by default, ordinary ones
    room: Callable[[DType, int, int], float] = _reach
    on_an_axis: bool = False  # complex values are real or imaginary, never both
    marked: Callable[[Scalar, DType], bool] | None = None  # a value that the family exists for
    lone: float | None = None  # a value that only two places of the pool hold
    sparse: "ValueFamily | None" = (
        None  # for long cases, where many such values would hide each other
    )


@lru_cache(maxsize=512)
def pool(family: ValueFamily, dtype: DType, factors: int, terms: int, seed: int) -> list[Scalar]:
    """Values fit for sums of so many terms of so many factors, the simplest first."""
    room = family.room(dtype, max(factors, 1), max(terms, 1)) if dtype.is_inexact else 0
    return _pool(family, dtype, room, seed)


@lru_cache(maxsize=512)
def _pool(family: ValueFamily, dtype: DType, room: float, seed: int) -> list[Scalar]:
    chance = random.Random(f"{seed}/{dtype}/{room}")

    def sample() -> Scalar:
        if not dtype.is_inexact:
            return (family.integer or _ordinary_integer)(chance, dtype)
        value = family.real(chance, dtype, room)
        if dtype.kind == "float":
            return value
        if family.on_an_axis:
            return chance.choice([complex(value, 0), complex(0, value)])
        return complex(value, family.real(chance, dtype, room))

    values = sorted((_cast(sample(), dtype) for _ in range(POOL_SIZE)), key=_complexity)
    return values if family.lone is None else [*values[:-2], *[dtype.cast(family.lone)] * 2]


def _cast(value: Scalar, dtype: DType) -> Scalar:
    return value if value != value and dtype.kind == "float" else dtype.cast(value)


def telling(family: ValueFamily, dtype: DType, factors: int, terms: int) -> ValueFamily:
    """Other values, where the bound of a long sum or product of ordinary ones would say little."""
    if family.real is not _ordinary or not dtype.is_inexact:
        return family
    if dtype.kind == "complex":
        return _ON_AN_AXIS if factors > dtype.precision else family
    return SMALL_INTEGERS if terms**1.5 * dtype.unit_roundoff > 1 / 16 else family


def rare_values(dtype: DType) -> list[tuple[Scalar, ...]]:
    """The sets of values that may be sprinkled among others. The first is empty."""
    if not dtype.is_inexact:
        return [(), (0,), (dtype.lowest, dtype.largest)]
    odd_nan = nan_with(dtype, 1, is_negative=True) if dtype.kind == "float" else -math.nan
    specials = math.nan, -math.inf, math.inf, odd_nan
    return [(), (-0.0, 0.0), *((special, -0.0) for special in specials)]


def at_any_size(
    family: ValueFamily, rare: Sequence[Scalar], dtype: DType, factors: int, terms: int, seed: int
) -> list[Scalar]:
    """A pool that tells, however long the sums and products are, with some rare values in it."""
    if not dtype.is_inexact:
        family = MIXED_WIDTHS if factors > 2 else _SMALL_OR_WIDE if family is ORDINARY else family
    elif factors > 2 and (factors * dtype.unit_roundoff > 2**-8 or family is not ORDINARY):
        family = UNITS
    values = pool(telling(family, dtype, factors, terms), dtype, factors, terms, seed)
    # Many of them in one line would hide each other.
    times = max(POOL_SIZE // (4 * max(factors, terms, 2)), 1)
    sprinkled = [_cast(value, dtype) for value in rare] * times
    return values[: POOL_SIZE - len(sprinkled)] + sprinkled


def _complexity(value: Scalar) -> tuple[int, bool, str]:
    text = repr(value)
    return len(text), value != 1, text


def _signed(chance: random.Random, magnitude: float) -> float:
    return magnitude if chance.random() < 0.6 else -magnitude


def _ordinary_integer(chance: random.Random, dtype: DType) -> int:
    if dtype.kind == "bool":
        return chance.randrange(2)
    return int(_signed(chance, chance.randint(1, chance.choice([3, 9, 100]))))


def _ordinary(chance: random.Random, dtype: DType, reach: float) -> float:
    if chance.random() < 0.25:
        return _signed(chance, chance.choice([v for v in (1, 1.5, 2, 3, 5, 7) if v <= 2**reach]))
    return _signed(chance, 2 ** chance.uniform(-reach, reach))


def _full_precision(chance: random.Random, dtype: DType, reach: float) -> float:
    """The last bit is set. Some are so short otherwise that their products are ties."""
    last_place = 2 * dtype.unit_roundoff
    spread = 2 ** min(reach, 1) - 1
    if chance.random() < 0.3:
        return _signed(chance, 1 + chance.choice([last_place, spread / 2, spread * 0.75]))
    return _signed(chance, 1 + (int(chance.random() * spread / last_place) | 1) * last_place)


def _power_of_two(chance: random.Random, dtype: DType, reach: float) -> float:
    return _signed(chance, 2.0 ** chance.randint(-int(reach), int(reach)))


def _subnormal(chance: random.Random, dtype: DType) -> float:
    multiple = chance.randint(1, 2 ** chance.randint(0, dtype.precision - 2))
    return _signed(chance, multiple * dtype.smallest_subnormal)


def _unusual_nan(chance: random.Random, dtype: DType) -> float:
    """Dropping low bits turns the first payloads into infinity, and rounding carries the last."""
    quiet = quiet_payload(dtype)
    payload = chance.choice([1, 1, 2, quiet - 1, quiet, quiet + 1, 2 * quiet - 1])
    return nan_with(dtype, payload, is_negative=payload == quiet or chance.random() < 0.5)


def _tiny(chance: random.Random, dtype: DType) -> float:
    """Normal, but so small that the product of two, or of three, is not."""
    exponent = chance.uniform(0.4, 1) * (2 - dtype.max_exponent)
    return _signed(chance, 2.0 ** chance.choice([exponent, math.ceil(exponent)]))


def _huge(chance: random.Random, dtype: DType) -> float:
    exponent = chance.uniform(0.4, 1) * (dtype.max_exponent - 1)
    return _signed(chance, chance.choice([2.0**exponent, 2.0 ** int(exponent), dtype.largest]))


def _extreme_integer(chance: random.Random, dtype: DType) -> int:
    root = math.isqrt(dtype.largest) + 1
    edges = [
        dtype.lowest,
        dtype.lowest + 1,
        dtype.largest,
        dtype.largest - 1,
        root,
        -root,
        -1,
        1,
        2,
    ]
    anywhere = chance.randint(dtype.lowest, dtype.largest) or 1
    return int(chance.choice([chance.choice(edges) or 1, anywhere]))


def _odd_of_any_width(chance: random.Random, dtype: DType) -> int:
    """A long product of even numbers would wrap to zero."""
    if dtype.kind == "bool":
        return chance.randrange(2)
    return chance.getrandbits(chance.choice([3, 8 * dtype.size])) | 1


def _small_or_wide(chance: random.Random, dtype: DType) -> int:
    return chance.choice([_ordinary_integer, _odd_of_any_width])(chance, dtype)


def _half_width(chance: random.Random, dtype: DType) -> int:
    half = 4 * dtype.size
    return chance.choice([1, 2, chance.getrandbits(half) | 1 << half - 1, 2**half - 1])


def _beyond_doubles(chance: random.Random, dtype: DType) -> int:
    """Odd numbers that a double cannot hold, or whose products it cannot."""
    bits = chance.choice([1, 2, 28, 31, 54, 54, 58])
    return (chance.getrandbits(bits - 1) | 1 << bits - 1 | 1) * chance.choice([1, 1, -1])


def _among_ordinary(
    special: Callable[[random.Random, DType], float],
    share: float,
    marked: Callable[[Scalar, DType], bool],
    integer: Callable[[random.Random, DType], int] | None = None,
) -> ValueFamily:
    def real(chance: random.Random, dtype: DType, reach: float) -> float:
        is_special = chance.random() < share
        return special(chance, dtype) if is_special else _ordinary(chance, dtype, reach)

    return ValueFamily(real, integer, marked=marked)


def _one_of(*values: float) -> Callable[[random.Random, DType], float]:
    return lambda chance, _: chance.choice(values)


def _is_tiny(part: float, dtype: DType) -> bool:
    return bool(dtype.smallest_normal <= abs(part) < dtype.smallest_normal**0.33)


def _is_huge(part: float, dtype: DType) -> bool:
    return bool(abs(part) > dtype.largest**0.33)


ORDINARY = ValueFamily(_ordinary)
_ON_AN_AXIS = ValueFamily(_ordinary, on_an_axis=True)
SMALL_INTEGERS = ValueFamily(
    lambda chance, _, limit: _signed(chance, chance.randint(1, int(limit))), room=_largest_exact
)
# Nothing cancels, so a long sum grows, and a dropped term or a narrow accumulator shows.
COUNTING = ValueFamily(lambda chance, _, limit: chance.randint(1, int(limit)), room=_largest_exact)
ACCUMULATING = ValueFamily(lambda chance, dtype, _: chance.choice([1, 1, 1, 3, 2**dtype.precision]))
POWERS_OF_TWO = ValueFamily(_power_of_two, on_an_axis=True)
UNITS = ValueFamily(
    lambda chance, *_: _signed(chance, 1), lambda chance, _: chance.choice([1, -1]), on_an_axis=True
)
FULL_PRECISION = ValueFamily(_full_precision)
NON_REAL = ValueFamily(lambda chance, _, reach: _signed(chance, chance.randint(1, int(2**reach))))
SPIKES = ValueFamily(_ordinary, lone=100)  # whose exponential overflows float32
NEGATIVE = ValueFamily(lambda chance, dtype, reach: -abs(_ordinary(chance, dtype, reach)))
EXTREME_INTEGERS = ValueFamily(_ordinary, _extreme_integer)
MIXED_WIDTHS = ValueFamily(_ordinary, _odd_of_any_width)
_SMALL_OR_WIDE = ValueFamily(_ordinary, _small_or_wide)
HALF_WIDTH = ValueFamily(_ordinary, _half_width)
BEYOND_DOUBLES = ValueFamily(_ordinary, _beyond_doubles, marked=lambda value, _: abs(value) > 2**27)
NAN = _among_ordinary(_one_of(math.nan), 0.3, lambda part, _: math.isnan(part))
UNUSUAL_NAN = _among_ordinary(_unusual_nan, 0.3, lambda part, _: math.isnan(part))
INFINITY = _among_ordinary(_one_of(math.inf, -math.inf), 0.3, lambda part, _: math.isinf(part))
NAN = replace(NAN, sparse=ValueFamily(_ordinary, lone=math.nan))
INFINITY = replace(INFINITY, sparse=ValueFamily(_ordinary, lone=math.inf))
ZEROS = _among_ordinary(
    _one_of(0.0, -0.0),
    0.4,
    lambda part, _: part == 0,
    lambda chance, dtype: chance.choice([0, _ordinary_integer(chance, dtype)]),
)
SPECIAL_MIX = _among_ordinary(
    _one_of(math.nan, math.inf, -math.inf, 0.0, -0.0), 0.7, lambda part, _: not math.isfinite(part)
)
SUBNORMAL = _among_ordinary(
    _subnormal, 0.4, lambda part, dtype: 0 < abs(part) < dtype.smallest_normal
)
TINY = _among_ordinary(_tiny, 0.6, _is_tiny)
HUGE = _among_ordinary(_huge, 0.6, _is_huge)
TINY_AND_HUGE = _among_ordinary(
    lambda chance, dtype: chance.choice([_tiny, _huge])(chance, dtype),
    0.8,
    lambda part, dtype: _is_tiny(part, dtype) or _is_huge(part, dtype),
)
