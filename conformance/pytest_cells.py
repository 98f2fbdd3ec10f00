"""Cells as pytest items."""

import inspect
import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import hypothesis
import pytest

from opconform.backends.loading import Target
from opconform.conformance.api import check, function_options, options_for
from opconform.conformance.pytest_verdict import COMPARED, INCONCLUSIVE, JUDGED, UNCOMPARED
from opconform.conformance.run.cell import run_cell
from opconform.conformance.run.executors import Executor
from opconform.conformance.run.options import Options
from opconform.conformance.run.plan import plan
from opconform.conformance.run.session import Session
from opconform.conformance.run.subject import Subject
from opconform.conformance.run.user_ops import try_user_ops
from opconform.conformance.run.variants import named_variants
from opconform.reports.records import CellId
from opconform.reports.terminal import describe_failure
from opconform.reports.verdicts import is_inconclusive, is_unanswered
from opconform.spec.errors import UsageError, unknown
from opconform.spec.kernel import Kernel
from opconform.spec.registry import under_its_name

FIXTURE = "opconform_cell"
_USUAL_EXAMPLES = 100  # Hypothesis's default, under which each scenario keeps its own count
_IN_USE = pytest.StashKey[Session]()


@dataclass(eq=False, repr=False)
class PytestCell:
    """What the fixture `opconform_cell` gives."""

    id: CellId
    _subject: Subject
    _session: Session
    _seconds: float
    _config: pytest.Config
    _failed: list[CellId]  # among the cells of its mark
    was_checked: bool = False
    properties: list[tuple[str, object]] = field(default_factory=list)  # of its test's report

    def __repr__(self) -> str:
        return f"<cell {self.id}>"

    def check(self) -> None:
        """A known failure is an expected one, and a cell that compared nothing is skipped."""
        __tracebackhide__ = True
        self.was_checked = True
        if self._failed and self._session.options.exitfirst:
            pytest.skip(f"not_run: exitfirst, and {self._failed[0]} has failed")
        # Only the test in hand keeps its workers, however many tests carry the mark.
        if (earlier := self._config.stash.get(_IN_USE, self._session)) is not self._session:
            earlier.close()
        self._config.stash[_IN_USE] = self._session

        with under_its_name(self._session.options.defined):
            cell = run_cell(self._session, self._subject, self.id, self._seconds)
        if cell.elements or cell.inconclusive:
            name = INCONCLUSIVE if is_inconclusive([cell]) else JUDGED
            self.properties.append((name, str(cell.id)))
        if not cell.id.tests_rejection and not self._subject.column.absent:
            name = COMPARED if cell.cases or cell.failures else UNCOMPARED
            self.properties.append((name, str(cell.id)))
        for text in cell.warnings:
            warnings.warn(text, stacklevel=2)
        if cell.verdict == "fail":
            self._failed.append(cell.id)
            described = [describe_failure(cell.id, f) for f in cell.failures if not f.known]
            pytest.fail("\n\n".join(described), pytrace=False)
        if cell.verdict == "error" or is_unanswered(cell):
            pytest.fail(f"{cell.id} could not be judged: {cell.reason}", pytrace=False)
        if cell.given_up:
            pytest.fail(f"{cell.id} was not checked: {cell.reason}", pytrace=False)
        if cell.verdict == "known":
            pytest.xfail(cell.failures[0].known or "")
        if cell.verdict != "pass":
            pytest.skip(f"{cell.verdict}: {cell.reason}")


def marked_runs(kernel: Any = None, function: Any = None, **more: Any) -> list[Options]:
    """The mark may have a list or a dict of functions, and then each has a run of its own."""
    if not isinstance(function, list | tuple | Mapping):
        return [marked_options(kernel, function, **more)]
    variants = named_variants(function, more.pop("name", None))
    return [marked_options(kernel, one, name=name, **more) for name, one in variants.items()]


def marked_options(
    kernel: str | Kernel | None = None,
    function: Callable[..., Any] | None = None,
    *,
    backend: str | None = None,
    **more: Any,
) -> Options:
    """The arguments of the mark: those of `opconform.check`, or a backend as --backend names it."""
    allowed = {*inspect.signature(check).parameters, "backend"}
    if mistyped := sorted(more.keys() - allowed):
        raise unknown("argument of the mark", mistyped[0], allowed)
    if backend is None and kernel is not None and function is not None:
        return function_options(kernel, function, **more)
    if backend is None or function is not None:
        raise UsageError("the mark takes a kernel and a function, or else backend=NAME")
    if "array" in more:
        raise UsageError("`array` goes with a function, not with a backend")
    if kernel is not None:
        more["kernels"] = kernel
    return options_for(Target(backend), more)


def _following_hypothesis(options: Options, config: pytest.Config) -> Options:
    """A seed of opconform's own, other than the default, goes before --hypothesis-seed."""
    given = str(config.getoption("hypothesis_seed", None) or 0)
    seed = int(given) if given.lstrip("-").isdecimal() else zlib.crc32(given.encode())
    examples = hypothesis.settings().max_examples
    is_usual = examples == _USUAL_EXAMPLES
    return replace(options, seed=options.seed or seed, examples=None if is_usual else examples)


def parametrize(metafunc: pytest.Metafunc, get_runs: Callable[[], Sequence[Options]]) -> None:
    failed: list[CellId] = []
    try:
        items = [item for one in get_runs() for item in _items(one, metafunc.config, failed)]
        if FIXTURE not in metafunc.fixturenames:
            raise UsageError(f"the test must take `{FIXTURE}`, and call its check()")
    except UsageError as error:
        raise pytest.Collector.CollectError(f"opconform: {error}") from None
    metafunc.parametrize(FIXTURE, items, ids=[str(item.id) for item in items], indirect=True)


def _items(options: Options, config: pytest.Config, failed: list[CellId]) -> list[PytestCell]:
    options = _following_hypothesis(options, config)
    executor = Executor(options)
    config.add_cleanup(executor.close)
    with under_its_name(options.defined):
        try_user_ops(options)
        cells = plan(options, executor).cells
    executor.close()
    seconds = (options.budget or 0) / max(len(cells), 1)
    return [
        PytestCell(cell_id, subject, executor.session, seconds, config, failed)
        for subject, cell_id in cells
    ]
