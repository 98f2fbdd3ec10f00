"""The commands that put cases to a backend: run, check and replay."""

import gc
import os
import shlex
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from opconform.backends.loading import Target, shipped
from opconform.conformance.cases.files import read_cases
from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.cases.preconditions import OPTIONS
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.cli.output_files import has_content, holds_results, last_results
from opconform.conformance.cli.outputs import Outputs
from opconform.conformance.cli.report import unknown_failing_cell
from opconform.conformance.run import replay as replaying
from opconform.conformance.run.executors import Executor
from opconform.conformance.run.fingerprints import build_digest
from opconform.conformance.run.last_failures import failures_first
from opconform.conformance.run.options import Options
from opconform.conformance.run.outcome import dtype_advice
from opconform.conformance.run.plan import Plan, header_of, plan, subjects_of
from opconform.conformance.run.replay import Stored, numbered, stored_cells
from opconform.conformance.run.resume import (
    blind_spot,
    change_since,
    kept_cells,
    require_same_request,
)
from opconform.conformance.run.run import executor_for, run, unsettled_entries
from opconform.conformance.run.selection import load_ops
from opconform.conformance.run.settings import options_from
from opconform.conformance.run.shared_options import Settings
from opconform.conformance.run.user_ops import try_user_ops
from opconform.conformance.worker import interpreter_pace
from opconform.conformance.worker.code_files import drop_bytecode, is_users_file
from opconform.reports.html.page import compile_templates
from opconform.reports.records import Cell, CellId, Results
from opconform.reports.results_file import read_results
from opconform.reports.text import listed
from opconform.spec.backward import BackwardKernel
from opconform.spec.errors import UsageError, at
from opconform.spec.registry import kernel_named

_DEFAULT_JOBS = 2


def run_backends(settings: Settings) -> int:
    with Outputs(settings) as outputs:
        return _run(options_from(settings), settings, outputs)


def check_function(kernel: str, impl: str, settings: Settings) -> int:
    with Outputs(settings) as outputs:
        if last := last_results(outputs.results):
            paths = (name for name, _ in last.code_files())
            drop_bytecode(path for path in paths if is_users_file(os.path.realpath(path)))
        load_ops(settings.get("op", []))
        target = Target(settings.get("array", "numpy"), kernel_named(kernel).name, impl)
        options = options_from({"invalid": False} | settings, [target], kernels=(kernel,))
        is_narrowed = {"quick", "timeout", "scenario"} & settings.keys()
        if interpreter_pace.is_asked_for() and not is_narrowed:
            print(interpreter_pace.FOREWORD, flush=True)
        return _run(options, settings, outputs, last)


def warm_up(*, has_ops: bool) -> None:
    """Do now what every check does first."""
    kernel = kernel_named("add")  # which imports all kernels
    if not has_ops:  # whose scenarios are registered before the shipped ones
        scenarios_of(kernel)
    build_digest()
    compile_templates()


def _with_default_jobs(options: Options, settings: Settings) -> Options:
    """A user's code may own its device, and a few cells do not repay a second job's imports."""
    is_ours = all(not one.kernel and one.backend in shipped() for one in options.targets)
    is_chosen = {"jobs", "in_process", "scheduler", "scenario"} & settings.keys()
    if not is_ours or is_chosen or options.exitfirst:
        return options
    return replace(options, jobs=min(os.cpu_count() or 1, _DEFAULT_JOBS))


def _run(
    options: Options, settings: Settings, outputs: Outputs, last: Results | None = None
) -> int:
    options = replace(options, is_resumable=True)
    environment = dict(os.environ)  # a backend that is loaded in this process may change it
    with closing(executor_for(_with_default_jobs(options, settings))) as executor:
        if lacking := executor.variables_lacking():
            print(
                f"Not every worker has this machine's value of {', '.join(lacking)}. "
                "Variables are not sent, so set them where each worker starts."
            )
        if type(executor) is Executor:  # otherwise it would only wait for its worker
            executor.warm_up(options.targets)
            compile_templates()
        ops_can_wait = options.exitfirst and last is not None  # a stored case may end the run
        if not ops_can_wait:
            try_user_ops(options)
        planned = replace(plan(options, executor), has_untried_ops=ops_can_wait)
        gc.freeze()  # no collection need look at the modules again, nor Hypothesis's search
        is_resumed = settings.get("resume") and has_content(outputs.results)
        finished = _finished(outputs.results, planned, environment) if is_resumed else []
        ordered = failures_first(planned, last, options) if last else planned
        try:
            results = outputs.record(planned.header, run(ordered, executor, finished), finished)
        except KeyboardInterrupt:
            print(f"Interrupted. {outputs.results} has the finished cells: go on with --resume.")
            return 130
    places = {cell_id: place for place, (_, cell_id) in enumerate(planned.cells)}
    results.cells.sort(key=lambda cell: places.get(cell.id, 0))  # jobs finish in any order
    advice = list(dtype_advice(results)) if len(planned.subjects) <= 2 else []
    if settings.get("strict") and results.footer and not results.footer.stopped_early:
        advice += unsettled_entries(planned, options, results.cells)
    return outputs.conclude(results, advice)


