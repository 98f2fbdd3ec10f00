"""Which elements of a huge output are judged."""

import math
import random
from collections.abc import Iterator
from itertools import chain, islice

from opconform.spec.indexing import Shape


def sampled_positions(shape: Shape, count: int, seed: int) -> list[int]:
    """Distinct flat positions, the most telling first. They depend on the arguments alone."""
    size = math.prod(shape)
    chance = random.Random(f"{seed}/{size}")
    boundaries = [position for position in _boundaries(shape, size) if 0 <= position < size]
    scattered = chance.sample(range(size), min(count, size))
    # They alternate, so that a small count gets some of each.
    mixed = chain(
        *zip(boundaries, scattered, strict=False), scattered[len(boundaries) :], boundaries
    )
    return list(islice(dict.fromkeys(mixed), count))


def _boundaries(shape: Shape, size: int) -> Iterator[int]:
    """Both ends, the edges of blocks of any power of two, and the ends of rows and planes."""
    yield from (size - 1, 0, size - 2, 1)
    for exponent in reversed(range(2, size.bit_length())):
        block = 1 << exponent
        yield from (block, block - 1, (size - 1) // block * block)
    span = 1
    for length in reversed(shape):
        span *= length
        yield from (span - 1, span, size - span)
