"""Checking a function from Python."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import hypothesis
from hypothesis import strategies

from opconform.backends.loading import Calling, Target
from opconform.conformance.cases.choices import Drawn
from opconform.conformance.cases.drawing import DECISIONS
from opconform.conformance.cases.preconditions import OPTIONS
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.cases.stated import preconditions_from
from opconform.conformance.cases.stream import can_be_met
from opconform.conformance.failures.record import Found, failure_record
from opconform.conformance.judge.checker import Checker
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.precision import precision_named
from opconform.conformance.run.executors import Executor
from opconform.conformance.run.options import Options
from opconform.conformance.run.outcome import dtype_advice, has_failed, problem_of
from opconform.conformance.run.plan import plan
from opconform.conformance.run.run import run
from opconform.conformance.run.selection import require_some_met, selected_recipes
from opconform.conformance.run.session import Session
from opconform.conformance.run.settings import called_as, split_commas
from opconform.conformance.run.user_ops import try_user_ops
from opconform.reports.records import Cell, Footer, Header, Results
from opconform.reports.results_file import write_record
from opconform.reports.summary import summarise
from opconform.reports.terminal import describe_failure
from opconform.reports.text import counted, one_line
from opconform.spec.case import Case, expectation_of
from opconform.spec.errors import UsageError
from opconform.spec.kernel import Kernel
from opconform.spec.registry import kernel_named, under_its_name

Names = str | Iterable[str]
DTypes = object  # one or several, as names or as a library's own dtype objects
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_SEVERAL = ("kernels", "dtypes", "scenarios", "devices")
_MAX_DESCRIBED = 5


class Result:
    """What `check` found. Printing it shows each distinct failure."""

    def __init__(self, results: Results) -> None:
        self._results = results

    @property
    def ok(self) -> bool:
        """Whether every failure is a known one, no cell was given up on, and enough was judged."""
        return not has_failed(self._results)

    @property
    def verdicts(self) -> dict[str, str]:
        """The verdict of each cell, by its id."""
        return {str(cell.id): cell.verdict for cell in self._results.cells}

    def raise_for_failures(self) -> None:
        """Raise an AssertionError unless `ok`."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a results file, for `opconform report`, `diff`, `replay` and `repro`."""
        results = self._results
        records: list[Header | Cell | Footer | None] = [results.header, *results.cells]
        with Path(path).open("w", encoding="utf-8") as file:
            for record in filter(None, [*records, results.footer]):
                write_record(file, record)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        summary = summarise([self._results])
        examples = [finding.example for finding in summary.unexpected[:_MAX_DESCRIBED]]
        described = [describe_failure(one.id, one.failure) for one in examples]
        if hidden := len(summary.unexpected) - len(described):
            described.append(f"and {counted(hidden, 'more finding')}")
        absent = [
            f"Not run on {column.name}: {one_line(column.about.absent)}"
            for column in summary.merged.columns
            if column.about.absent
        ]
        advice = [*absent, *summary.cautions(), *dtype_advice(self._results)]
        verdict = f"{summary.headline} {summary.assurance()}".rstrip()
        return "\n\n".join([verdict, *summary.merged.gaps, *summary.undecided, *described, *advice])


def check(
    kernel: str | Kernel,
    function: Callable[..., Any],
    *,
    dtypes: DTypes = (),
    scenarios: Names = (),
    array: str = "numpy",
    devices: Names = (),
    invalid: bool = False,
    seed: int = 0,
    budget: float | None = None,
    timeout: float = Options.timeout,
    known: Paths = (),
    in_process: bool = False,
    precision: str | None = None,
    quick: bool = False,
    name: str | None = None,
    out_arg: Names | None = None,
    in_place: Names | None = None,
    backward: bool = False,
    exitfirst: bool = False,
    layouts: Names = (),
    ranks: int | Iterable[int] = (),
    dims: Mapping[str, int | str | Iterable[int]] | None = None,
    attrs: Mapping[str, Any] | None = None,
    shapes: Iterable[Mapping[str, int]] = (),
) -> Result:
    """Check a function against a kernel, as `opconform check` does.

    The function is sent to a worker process, and is called in this one if it cannot be pickled.
    """
    options = function_options(**locals())  # which are the arguments, so far
    with under_its_name(options.defined), closing(Executor(options)) as executor:
        try_user_ops(options)
        planned = plan(options, executor)
        results = Results(planned.header)
        for record in run(planned, executor):
            if isinstance(record, Cell):
                results.cells.append(record)
            else:
                results.footer = record
    if problem := problem_of(results):
        raise UsageError(problem)
    return Result(results)