def _finished(path: Path, planned: Plan, environment: dict[str, str]) -> list[Cell]:
    earlier, header = read_results(path), planned.header
    if not earlier.cells:
        return []
    require_same_request(earlier, header)
    if change := change_since(earlier, header, environment):
        print(f"Starting afresh: there has been a change in {change} since {path} was written.")
        return []
    # A shipped backend is made of installed packages alone, whatever programs those may start.
    is_users = any(
        one.target.kernel or one.target.backend not in shipped() for one in planned.subjects
    )
    if is_users and (habit := blind_spot(earlier)):
        print(f"Starting afresh: the code under test {habit}, so a change in it could go unseen.")
        return []
    # A cell that is run again may have been the first to read a file on which the others depend.
    header.code_files |= dict(earlier.code_files())
    return kept_cells(earlier)


def replay_file(path: Path, impl: str | None, cells: list[str], settings: Settings) -> int:
    name = "replay-again" if path.stem == "replay" else "replay"
    with Outputs(settings, name, inputs=[path]) as outputs:
        return _replay(path, impl, cells, settings, outputs)


def _replay(
    path: Path, impl: str | None, cells: list[str], settings: Settings, outputs: Outputs
) -> int:
    load_ops(settings.get("op", []))
    if impl and "backend" in settings:
        raise UsageError("choose one of --backend and --impl")
    if holds_results(path):
        earlier = read_results(path)
        failing = _failing_cells(earlier, cells)
        stored = _stored_failures(earlier, failing)
        stated = {option: earlier.header.selection.get(key) for key, option in OPTIONS.items()}
        settings = {"seed": earlier.header.seed} | stated | settings  # as that run had them
        if not impl and "backend" not in settings:
            settings = settings | {"backend": _shipped_backends(earlier, failing)}
    elif cells:
        raise UsageError(f"--cell selects from results, and {path} holds cases")
    else:
        stored = list(numbered(read_cases(path)))
    named = [kernel_named(name) for name in {one.kernel for one in stored}]
    forwards = {one.forward if isinstance(one, BackwardKernel) else one for one in named}
    settings = settings | {"backward": forwards != set(named)}
    kernels = sorted(one.name for one in forwards)
    targets = []
    if impl:
        if len(kernels) > 1:
            raise UsageError(f"--impl is one kernel, and {path} has cases of {listed(kernels)}")
        targets = [Target(settings.get("array", "numpy"), kernels[0], impl)]
    dtypes = tuple({one.dtype for one in stored})
    options = options_from(settings, targets, jobs=1, dtypes=dtypes)
    with closing(Executor(options)) as executor:
        subjects = subjects_of(options, executor)
        planned = stored_cells(subjects, stored)
        header = header_of(options, subjects, list(planned))
        results = outputs.record(header, replaying.replay(executor.session, planned))
    return outputs.conclude(results)


def _failing_cells(results: Results, patterns: Iterable[str]) -> list[Cell]:
    failing = [cell for cell in results.cells if cell.failures]
    if not results.footer:
        print(f"{results.source} is from a run that did not finish.")
    if not failing:
        raise UsageError(f"{results.source} has no failures to replay")
    chosen: dict[CellId, Cell] = {}
    for pattern in patterns:
        found = [c for c in failing if str(c.id) == pattern or fnmatchcase(str(c.id), pattern)]
        if not found:
            raise unknown_failing_cell(pattern, results)
        chosen |= {cell.id: cell for cell in found}
    return list(chosen.values()) or failing


def _shipped_backends(results: Results, cells: list[Cell]) -> list[str]:
    """Other code is run only if the command line names it, since results may come from anyone."""
    names = sorted({cell.id.backend for cell in cells})
    for name in names:
        options = next((c.options for c in results.header.columns if c.backend == name), [])
        if name not in shipped() or options is None or options[:2] not in ([], ["--backend", name]):
            used = f" The run used {shlex.join(options)}" if options else ""
            raise UsageError(f"give the --backend or --impl to replay these failures on.{used}")
    return names


def _stored_failures(results: Results, cells: list[Cell]) -> list[Stored]:
    stored = []
    for cell in cells:
        with at(f"{results.source}: {cell.id}"):
            scenario = scenarios_of(kernel_named(cell.id.kernel)).get(cell.id.scenario)
            is_huge = scenario is not None and scenario.order == "huge"
            cases = [
                None if is_huge or (scenario and not one.repeats) else case_from_json(one.case)
                for one in cell.failures
            ]
        stored += [Stored(case, *cell.id[2:]) for case in cases]
    return stored
