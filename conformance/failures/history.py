"""The calls that a worker has made, and those among them that a failure needs."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from opconform.conformance.cases.limits import VAST
from opconform.spec.case import Case

_MOST_CALLS = 4096
_MOST_ELEMENTS = 2**23  # of all their inputs


class CallLog:
    """The latest calls of one kernel."""

    def __init__(self) -> None:
        self._cases: deque[tuple[Case, int]] = deque()
        self._elements = 0

    def clear(self) -> None:
        self._cases.clear()
        self._elements = 0

    def add(self, case: Case) -> None:
        cases, size = self._cases, case.size
        if size > VAST or (cases and cases[-1][0].kernel is not case.kernel):
            self.clear()
        if size > VAST:
            return
        cases.append((case, size))
        self._elements += size
        while len(cases) > _MOST_CALLS or (self._elements > _MOST_ELEMENTS and len(cases) > 2):
            self._elements -= cases.popleft()[1]

    def before(self, case: Case) -> Iterator[list[Case]]:
        """The single calls that led up to each time that the case was run."""
        calls: list[Case] = []
        for logged, _ in self._cases:
            calls += logged.calls_before()
            if logged is case:
                yield calls[:]
            calls.append(replace(logged, previous=None, earlier=(), calls=1))


def fewest_calls(calls: list[Case], still_fails: Callable[[list[Case]], bool]) -> list[Case]:
    """Drop runs of calls, first halves and at last single ones, while the failure stays."""
    length = len(calls)
    while length > 1:
        length, start = (min(length, len(calls)) + 1) // 2, 0
        while start < len(calls):
            rest = calls[:start] + calls[start + length :]
            if rest and still_fails(rest):
                calls = rest
            else:
                start += length
    return calls