def function_options(
    kernel: str | Kernel, function: Callable[..., Any], array: str = "numpy", **more: Any
) -> Options:
    name = kernel_name(kernel)
    if not callable(function):
        raise UsageError(f"{function!r} is not a function")
    if not isinstance(array, str):
        raise UsageError(f'array names a library, such as "torch", and {array!r} is no name')
    return options_for(Target(array, name, function), {"invalid": False, "kernels": kernel} | more)


def options_for(target: Target, keywords: dict[str, Any]) -> Options:
    own = named_options({key: one for key, one in keywords.items() if key not in Calling._fields})
    calling = {key: one for key, one in keywords.items() if key in Calling._fields}
    calling |= {key: ",".join(_names(calling.get(key))) for key in ("out_arg", "in_place")}
    return Options(called_as(calling | {"attrs": own["preconditions"].attrs}, [target]), **own)


def kernel_name(kernel: str | Kernel) -> str:
    if not isinstance(kernel, str | Kernel):
        raise UsageError(f"the kernel's name comes first, and {kernel!r} is not one")
    return kernel.name if isinstance(kernel, Kernel) else kernel_named(kernel).name


def named_options(given: dict[str, Any]) -> dict[str, Any]:
    """The same as Options takes them, with a tuple of strings wherever several may be given."""
    stated = preconditions_from(given)
    given = {key: one for key, one in given.items() if key not in OPTIONS}
    if isinstance(kernel := given.get("kernels"), Kernel):
        given |= {"kernels": kernel.name, "defined": kernel}
    named = {key: split_commas(_names(given[key])) for key in _SEVERAL if key in given}
    return given | named | {"known": _names(given.get("known")), "preconditions": stated}


def _names(names: object) -> tuple[str, ...]:
    if names is None:
        return ()
    listed = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return tuple(name.__name__ if isinstance(name, type) else str(name) for name in listed)


@dataclass(slots=True)
class DrawnCase(Case):
    """A case that can check a function."""

    fixed_attrs: Mapping[str, Any] = field(default_factory=dict)

    def check(
        self,
        function: Callable[..., Any],
        *,
        array: str = "numpy",
        device: str = "cpu",
        precision: str | None = None,
    ) -> None:
        """Call the function in this process, and raise an AssertionError if it is wrong."""
        __tracebackhide__ = True
        options = function_options(
            self.kernel, function, array, in_process=True, attrs=self.fixed_attrs
        )
        (target,) = options.targets
        session = Session(options)
        with under_its_name(self.kernel):
            declared = session.declaration(target, device)
        held_to = precision_named(precision or declared.precision)
        judge = Judge(declared.flushes_subnormals, held_to).detailed()
        trial = Trial(self, expectation_of(self))
        checker = Checker(session.worker(target), device, options.limits, judge)
        judgement = checker.check_one(trial)
        hypothesis.assume(judgement.compared)  # an excluded or inconclusive case has not passed
        if judgement.symptoms:
            failure = failure_record(Found(trial, judgement, judgement.symptoms[0]), judge)
            raise AssertionError(describe_failure(self.kernel.name, failure))


def cases(
    kernel: str | Kernel,
    *,
    dtypes: DTypes = (),
    scenarios: Names = (),
    invalid: bool = False,
    layouts: Names = (),
    ranks: int | Iterable[int] = (),
    dims: Mapping[str, int | str | Iterable[int]] | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> strategies.SearchStrategy[DrawnCase]:
    """A Hypothesis strategy for a kernel's cases, from all its scenarios but the large ones."""
    kernel_name(kernel)
    chosen = {"kernels": kernel, "dtypes": dtypes, "scenarios": scenarios, "invalid": invalid}
    stated = {"layouts": layouts, "ranks": ranks, "dims": dims, "attrs": attrs}
    options = Options(**named_options(chosen | stated))
    with under_its_name(options.defined):
        try_user_ops(options)
        require_some_met(recipes := selected_recipes(options))
    if options.preconditions.steers and not (recipes := list(filter(can_be_met, recipes))):
        raise UsageError("no case of those scenarios meets the preconditions")
    recipes = [recipe for recipe in recipes if recipe.scenario.order != "huge"]
    recipes = [
        recipe for recipe in recipes if recipe.scenario.order not in ("sized", "covering")
    ] or recipes
    if not recipes:
        raise UsageError("the scenarios of --huge are too large to draw from. Use opconform.check.")

    @strategies.composite
    def drawn(draw: strategies.DrawFn) -> DrawnCase:
        decisions = draw(DECISIONS)
        trial = decisions.choice(recipes).trial(Drawn(decisions), 0)
        if trial is None:
            hypothesis.reject()
        own = {one.name: getattr(trial.case, one.name) for one in fields(Case)}
        return DrawnCase(**own, fixed_attrs=options.preconditions.attrs)

    return drawn()
