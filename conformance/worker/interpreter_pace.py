"""Giving up a call that Triton's interpreter is working through, but cannot finish in time."""

import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

TOO_SLOW = "Triton's interpreter would take longer than --timeout"
ADVICE = (
    "Triton's interpreter is too slow for some large cases, which were excluded and not checked. "
    "Give it more time with --timeout, or check them on a GPU."
)
FOREWORD = (
    "Triton's interpreter takes minutes over the large cases. For a quicker answer, use --quick, "
    "or --timeout 1 to leave out the slowest."
)

_MODULE = "triton.runtime.interpreter"
_TICK, _SAMPLE = 0.05, 0.15  # seconds between looks, and that a forecast rests on
_LAST_MOMENT = 0.8  # of the timeout, after which the worker would soon be killed
_LARGE = 2**12  # elements. One program that never ends on fewer is a hang.


class TooSlow(BaseException):
    """It is no Exception, which the interpreter would report as the kernel's."""


def is_asked_for() -> bool:
    return os.environ.get("TRITON_INTERPRET", "") not in ("", "0")


def is_interpreting() -> bool:
    return _MODULE in sys.modules and is_asked_for() and hasattr(signal, "setitimer")


@contextmanager
def paced(seconds: float, elements: int) -> Iterator[None]:
    earlier = signal.signal(signal.SIGALRM, _Pace(seconds, elements).look)
    tick = min(_TICK, seconds / 10)
    signal.setitimer(signal.ITIMER_REAL, tick, tick)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


class _Pace:
    """The programs of a grid run one after another, so the first few foretell the rest."""

    def __init__(self, seconds: float, elements: int) -> None:
        self._deadline = time.monotonic() + _LAST_MOMENT * seconds
        self._halfway = time.monotonic() + _LAST_MOMENT * seconds / 2
        self._is_large = elements > _LARGE
        self._grid: Any = None  # of the present launch
        self._first_seen = 0.0, 0  # a time, and the programs that were done by then
        self._done, self._moved = 0, 0.0  # the programs at the last look, and when that last grew

    def look(self, _: int, frame: FrameType | None) -> None:
        if all(one.f_globals.get("__name__") != _MODULE for one, _ in traceback.walk_stack(frame)):
            return
        now, builder = time.monotonic(), sys.modules[_MODULE].interpreter_builder
        grid, index = getattr(builder, "grid_dim", None), getattr(builder, "grid_idx", None)
        done = (index[0] * grid[1] + index[1]) * grid[2] + index[2] if grid and index else 0
        since, done_before = self._first_seen
        if grid is not self._grid or done < done_before:
            self._grid, self._first_seen, since, done_before = grid, (now, done), now, done
        elif done != self._done:
            self._moved = now
        self._done = done
        if now > self._deadline and (self._is_large or self._moved > self._halfway):
            raise TooSlow
        if done > done_before + 1 and now - since > _SAMPLE:
            left = (math.prod(grid or ()) - done) * (now - since) / (done - done_before)
            if now + left > self._deadline:
                raise TooSlow
