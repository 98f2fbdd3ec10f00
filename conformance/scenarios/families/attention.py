"""Kernels with the parameters of attention, whose axes have the same names."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import wraps

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import values_of
from opconform.conformance.cases.ladder import FEW_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.preconditions import Unmet
from opconform.conformance.cases.steering import allowed_length, allowed_lengths, folded
from opconform.conformance.cases.suite import family
from opconform.conformance.scenarios.common import holding_array, ladder_length
from opconform.conformance.scenarios.families.calls import OVERFLOWING, CallPlan, call, suite_of
from opconform.conformance.scenarios.families.invalid import give_invalid
from opconform.conformance.scenarios.families.lines import place_in
from opconform.spec.case import Case
from opconform.spec.dtypes import BFLOAT16, FLOAT32, FLOATS, DType
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel
from opconform.spec.members import flattened

_WIDEST_HEAD = 256
_TUNED_HEADS = (32, 64, 128)
_DENSE_ROWS = 31  # one in so many. It is odd, so that they fall anywhere in a tile.
_MOST_SCORES = 2**18  # of a call. The judge works out each several times.
_MOST_KEYS = 2**16 + 77
_BLOCKS = (16, 64, 128, 256, 1024, 4096)


@dataclass
class Lengths:
    q_len: int
    kv_len: int
    dim: int
    v_dim: int
    batch: int = 1
    kv_heads: int = 1
    group: int = 1


def allowed(make: Maker, wanted: Lengths) -> Lengths:
    """In the plain form the values' heads are as long as the others, unless v_dim is named."""
    given = make.preconditions
    if not given.dims:
        return wanted
    dim = allowed_length(make, "dim", wanted.dim)
    if "v_dim" not in given.dims and not wanted.v_dim:
        raise Unmet
    v_dim = allowed_length(make, "v_dim", wanted.v_dim) if "v_dim" in given.dims else dim
    # Queries and keys must still span tiles beside a long head.
    growth = max(max(dim, v_dim) // max(wanted.dim, 1), 1)
    sizes = {"batch": wanted.batch, "q_len": wanted.q_len, "kv_len": wanted.kv_len}
    if "heads" not in given.dims:
        sizes = allowed_lengths(make, sizes | {"kv_heads": wanted.kv_heads}, growth)
        return replace(wanted, dim=dim, v_dim=v_dim, **sizes)
    sizes = allowed_lengths(make, sizes | {"heads": wanted.kv_heads * wanted.group}, growth)
    heads, kv_heads = sizes.pop("heads"), given.lengths_of("kv_heads")
    groups = [n for n in range(1, heads + 1) if heads % n == 0 and heads // n in kv_heads]
    if not groups:
        raise Unmet
    group = min(groups, key=lambda n: abs(n - wanted.group))
    return Lengths(dim=dim, v_dim=v_dim, kv_heads=heads // group, group=group, **sizes)


def of_lengths(make: Maker, lengths: Lengths, causal: bool | None = None) -> Case:
    """The scale keeps the scores of ordinary values within a few units, and is seldom the usual."""
    lengths = allowed(make, lengths)
    named = vars(lengths) | {"heads": lengths.kv_heads * lengths.group}
    scale = make.choice([0.25, 0.1, 0.5]) / math.sqrt(lengths.dim or 1)
    scale /= 16 if make.typical_magnitude() > 4 else 1
    causal = make.boolean() if causal is None else causal
    if make.kernel.name.endswith(".bottom_right") and lengths.q_len > lengths.kv_len:
        causal = False
    attrs = {"scale": scale, "causal": causal}
    return call(make, CallPlan(lengths=named, attrs=attrs))


def with_heads(make: Maker, q_len: int, kv_len: int, most: int = 2) -> Lengths:
    dim = make.integer(1, 6)
    heads = (make.integer(1, most) for _ in range(3))
    return Lengths(q_len, kv_len, dim, make.choice([dim, make.integer(1, 4)]), *heads)


def any_lengths(make: Maker) -> Case:
    """A few heads, which may be grouped, and a few queries and keys."""
    q_len, kv_len = make.shape((2, 2), (2, 5), 25)
    q_len, kv_len = make.choice([(q_len, kv_len), (q_len, q_len), (1, kv_len)])
    return of_lengths(make, with_heads(make, q_len, kv_len))


def of_shape(make: Maker, shape: Shape) -> Case:
    """It is that of the queries, of the keys or of both, with no head wider than is usual."""
    batch, heads, length, dim = folded(shape, 4)
    if dim > _WIDEST_HEAD + 8:
        length, dim = length * -(-dim // 64), 64
    room = max(_MOST_SCORES // (1 + 3 * make.kernel.gradient) // (batch * heads), 3)
    length, few = (
        min(length, max(room // 3, _MOST_KEYS * (batch * heads == 1), 3)),
        make.integer(2, 3),
    )
    both = min(length, math.isqrt(room))
    q_len, kv_len = make.choice([(length, few), (few, length), (both, max(both, 2))])
    group = make.choice([n for n in (1, 2, 3) if heads % n == 0])
    return of_lengths(make, Lengths(q_len, kv_len, dim, dim, batch, heads // group, group))


def grouped_heads(make: Maker) -> Case:
    """Several query heads share each of several heads of keys, or all share one."""
    lengths = with_heads(make, make.integer(1, 3), make.integer(2, 3), most=1)
    group = make.choice([2, 3, 4, 7, 8])
    lengths = replace(lengths, batch=make.integer(1, 2), kv_heads=make.integer(1, 3), group=group)
    if (lengths := allowed(make, lengths)).group == 1:
        raise Unmet
    return of_lengths(make, lengths)


def head_lengths(make: Maker) -> Case:
    """Heads have the lengths that models use, up to 256, and the values' may differ."""
    usual = [8, 16, 24, 32, 40, 64, 72, 80, 96, 128, 160, 192, _WIDEST_HEAD]
    dim = make.choice(usual)
    v_dim = make.choice([make.choice(usual[:2]), dim, make.choice(usual)])
    return of_lengths(make, Lengths(make.integer(2, 4), make.integer(2, 4), dim, v_dim))


def one_key(make: Maker) -> Case:
    """There is a single key."""
    if allowed_length(make, "kv_len", 1) != 1:
        raise Unmet
    return of_lengths(make, replace(with_heads(make, make.integer(1, 2), 1), dim=1, v_dim=8))


def empty_axis(make: Maker) -> Case:
    """There is no batch or no query, or the values' heads have length 0."""
    lengths = with_heads(make, make.integer(1, 3), make.integer(1, 3))
    return of_lengths(make, replace(lengths, **{make.choice(["batch", "q_len", "v_dim"]): 0}))


def long_keys(make: Maker, length: int) -> Case:
    """A few queries meet many keys, as in decoding."""
    return of_lengths(make, with_heads(make, make.integer(1, 2), max(length, 2), most=1))


def tiles(make: Maker) -> Case:
    """Queries and keys both span several tiles, in equal or unequal numbers, masked or not."""
    q_len, kv_len, causal = make.integer(1, 400), make.integer(2, 400), make.boolean()
    return of_lengths(
        make, with_heads(make, q_len, kv_len, most=1 + (q_len * kv_len < 2**12)), causal
    )


def _pairs_of_tiles(chance: random.Random, dtype: DType) -> Iterator[list[int]]:
    for tile in (16, 64, 128) if dtype is FLOAT32 else (32,):
        short, long = tile + chance.randint(1, 7), 2 * tile + chance.randint(1, 7)
        for q_len, kv_len in (long, long), (short, long), (long, short), (tile, 2 * tile):
            yield from ([q_len - 1, kv_len - 2, causal] for causal in (1, 0))


def head_tiles(make: Maker) -> Case:
    """Several heads of the lengths that kernels are tuned for each span several tiles."""
    dim, q_len, kv_len = make.choice(_TUNED_HEADS), make.integer(1, 150), make.integer(2, 150)
    heads = make.choice([(1, 2, 1), (2, 1, 2), (1, 2, 2)])
    case = of_lengths(make, Lengths(q_len, kv_len, dim, dim, *heads))
    return _mostly_one_hot(make, case) if make.dtype is BFLOAT16 and make.kernel.gradient else case


def _mostly_one_hot(make: Maker, case: Case) -> Case:
    """Over a long head, dense rows of out_grad leave bfloat16 too few bits to judge."""
    *others, dense = flattened(case.inputs)
    *rows, length = dense.shape
    row = np.arange(math.prod(rows)).reshape(*rows, 1)
    is_kept = (np.arange(length) == row % length) | (row % _DENSE_ROWS == 0)
    return make.case(*others, holding_array(make, values_of(dense) * is_kept), **case.attrs)


def _tiles_of_each_head(chance: random.Random, dtype: DType) -> Iterator[list[int]]:
    for head in range(len(_TUNED_HEADS)):
        yield [head, *(tile + chance.randrange(7) for tile in chance.sample([64, 128], 2))]


# It changes q, k and v in place, and gives what to add to the score of each key.
Hazard = Callable[[Maker, HostArray, HostArray, HostArray], HostArray | float]


def shifted_scores(make: Maker, q: HostArray, k: HostArray, v: HostArray) -> float:
    """All scores are so high that exp overflows, or so low that padding of zeros would win."""
    return make.choice([-120, 120, -800, 800])


def drifting_scores(make: Maker, q: HostArray, k: HostArray, v: HostArray) -> HostArray:
    """Scores rise or fall along the keys, so that the running maximum changes in every block."""
    return np.linspace(0, make.choice([8, -8, 30]), k.shape[2])


def favoured_keys(make: Maker, q: HostArray, k: HostArray, v: HostArray) -> HostArray:
    """A few keys, which may lie at the edges of blocks, draw nearly all the weight."""
    bias, height = np.zeros(k.shape[2]), make.choice([14, 110])
    bias[[place_in(make, len(bias)) for _ in range(3)]] = height
    return bias


def shunned_keys(make: Maker, q: HostArray, k: HostArray, v: HostArray) -> HostArray:
    """The first keys have scores below what a finite mask gives to the hidden ones."""
    bias = np.zeros(k.shape[2])
    bias[: make.choice([1, len(bias) // 4])] = make.choice([-200, -15000])
    return bias


def even_weights(make: Maker, q: HostArray, k: HostArray, v: HostArray) -> float:
    """Weights are even and values large and of one sign, so that sums outgrow 16 bits."""
    k /= 16
    v[...] = abs(v) * make.choice([1, 256])
    return 0


_HAZARDS: tuple[Hazard, ...] = (
    shifted_scores,
    drifting_scores,
    favoured_keys,
    shunned_keys,
    even_weights,
)


def with_hazard(make: Maker, hazard: Hazard, q_len: int, kv_len: int) -> Case:
    """The first entry of each head carries the bias. Large q and k may stand for a large scale."""
    lengths = Lengths(q_len, max(kv_len, 2), make.integer(2, 4), make.integer(3, 6))
    case = of_lengths(make, lengths, None if q_len > 3 or kv_len < 8 else False)
    q, k, v, *others = (values_of(tensor).astype(float) for tensor in flattened(case.inputs))
    bias = hazard(make, q, k, v)
    if np.any(bias) and case.attrs["scale"]:
        q[..., 0], k[..., 0] = 8, bias / case.attrs["scale"] / 8
    is_fixed = "scale" in make.preconditions.attrs
    boost = make.choice([1, 1, 64]) if abs(k).max() < 512 and not is_fixed else 1
    arrays = [q * boost, k * boost, v, *others]
    attrs = case.attrs | {"scale": case.attrs["scale"] / boost**2}
    return make.case(*(holding_array(make, array) for array in arrays), **attrs)


def _with_few_keys(hazard: Hazard) -> Callable[[Maker], Case]:
    @wraps(hazard)
    def build(make: Maker) -> Case:
        return with_hazard(make, hazard, make.integer(2, 9), ladder_length(make, 65) + 2)

    return build


def blocked_keys(make: Maker) -> Case:
    """Each hazard of the scores meets keys in a few blocks or many."""
    hazard, kv_len = make.choice(_HAZARDS), make.integer(1, 2 * _BLOCKS[-1])
    return with_hazard(make, hazard, make.choice([2, kv_len if kv_len < 200 else 1]), kv_len)


def _past_blocks(chance: random.Random, dtype: DType) -> Iterator[list[int]]:
    for hazard in range(len(_HAZARDS)):
        yield from ([hazard, block + chance.randrange(block // 2)] for block in _BLOCKS)


def uneven_groups(make: Maker) -> Case:
    lengths = vars(with_heads(make, 2, 2)) | {"kv_heads": 2, "heads": make.choice([3, 5])}
    return call(make, CallPlan(lengths=lengths))


@family
def attention(kernel: Kernel) -> None:
    suite = suite_of(kernel, without=[*OVERFLOWING, "exact", "powers_of_two"])
    suite.general(any_lengths)
    suite.shaped(of_shape)
    suite.scenario()(grouped_heads)
    suite.scenario(dtypes=FLOATS[::2], cases=FEW_CASES)(head_lengths)
    suite.scenario()(one_key)
    suite.scenario()(empty_axis)
    suite.sized(longest=2**14 + 77)(long_keys)
    suite.covering(_pairs_of_tiles, dtypes=FLOATS)(tiles)
    suite.covering(_tiles_of_each_head, dtypes=FLOATS[:3])(head_tiles)
    for hazard in _HAZARDS:
        suite.scenario(dtypes=FLOATS, cases=FEW_CASES)(_with_few_keys(hazard))
    suite.covering(_past_blocks, dtypes=FLOATS[:3])(blocked_keys)
    give_invalid(suite, kernel, any_lengths)
    if any(rule.name == "groups" for rule in kernel.rules):
        suite.invalid("groups")(uneven_groups)
