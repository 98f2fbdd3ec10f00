"""The commands and their arguments. Each imports its work when called, to keep --help quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Exit, Option

import opconform
from opconform.conformance.cli import standby
from opconform.conformance.cli.recording import RecordingCommand
from opconform.conformance.cli.takes import takes
from opconform.conformance.run.shared_options import (
    CALLING,
    GENERATING,
    OUTPUTS,
    PRECONDITIONS,
)

Settings = dict[str, Any]
Kernel = Annotated[str, Argument(help="Its name, as `list` shows it.", show_default=False)]
File = Annotated[Path | None, Option(metavar="FILE", show_default=False)]
_IMPL = "FILE.py:FUNC or MODULE:FUNC."

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback(invoke_without_command=True)
def about(version: Annotated[bool, Option("--version", help="Print it and exit.")] = False) -> None:
    """Checks tensor kernels against an exact reference, and shows the smallest failing input."""
    if version:
        print(opconform.__version__)
        raise Exit


@app.command(cls=RecordingCommand)
@takes("backend", "kernel", *GENERATING)
def run(settings: Settings) -> None:
    """Check backends against the spec. With no options: NumPy, every kernel."""
    from opconform.conformance.cli.run import run_backends

    raise Exit(run_backends(settings))


@app.command(cls=RecordingCommand)
@takes("array", *GENERATING, "standby")
def check(
    kernel: Kernel,
    impl: Annotated[str, Option(help=_IMPL, metavar="FUNC")],
    settings: Settings,
    watch: Annotated[bool, Option("--watch", help="Check again whenever a file is saved.")] = False,
) -> None:
    """Check one function. It gets valid input only, unless --invalid."""
    if watch:
        from opconform.conformance.cli.watch import watch_function

        raise Exit(watch_function(kernel, impl, settings))
    from opconform.conformance.cli.ahead import worker_started

    with worker_started(settings):
        from opconform.conformance.cli.run import check_function

        status = check_function(kernel, impl, settings)
    if status == 1:
        standby.leave(settings)
    raise Exit(status)


@app.command()
@takes("backend", "array", *CALLING, ignoring=OUTPUTS)
def replay(
    file: Annotated[Path, Argument(help="Cases, or results.")],
    settings: Settings,
    impl: Annotated[str | None, Option(help=_IMPL, metavar="FUNC")] = None,
    cell: Annotated[list[str] | None, Option(help="Only these cells.", metavar="GLOB")] = None,
) -> None:
    """Run stored cases, or a run's failures, again.

    They are put to --backend or --impl. Without those, cases go to NumPy, and failures to the
    shipped backends in which they occurred.
    """
    from opconform.conformance.cli.run import replay_file

    raise Exit(replay_file(file, impl, cell or [], settings))


@app.command()
def repro(
    results: Annotated[Path, Argument(help="A results file.")],
    cell: Annotated[str, Argument(help="Its id: backend/device/kernel/scenario/dtype.")],
    kind: Annotated[str | None, Option(help="Which failure, if the cell has several.")] = None,
) -> None:
    """Print a standalone script that shows a cell's failure."""
    from opconform.conformance.cli import report as reading

    raise Exit(reading.repro(results, cell, kind))


@app.command()
def report(
    results: list[Path], html: File = None, junit: File = None, markdown: File = None
) -> None:
    """Merge results into one report."""
    from opconform.conformance.cli import report as reading

    raise Exit(reading.report(results, html, junit, markdown))


@app.command()
def diff(old: Path, new: Path, markdown: File = None) -> None:
    """List regressions and fixes. Exits 1 on a regression, and 2 if NEW is incomplete.

    Each of OLD and NEW is a results file, or a folder with those of a run's shards.
    """
    from opconform.conformance.cli import report as reading

    raise Exit(reading.diff(old, new, markdown))


@app.command()
@takes("dtype", "scenario", "seed", "op", *PRECONDITIONS)
def export(
    kernel: Kernel,
    folder: Annotated[Path, Argument(help="A new or empty folder.", metavar="DIR")],
    settings: Settings,
    cases: Annotated[
        int | None, Option(help="Only the first N of each cell.", metavar="N", min=1)
    ] = None,
) -> None:
    """Write cases as .npy files, for a program in any language."""
    from opconform.conformance.cli.exchange import export_cases

    raise Exit(export_cases(kernel, folder, cases, settings))


@app.command(cls=RecordingCommand)
@takes("op", "precision", "known", "write_known", "strict", *OUTPUTS)
def verify(
    folder: Annotated[Path, Argument(help="What `export` wrote.", metavar="DIR")],
    settings: Settings,
    name: Annotated[str, Option(help="What cell ids and reports call the program.")] = "program",
    flushes_subnormals: Annotated[
        list[str] | None, Option(help="Dtypes in which the program flushes them.", metavar="GLOB")
    ] = None,
) -> None:
    """Judge the outputs that a program put beside exported cases."""
    from opconform.conformance.cli.exchange import verify_outputs

    raise Exit(verify_outputs(folder, name, flushes_subnormals or [], settings))


@app.command("eval")
@takes("op")
def evaluate(cases: Path, settings: Settings) -> None:
    """Print the reference's answer to each case, one JSON line each."""
    raise Exit(_reference(settings).evaluate(cases))


@app.command("list")
@takes("op")
def list_everything(settings: Settings) -> None:
    """List the kernels, scenarios and backends."""
    raise Exit(_reference(settings).list_everything())


@app.command()
@takes("op")
def explain(kernel: Kernel, settings: Settings) -> None:
    """Show one kernel's definition, rules, dialects and scenarios."""
    raise Exit(_reference(settings).explain(kernel))


@app.command()
def selftest(
    kernel: Annotated[list[str] | None, Option(help="Only these kernels.", metavar="GLOB")] = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
    jobs: Annotated[int, Option(help="Try this many kernels at a time.", metavar="N")] = 1,
    budget: Annotated[float | None, Option(help="For each kernel.", metavar="SECONDS")] = None,
) -> None:
    """Run the shipped faulty kernels, and print which were caught."""
    from opconform.conformance.run.options import Options
    from opconform.conformance.run.settings import split_commas
    from opconform.conformance.selftest.command import selftest

    raise Exit(selftest(split_commas(kernel or []), Options(seed=seed, jobs=jobs, budget=budget)))


def _reference(settings: Settings) -> Any:
    from opconform.conformance.cli import reference
    from opconform.conformance.run.selection import load_ops

    load_ops(settings.get("op", []))
    return reference
