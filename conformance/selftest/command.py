"""`opconform selftest`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import TypeVar

from opconform.conformance.run.executors import Executor
from opconform.conformance.run.options import Options
from opconform.conformance.run.run import executor_for
from opconform.conformance.run.selection import matching
from opconform.conformance.selftest.catalog import Faulty, all_faulty
from opconform.conformance.selftest.mutants import Mutant, mutants_of
from opconform.conformance.selftest.rounding import VARIANTS
from opconform.conformance.selftest.trials import Catch, acquittal, first_catch, smallest_catch
from opconform.reports.text import counted
from opconform.spec.registry import all_kernels, kernel_named

Outcome = TypeVar("Outcome")


def selftest(patterns: Sequence[str], options: Options) -> int:
    kernels = matching("kernel", patterns, all_kernels())
    faulty = [one for one in all_faulty() if one.kernel in kernels]
    mutants = [one for name in kernels for one in mutants_of(kernel_named(name))]
    correct = [(name, k) for name, variant in VARIANTS.items() for k in variant if k in kernels]
    with closing(executor_for(options)) as executor:
        as_expected, of_faulty = _try_faulty(executor, faulty)
        all_caught, of_mutants = _try_mutants(executor, mutants)
        none_accused, of_correct = _try_correct(executor, correct)
    print(f"\n{of_correct}\n{of_mutants}\n{of_faulty}")
    return int(not (as_expected and all_caught and none_accused))


def _try_faulty(executor: Executor, faulty: list[Faulty]) -> tuple[bool, str]:
    """A known miss is counted as a miss, and does not fail the selftest."""
    caught = minimal = known = 0
    slowest = 0.0
    catches = _in_order(executor, smallest_catch, [(one,) for one in faulty])
    for one, catch in zip(faulty, catches, strict=True):
        if catch is None:
            known += one.escapes
            print(f"{'missed' if one.escapes else 'MISSED'}  {one.name}: {one.mistake}", flush=True)
            continue
        caught += 1
        minimal += catch.elements <= one.smallest
        slowest = max(slowest, catch.seconds)
        remarks = f" (the least is {one.smallest:,})" * (catch.elements > one.smallest)
        remarks += ", though it is marked as a known miss" * one.escapes
        print(_caught(one.name, catch) + remarks, flush=True)
    missed = f"{len(faulty) - caught}" + f" ({known} known)" * bool(known)
    return caught + known == len(faulty), (
        f"Caught {caught} of {len(faulty)} faulty kernels, missed {missed}. "
        f"{minimal} ended at the smallest input; the slowest took {slowest:.1f} s."
    )


def _try_mutants(executor: Executor, mutants: list[Mutant]) -> tuple[bool, str]:
    missed = 0
    catches = _in_order(executor, first_catch, [(one,) for one in mutants])
    for one, catch in zip(mutants, catches, strict=True):
        missed += catch is None
        print(
            _caught(one.name, catch) if catch else f"MISSED  {one.name}: {one.mistake}", flush=True
        )
    total = len(mutants)
    return not missed, f"Of {counted(total, 'mutant')}, caught {total - missed}, missed {missed}."


def _caught(name: str, catch: Catch) -> str:
    return f"caught  {name}: {catch.kind} in {catch.cell}, {counted(catch.elements, 'element')}"


def _try_correct(executor: Executor, correct: list[tuple[str, str]]) -> tuple[bool, str]:
    cases = alarms = 0
    for (name, kernel), result in zip(
        correct, _in_order(executor, acquittal, correct), strict=True
    ):
        cases, alarms = cases + result.cases, alarms + len(result.false_alarms)
        print(f"{'ALARM ' if result.false_alarms else 'passed'}  {kernel}:{name}", flush=True)
        for alarm in result.false_alarms:
            print(f"        {alarm}")
    return not alarms, (
        f"{counted(alarms, 'false alarm')} in {cases:,} cases "
        f"of {len(correct)} correct kernels that round differently."
    )


def _in_order(
    executor: Executor, function: Callable[..., Outcome], calls: Sequence[Sequence[object]]
) -> Iterator[Outcome]:
    futures = (executor.submit("cpu", function, *arguments) for arguments in calls)
    return (future.result() for future in (list(futures) if executor.width > 1 else futures))
