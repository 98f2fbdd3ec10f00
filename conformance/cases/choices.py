"""Where a scenario's decisions come from. Each is recorded, so any case can be built again."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from opconform.reports.stored import codes_from


class Trace(NamedTuple):
    """The decisions behind a case. Lower numbers mean a simpler one."""

    steps: tuple[int, ...]  # for each integer, how far above its lower limit it was
    codes: tuple[bytes, ...]  # for each tensor, a byte an element: its place in a pool of values


LARGE = 2**10  # elements, past which a tensor's codes come from a short seed
_FEW_OPTIONS = 32
_RECENT = 6  # decisions, with each of which an option is to have been seen
DIGIT = 64  # options of one draw
_MOST_DRAWN = 500  # decisions of one case. Hypothesis gives up on an example with many thousands.


class SeededCodes(bytes):
    """Codes that a record can give by their seed. Fewer from one seed are the first of these."""

    seed: bytes


def _from_seed(seed: bytes, count: int) -> SeededCodes:
    codes = SeededCodes(codes_from(seed, count))
    codes.seed = seed
    return codes


def _codes(chance: random.Random, count: int) -> bytes:
    return chance.randbytes(count) if count <= LARGE else _from_seed(chance.randbytes(8), count)


class Choices:
    def __init__(self) -> None:
        self.steps: list[int] = []
        self.codes: list[bytes] = []

    def integer(self, low: int, high: int) -> int:
        """From low to high, both included."""
        raise NotImplementedError

    def value_codes(self, count: int) -> bytes:
        raise NotImplementedError

    def seeds(self) -> list[bytes]:
        return [codes.seed for codes in self.codes if type(codes) is SeededCodes]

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
        codes = _codes(self._chance, count)
        self.codes.append(codes)
        return codes


class Pinned(Seeded):
    """The first steps are given. The rest are seeded, or else the lowest."""

    def __init__(self, chance: random.Random, given: Sequence[int], *, lowest: bool) -> None:
        super().__init__(chance)
        self._given = given
        self._left = iter(given)
        self._lowest = lowest
        self.limits: list[int] = []  # the highest step that each integer could take

    def integer(self, low: int, high: int) -> int:
        self.limits.append(limit := high - low)
        if (step := next(self._left, 0 if self._lowest else None)) is None:
            return super().integer(low, high)
        if step > limit:
            step = limit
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
        if isinstance(given, SeededCodes):
            codes: bytes = _from_seed(given.seed, count)
        elif count > LARGE:
            codes = _from_seed(given[:8], count)
        else:
            codes = given[:count].ljust(count, b"\0")
        self.codes.append(codes)
        return codes


# How often each option of a decision was taken, by its place, its options and another decision.
Meetings: TypeAlias = dict[tuple[int, int], dict[object, list[int]]]


class Covering(Pinned):
    """After the given steps, each takes the option that has met the recent decisions least."""

    def __init__(self, chance: random.Random, given: Sequence[int], met: Meetings) -> None:
        """`met` counts over all the cases of a cell."""
        super().__init__(chance, given, lowest=False)
        self._met = met
        self._whole: list[object] = [None, tuple(step.bit_length() for step in given)]
        self._recent: list[object] = []

    def integer(self, low: int, high: int) -> int:
        place, options = len(self.steps), high - low + 1
        if not 1 < options <= _FEW_OPTIONS:
            return super().integer(low, high)
        if place < len(self._given):
            step = super().integer(low, high) - low
        else:
            others = self._whole + self._recent[-_RECENT:]
            met = self._met.setdefault((place, options), {})
            counts = [met.get(one) or met.setdefault(one, [0] * options) for one in others]
            totals = list(map(sum, zip(*counts, strict=True)))
            step = min(self._chance.sample(range(options), options), key=totals.__getitem__)
            for count in counts:
                count[step] += 1
            self.steps.append(step)
        self._recent.append((place, step))
        return low + step


class Drawn(Choices):
    """Decisions and values from a generator that Hypothesis controls."""

    def __init__(self, decisions: random.Random) -> None:
        super().__init__()
        self._decisions = decisions

    def integer(self, low: int, high: int) -> int:
        self.steps.append(self._decisions.randint(0, high - low))
        return low + self.steps[-1]

    def value_codes(self, count: int) -> bytes:
        self.codes.append(_codes(self._decisions, count))
        return self.codes[-1]


class DrawnRepeatably(Seeded):
    """Hypothesis mixes constants from whatever modules are loaded into bytes and wide integers.

    A cell's cases must depend on its seed alone, so wide integers are drawn digit by digit, and
    values come from the seed.
    """

    def __init__(self, draw: Callable[[int], int], chance: random.Random) -> None:
        """`draw` gives a number below the one that it is given."""
        super().__init__(chance)
        self._draw = draw

    def integer(self, low: int, high: int) -> int:
        options = high - low + 1
        if options <= 1 or len(self.steps) >= _MOST_DRAWN:
            return super().integer(low, high)
        if options <= DIGIT:
            step = self._draw(options)
        else:
            share, whole = 0, 1
            while whole < options:
                share, whole = share * DIGIT + self._draw(DIGIT), whole * DIGIT
            step = share * options // whole
        self.steps.append(step)
        return low + step


class Digits:
    """Hypothesis's draws as the digits of one number, from which each decision takes what it needs.

    Most decisions have two to four options, so one draw serves about three of them.
    """

    def __init__(self, drawn: Iterator[int]) -> None:
        self._drawn = drawn
        self._unused, self._below = 0, 1

    def take(self, options: int) -> int:
        while self._below < options * DIGIT:  # a digit to spare keeps the options equally likely
            self._unused = self._unused * DIGIT + next(self._drawn)
            self._below *= DIGIT
        self._unused, step = divmod(self._unused, options)
        self._below //= options
        return step
