"""What one process keeps from cell to cell: its workers, and what it has learnt of each backend."""

import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from opconform.backends.host import ADDED
from opconform.backends.loading import CannotTravel, Target
from opconform.conformance.failures.history import CallLog
from opconform.conformance.failures.minimise import Minimiser, ShrinkMemory
from opconform.conformance.judge.checker import Checker
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.precision import precision_named
from opconform.conformance.run.backward import declared_with_backward
from opconform.conformance.run.known.entries import Entry, entries_for
from opconform.conformance.run.options import Options
from opconform.conformance.run.selection import load_ops, selected_dtypes
from opconform.conformance.run.subject import Subject
from opconform.conformance.run.tally import Tally
from opconform.conformance.worker.code_files import digest_of
from opconform.conformance.worker.convention import Signature
from opconform.conformance.worker.declaration import (
    Declaration,
    Question,
    absence,
    conversion_problem,
    declaration,
    hardware,
    settings,
)
from opconform.conformance.worker.isolated import IsolatedWorker
from opconform.conformance.worker.pickles import pickles_of
from opconform.conformance.worker.worker import NO_DEVICE, PREPARING, Limits, Loss, Worker
from opconform.reports.records import Cell, CellId, Column
from opconform.spec.dtypes import ALL
from opconform.spec.errors import UsageError, unknown
from opconform.spec.registry import kernel_named, replaced_names, usable_kernels

Result = TypeVar("Result")

_CONVERTING_SECONDS = 60  # the first conversion may start a device
_TIMEOUTS_TO_COMPILE = 4
_NOT_ISOLATED = (
    "opconform cannot pickle the function, so it is called in this process, with no timeout and no "
    "protection from a crash. Define it in a module that can be imported, or pass in_process=True."
)

_sessions: list["Session"] = []


@dataclass
class History:
    """Of one subject."""

    known: list[Entry]
    returned: set[str] = field(default_factory=set)  # kernels of which some call has come back
    stalled_cells: Counter[str] = field(default_factory=Counter)  # by kernel; hangs and memory
    always_crashes: dict[str, bool] = field(default_factory=dict)  # by kernel, once it is known
    calls: CallLog = field(default_factory=CallLog)
    shrinking: ShrinkMemory = field(default_factory=ShrinkMemory)
    conversions: dict[str, str | None] = field(default_factory=dict)  # any problem, by dtype


