"""Where a scenario's decisions come from. Each is recorded, so any case can be built again."""

import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hypothesis import strategies

from opconform.conformance.cases.arrays import codes_from


class Trace(NamedTuple):
    """The decisions behind a case. Lower numbers mean a simpler one."""

    steps: tuple[int, ...]  # for each integer, how far above its lower limit it was
    codes: tuple[bytes, ...]  # for each tensor, a byte an element: its place in a pool of values


LARGE = 2**17  # elements, past which a tensor's codes come from a short seed


class SeededCodes(bytes):
    """Codes that a record can give by their seed. Fewer from one seed are the first of these."""

    seed: bytes


def _from_seed(seed: bytes, count: int) -> SeededCodes:
    codes = SeededCodes(codes_from(seed, count))
    codes.seed = seed
    return codes


class Choices:
    def __init__(self) -> None:
        self.steps: list[int] = []
        self.codes: list[bytes] = []

    def integer(self, low: int, high: int) -> int:
        """From low to high, both included."""
        raise NotImplementedError

    def value_codes(self, count: int) -> bytes:
        raise NotImplementedError

    def trace(self) -> Trace:
        return Trace(tuple(self.steps), tuple(self.codes))


class Seeded(Choices):
    def __init__(self, chance: random.Random) -> None:
        super().__init__()
        self._chance = chance
        self._uniform = chance.random

    def integer(self, low: int, high: int) -> int:
        step = int(self._uniform() * (high - low + 1))
        self.steps.append(step)
        return low + step

    def value_codes(self, count: int) -> bytes:
        draw = self._chance.randbytes
        codes = draw(count) if count <= LARGE else _from_seed(draw(8), count)
        self.codes.append(codes)
        return codes


class Pinned(Seeded):
    """The first steps are given. The rest are seeded, or else the lowest."""

    def __init__(self, chance: random.Random, given: Sequence[int], *, lowest: bool) -> None:
        super().__init__(chance)
        self._given = given
        self._lowest = lowest
        self.limits: list[int] = []  # the highest step that each integer could take

    def integer(self, low: int, high: int) -> int:
        self.limits.append(high - low)
        position = len(self.steps)
        if position >= len(self._given) and not self._lowest:
            return super().integer(low, high)
        step = min(self._given[position], high - low) if position < len(self._given) else 0
        self.steps.append(step)
        return low + step


class Replayed(Pinned):
    """A trace, cut or filled to fit what the scenario now asks for."""

    def __init__(self, trace: Trace, chance: random.Random) -> None:
        super().__init__(chance, trace.steps, lowest=True)
        self._given_codes = trace.codes

    def value_codes(self, count: int) -> bytes:
        position = len(self.codes)
        given = self._given_codes[position] if position < len(self._given_codes) else b""
        codes = given[:count].ljust(count, b"\0")
        if isinstance(given, SeededCodes):
            codes = _from_seed(given.seed, count)
        self.codes.append(codes)
        return codes


class Drawn(Choices):
    """Decisions made by Hypothesis."""

    def __init__(self, draw: Callable[[strategies.SearchStrategy[Any]], Any]) -> None:
        super().__init__()
        self._draw = draw

    def integer(self, low: int, high: int) -> int:
        step: int = self._draw(strategies.integers(0, high - low))
        self.steps.append(step)
        return low + step

    def value_codes(self, count: int) -> bytes:
        drawn = count if count <= LARGE else 8
        codes: bytes = self._draw(strategies.binary(min_size=drawn, max_size=drawn))
        codes = codes if count <= LARGE else _from_seed(codes, count)
        self.codes.append(codes)
        return codes


class DrawnRepeatably(Drawn):
    """Hypothesis mixes constants from whatever modules are loaded into bytes and wide integers.

    A cell's cases must depend on its seed alone, so those come from the seed.
    """

    def __init__(self, draw: Callable[..., Any], chance: random.Random) -> None:
        super().__init__(draw)
        self._seeded = Seeded(chance)
        self._seeded.steps, self._seeded.codes = self.steps, self.codes

    def integer(self, low: int, high: int) -> int:
        return super().integer(low, high) if high - low < 100 else self._seeded.integer(low, high)

    def value_codes(self, count: int) -> bytes:
        return self._seeded.value_codes(count)
