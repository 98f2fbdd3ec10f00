"""The options that several commands take. Their flags and their settings are made from this."""

from pathlib import Path
from typing import Any, NamedTuple


class Shared(NamedTuple):
    type: Any
    help: str
    metavar: str | None = None
    flag: str | None = None
    is_setting: bool = True  # whether pyproject.toml can hold it


_NAMES = list[str]
_EACH = "Repeat it, or separate names with commas."
SHARED = {
    "backend": Shared(_NAMES, f"A shipped name, an entry point or FILE.py:NAME. {_EACH}", "NAME"),
    "array": Shared(str, "The arrays that --impl takes: numpy, torch, cupy, jax or paddle.", "LIB"),
    "device": Shared(_NAMES, "cpu, cuda or cuda:N. By default, all that a backend has.", "NAME"),
    "kernel": Shared(_NAMES, f"Only these kernels. {_EACH}", "GLOB"),
    "scenario": Shared(_NAMES, "Only these scenarios. '!layout_*' leaves some out.", "GLOB"),
    "dtype": Shared(_NAMES, "Only these dtypes, in every scenario that can have them.", "GLOB"),
    "layout": Shared(_NAMES, "Only these layouts, such as contiguous.", "NAME"),
    "rank": Shared(_NAMES, "Only these ranks of the first input.", "N"),
    "dim": Shared(_NAMES, "The lengths of a named axis: k=16:4097:16 or dim=64,128.", "AXIS=N"),
    "attr": Shared(_NAMES, "A fixed attribute, such as axis=-1.", "NAME=VALUE"),
    "shape": Shared(_NAMES, "Also check this shape, such as m=64,k=32,n=64.", "AXIS=N,..."),
    "invalid": Shared(
        bool, "Whether to test the rejection of invalid input.", flag="--invalid/--no-invalid"
    ),
    "huge": Shared(
        bool, "Add tensors of more than 2^31 elements, and indices past 2^24.", is_setting=False
    ),
    "quick": Shared(bool, "Small cases only.", flag="--quick/--no-quick"),
    "precision": Shared(str, "standard, fast_math, stepwise or narrow_sums.", "NAME"),
    "name": Shared(str, "What cell ids and reports call the code under test.", "NAME"),
    "out_arg": Shared(str, "Pass a poisoned output amid guard padding under this keyword.", "NAME"),
    "in_place": Shared(str, "This input holds the result afterwards.", "NAME"),
    "backward": Shared(bool, "Also check the gradients that autograd gets from the function."),
    "exitfirst": Shared(bool, "Stop at the first unexpected failure.", flag="--exitfirst -x"),
    "standby": Shared(
        float,
        "After -x fails, a process waits this long to answer the same command sooner. "
        "The default is 600 at a terminal, else 0, which ends one that waits.",
        "SECONDS",
    ),
    "op": Shared(_NAMES, "A file or module that defines kernels of your own.", "FILE.py"),
    "seed": Shared(int, "Another seed gives other cases. The default is 0.", "N"),
    "budget": Shared(float, "Keep generating for about this long in all.", "SECONDS"),
    "timeout": Shared(float, "After this, one call is a hang. The default is 20.", "SECONDS"),
    "memory": Shared(float, "What one call may take. The default is 4.", "GIB"),
    "in_process": Shared(
        bool, "Use no worker process, so that a debugger can follow.", is_setting=False
    ),
    "known": Shared(list[Path], "A known-failure file.", "FILE"),
    "shipped_known": Shared(
        bool, "Whether the shipped known failures apply.", flag="--shipped-known/--no-shipped-known"
    ),
    "write_known": Shared(
        Path, "Add the run's failures to this known-failure file.", "FILE", is_setting=False
    ),
    "strict": Shared(
        bool, "Exit 1 if a known failure no longer occurs.", flag="--strict/--no-strict"
    ),
    "jobs": Shared(int, "Cells at a time. The default is 2 for shipped backends, else 1.", "N"),
    "breadth_first": Shared(
        bool, "Meet every kernel, dtype and scenario early in the run.", is_setting=False
    ),
    "shard": Shared(str, "Run part I of N, counting from 1.", "I/N", is_setting=False),
    "scheduler": Shared(str, "Run on this Dask cluster.", "ADDRESS", is_setting=False),
    "resume": Shared(
        bool,
        "Keep the results file's cells if nothing has changed, and run the rest.",
        is_setting=False,
    ),
    "out": Shared(Path, "The results. The default is opconform-out/results.jsonl.", "FILE"),
    "html": Shared(Path, "The report. The default is opconform-out/report.html.", "FILE"),
    "junit": Shared(Path, "Also write JUnit XML.", "FILE"),
}

OUTPUTS = ("out", "html", "junit")
PRECONDITIONS = ("layout", "rank", "dim", "attr", "shape")
CALLING = (
    *PRECONDITIONS,
    "device",
    "precision",
    "name",
    "out_arg",
    "in_place",
    "backward",
    "op",
    "timeout",
    "memory",
    "in_process",
    "known",
    "shipped_known",
    *OUTPUTS,
)
GENERATING = tuple(name for name in SHARED if name not in ("backend", "array", "kernel", "standby"))
