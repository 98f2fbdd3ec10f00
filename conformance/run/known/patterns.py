"""The cell patterns of known-failure entries."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import filter as matching
from itertools import product

from opconform.conformance.cases.backward import OWN_SCENARIOS
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.run.selection import dtype_pattern
from opconform.reports.records import GIVEN_SHAPES, CellId
from opconform.spec.backward import backward_name
from opconform.spec.dtypes import DTYPES
from opconform.spec.errors import UsageError, unknown
from opconform.spec.registry import all_kernels, kernel_named, unknown_kernel

_MAX_ALTERNATIVES = 10_000


def expanded(text: str) -> Iterator[CellId]:
    """Each pattern that one with {a,b} stands for."""
    pieces = re.split(r"\{([^{}]*)\}", text)
    has_stray_mark = bool(re.search("[,{}]", "".join(pieces[::2])))
    for number, chosen in enumerate(product(*(piece.split(",") for piece in pieces))):
        parts = [part.strip() for part in "".join(map(str.strip, chosen)).split("/")]
        if len(parts) != len(CellId._fields) or not all(parts) or has_stray_mark:
            raise UsageError(f"{text!r} should have the form backend/device/kernel/scenario/dtype")
        if number >= _MAX_ALTERNATIVES:
            raise UsageError(f"{text!r} stands for more than {_MAX_ALTERNATIVES:,} patterns")
        yield CellId(*parts)._replace(dtype=dtype_pattern(parts[-1]))


def require_real_names(patterns: Sequence[CellId]) -> None:
    """A name that matches nothing is a mistake. Backends and devices are not ours to know."""
    kernels, scenarios = all_kernels(), {GIVEN_SHAPES, *OWN_SCENARIOS}
    backward = list(map(backward_name, kernels))
    for pattern in dict.fromkeys(one.kernel for one in patterns):
        if not (names := matching(kernels, pattern) or matching(backward, pattern)):
            raise unknown_kernel(pattern)
        scenarios.update(*(scenarios_of(kernel_named(name)) for name in names))
    for pattern in dict.fromkeys(one.scenario for one in patterns):
        # `replay` numbers the cells of stored cases.
        if not matching(scenarios, pattern) and not re.match(r"(invalid_)?case_", pattern):
            raise unknown("scenario", pattern, scenarios)
    for pattern in dict.fromkeys(one.dtype for one in patterns):
        if not matching(DTYPES, pattern):
            raise unknown("dtype", pattern, DTYPES)
