"""What matmul has beyond the scenarios of its family: vectors and batches."""

import random

from opconform.conformance.cases import ladder
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.preconditions import Unmet
from opconform.conformance.cases.suite import LONGEST, Suite
from opconform.conformance.scenarios.common import past_narrow_counts
from opconform.conformance.scenarios.families.calls import CallPlan, builds, typed_call
from opconform.conformance.scenarios.families.contract import of_shape
from opconform.spec.case import Case
from opconform.spec.dtypes import BFLOAT16, FLOAT16, FLOAT32, NUMERIC, DType
from opconform.spec.indexing import Shape
from opconform.spec.registry import shipped

suite = Suite(*shipped("matmul"))

_OF_MATRIX_UNITS = (FLOAT32, FLOAT16, BFLOAT16)
_BATCHES = (((2,), (2,)), ((3,), ()), ((1,), (2,)), ((2, 1), (2,)))


def call(make: Maker, x: Shape, y: Shape) -> Case:
    terms = max((*x[-1:], 1))
    return make.case(*(make.tensor(shape, factors=2, terms=terms) for shape in (x, y)))


@builds("matmul")
def in_an_allowed_rank(make: Maker, plan: CallPlan) -> Case:
    """The family plans two matrices. If x may not be one, it is a vector or has a batch."""
    ranks = [rank for rank in make.preconditions.ranks if rank]
    if ranks and 2 not in ranks:
        rank, (m, k, n) = make.choice(ranks), (plan.lengths[axis] for axis in "mkn")
        batch = make.shape((max(rank - 2, 0),) * 2, (1, 3), _most_matrices(m * k * n))
        x, y = (*batch, m, k)[-rank:], (*broadcasting_to(make, batch), k, n)
        plan.shapes = {"x": x, "y": y}
    return typed_call(make, plan)


def _most_matrices(products: int) -> int:
    return 6 if products < 2**12 else 2 if products <= ladder.TILED[-1] ** 3 else 1


def broadcasting_to(make: Maker, batch: Shape) -> Shape:
    """The batch, perhaps without its leading axes and with length 1 on others."""
    return tuple(1 if make.integer(0, 2) == 2 else n for n in batch[make.integer(0, len(batch)) :])


@suite.shaped
def batched(make: Maker, shape: Shape) -> Case:
    """From rank 3 on, an operand may have the whole shape, of which the start is its batch."""
    if len(shape) < 3 or make.preconditions.dims or make.integer(0, 2) == 2:
        return of_shape(make, shape)
    *batch, rows, columns = shape
    other, short = broadcasting_to(make, tuple(batch)), make.integer(1, 3)
    options = [(shape, (*other, columns, short)), ((*other, short, rows), shape)]
    return call(make, *make.choice(options))


@suite.covering(past_narrow_counts)
def many_batches(make: Maker) -> Case:
    """Both operands have a batch, of more matrices than 8, 15 or 16 bits can count."""
    count, (m, k, n) = make.integer(1, LONGEST), (make.integer(1, 2) for _ in range(3))
    return call(make, (count, m, k), (count, k, n))


@suite.scenario(dtypes=NUMERIC)
def vectors(make: Maker) -> Case:
    """One operand is a vector, or both are. The other may have a batch."""
    k, other = make.integer(1, 5), make.shape((1, 3), (1, 3))
    options = [((k,), (k,)), ((*other, k), (k,)), ((k,), (*other[1:], k, other[0]))]
    return call(make, *make.choice(options))


@suite.scenario(dtypes=_OF_MATRIX_UNITS)
def long_vectors(make: Maker) -> Case:
    """A vector of several blocks meets a matrix of several tiles, or another vector."""
    k, other = make.choice(ladder.lengths(31, 1027)), make.choice(ladder.TILED)
    return call(make, *make.choice([((other, k), (k,)), ((k,), (k, other)), ((k,), (k,))]))


def _each_pair_of_batches(chance: random.Random, dtype: DType) -> list[list[int]]:
    tiled = ladder.TILED[1:]
    return [[pair, *(n - 1 for n in chance.sample(tiled, 3))] for pair in range(len(_BATCHES))]


@suite.covering(_each_pair_of_batches, dtypes=_OF_MATRIX_UNITS)
def batches_of_tiles(make: Maker) -> Case:
    """Each matrix of a batch spans several tiles, and either operand may be broadcast."""
    if make.preconditions.dims:
        raise Unmet
    first, second = make.choice(_BATCHES)
    m, k, n = (make.integer(1, ladder.TILED[-1]) for _ in range(3))
    return call(make, (*first, m, k), (*second, k, n))


@suite.scenario(dtypes=NUMERIC)
def batches(make: Maker) -> Case:
    """The operands have batches, which broadcast and may be empty."""
    if make.preconditions.dims:
        raise Unmet
    batch = make.shape((1, 3), (1, 3), 12)
    batch = make.with_length(batch, 0) if make.integer(0, 9) == 9 else batch
    m, k, n = (make.integer(1, 3) for _ in range(3))
    first, second = broadcasting_to(make, batch), broadcasting_to(make, batch)
    return call(make, (*first, m, k), (*second, k, n))


@suite.invalid("rank")
def rank_zero(make: Maker) -> Case:
    return call(make, *make.sample([(), make.shape((0, 2), (1, 2))], 2))


@suite.invalid("inner_length")
def unequal_inner_lengths(make: Maker) -> Case:
    k, other = make.sample([1, 2, 3], 2)
    return call(make, (*make.shape((0, 1)), k), (other, *make.shape((0, 1))))


@suite.invalid("batches")
def unequal_batches(make: Maker) -> Case:
    first, second = make.sample([2, 3, 4], 2)
    k = make.integer(1, 2)
    return call(make, (first, 1, k), (second, k, 1))
