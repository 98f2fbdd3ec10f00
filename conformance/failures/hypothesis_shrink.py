"""Hands Hypothesis a failure that it did not find, through a backend that replays the decisions."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import hypothesis
from hypothesis import strategies
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider

from opconform.conformance.cases.choices import Choices, Drawn, Trace
from opconform.conformance.cases.stream import SETTINGS

_BACKEND = "opconform-replay"
_replayed: ContextVar[Trace] = ContextVar("replayed")


class ReplayProvider(PrimitiveProvider):
    lifetime = "test_case"

    def __init__(self, conjecturedata: Any, /) -> None:
        super().__init__(conjecturedata)
        self._steps: Iterator[int] = iter(_replayed.get().steps)
        self._codes: Iterator[bytes] = iter(_replayed.get().codes)

    def draw_integer(self, *_: Any, **__: Any) -> int:
        return next(self._steps)

    def draw_bytes(self, *_: Any, **__: Any) -> bytes:
        return next(self._codes)

    def _never_drawn(self, *_: Any, **__: Any) -> Any:
        raise TypeError("scenarios draw only integers and bytes")

    draw_boolean = draw_float = draw_string = _never_drawn


AVAILABLE_PROVIDERS[_BACKEND] = f"{__name__}.ReplayProvider"


class _StillFails(Exception):
    pass


def shrink_with_hypothesis(start: Trace, fails: Callable[[Choices], bool]) -> None:
    """`fails` sees every attempt, and keeps the best."""
    phases = [hypothesis.Phase.generate, hypothesis.Phase.shrink]

    @hypothesis.settings(backend=_BACKEND, max_examples=1, phases=phases, **SETTINGS)
    @hypothesis.seed(0)
    @hypothesis.given(strategies.data())
    def attempt(data: strategies.DataObject) -> None:
        if fails(Drawn(data.draw)):
            raise _StillFails

    _replayed.set(start)
    with suppress(_StillFails, hypothesis.errors.Flaky):
        attempt()