class Session:
    def __init__(self, options: Options) -> None:
        load_ops(options.ops)
        self.options = options
        self._workers: dict[Target, Worker] = {}
        self._histories: dict[str, History] = {}

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def worker(self, target: Target) -> Worker:
        if target not in self._workers:
            self._workers[target] = self._new_worker(target)
        return self._workers[target]

    def checker(self, subject: Subject) -> Checker:
        limits = self.options.limits
        limits = replace(limits, to_compile=_TIMEOUTS_TO_COMPILE * limits.seconds)
        worker, column = self.worker(subject.target), subject.column
        return Checker(worker, column.device, limits, Judge.of(column))

    def obstacle(self, subject: Subject, cell_id: CellId, layouts: list[str]) -> Cell | None:
        """As the subject gives it. Dtypes that need the slow ml_dtypes are tried only now."""
        dtype, problems = cell_id.dtype, self.history(subject).conversions
        if dtype in ADDED and not subject.obstacle(cell_id, layouts):
            if dtype not in problems:
                self.worker(subject.target).preload("ml_dtypes")
                device = subject.column.device
                problems[dtype] = self._conversion_problem(subject.target, device, dtype)
            if problem := problems[dtype]:
                subject.unconvertible[dtype] = problem
        return subject.obstacle(cell_id, layouts)

    def new_warnings(self, target: Target) -> list[str]:
        """A shipped backend's are left out: they are about the odd inputs that we give it."""
        texts = self.worker(target).warnings.news()
        return [] if target.module and not target.kernel else texts

    def minimiser(self, subject: Subject, tally: Tally) -> Minimiser:
        checker, history = self.checker(subject), self.history(subject)
        has_returned = bool(history.returned)
        return Minimiser(
            checker,
            subject.column,
            history.shrinking,
            history.calls,
            tally.known_alike,
            has_returned,
        )

    def history(self, subject: Subject) -> History:
        if subject.name not in self._histories:
            known = entries_for(subject.target, subject.column, self.options)
            self._histories[subject.name] = History(known)
        return self._histories[subject.name]

    def declaration(self, target: Target, device: str = "cpu") -> Declaration:
        signatures: dict[str, Signature | None] = {
            k.name: Signature(
                k.call, [*k.inputs], [*k.attributes], k.outputs, [d.name for d in k.dtypes]
            )
            for k in usable_kernels()
        }
        if target.module and not target.kernel:  # it implements the kernels that we ship
            signatures |= dict.fromkeys(replaced_names())
        try:
            declared = self.worker(target).ask(NO_DEVICE, declaration, Question(device, signatures))
        except UsageError as error:
            call = kernel_named(target.kernel).call if target.kernel else ""
            if call in str(error):
                raise
            raise UsageError(f"{str(error).rstrip('.')}. The expected call is {call}") from None
        for name in declared.kernels:
            if name not in signatures:
                mistake = unknown("kernel", name, signatures)
                raise UsageError(f"{target.backend} offers an {mistake} Load your own with --op.")
        return declared_with_backward(declared) if target.calling.backward else declared

    def subject(self, target: Target, device: str, absent: str | None = None) -> Subject:
        """Look for the device, unless it is known to be `absent`, and check the conversions."""
        worker, declared = self.worker(target), self.declaration(target, device)
        loading = target.options
        precision = str(precision_named(self.options.precision or declared.precision))
        column = Column(
            declared.name,
            device,
            declared.library,
            declared.versions.get(declared.library, ""),
            declared.versions,
            absent=absent or worker.ask(NO_DEVICE, absence, device),
            native=declared.native,
            validated=declared.validated,
            flushes_subnormals=declared.flushes_subnormals,
            max_cases=declared.max_cases,
            value_sets=declared.value_sets,
            options=[*loading, "--device", device, *self.options.to_replay()] if loading else None,
            precision=precision,
            precisions={}
            if self.options.precision
            else {k: str(precision_named(p)) for k, p in declared.precisions.items()},
        )
        subject = Subject(target, declared, column)
        if not column.absent:
            subject.code_files = files = worker.loaded_files
            sources = sorted(digest for path, digest in files.items() if path.endswith(".py"))
            column.code = digest_of(sources, str(target.reference).rpartition(":")[2])
            column.hardware = worker.ask(device, hardware, device)
            column.settings = worker.ask(device, settings, None)
            used = {
                dtype.name
                for name in declared.kernels
                for dtype in {*ALL, *kernel_named(name).dtypes}
                if (name, dtype.name) not in declared.unsupported and dtype.name not in ADDED
            }
            for dtype in selected_dtypes(self.options):
                if dtype in used and (problem := self._conversion_problem(target, device, dtype)):
                    subject.unconvertible[dtype] = problem
        return subject

    def _conversion_problem(self, target: Target, device: str, dtype: str) -> str | None:
        limits = Limits(max(self.options.timeout, _CONVERTING_SECONDS), PREPARING.memory)
        (problem,) = self.worker(target).map(device, conversion_problem, [dtype], limits)
        if not isinstance(problem, Loss):
            return problem
        message = f"converting {dtype}: {problem.message}"
        if problem.kind != "crash":  # too dear to meet again in each dtype
            raise UsageError(f"{target.backend}: the backend's conversions fail: {message}")
        return message

    def _new_worker(self, target: Target) -> Worker:
        if self.options.in_process:
            return Worker(target, is_watched=self.options.is_resumable)
        is_needed = set(ADDED) & set(selected_dtypes(self.options)) and not self.options.exitfirst
        modules = ["ml_dtypes"] if is_needed else []
        if not callable(target.function):
            return IsolatedWorker(target, modules)
        for pickled in pickles_of(target.function):
            worker = IsolatedWorker(replace(target, function=pickled), modules)
            try:
                worker.ask(NO_DEVICE, absence, "cpu")
            except CannotTravel:
                worker.close()
            else:
                return worker
        warnings.warn(_NOT_ISOLATED, RuntimeWarning, stacklevel=1)
        return Worker(target)


def in_session(options: Options, function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function with the session of this process, which serves a single run."""
    if not _sessions:
        _sessions.append(Session(options))
    return function(_sessions[0], *arguments)
