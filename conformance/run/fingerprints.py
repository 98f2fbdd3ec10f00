"""Digests by which two runs can tell whether they checked the same thing in the same way."""

import os
import re
import sys
from functools import cache
from pathlib import Path

from opconform.conformance.run.options import Options
from opconform.conformance.worker.code_files import (
    digest_of,
    file_digests,
    harness_folders,
    is_users_file,
)
from opconform.reports.records import Digests

# Compiled code reads these, or a library does as it is imported, and the watch sees neither.
# Those that only choose a device change when a job moves to another machine.
_LIBRARY_VARIABLE = re.compile(
    r"(LD|OMP|MKL|OPENBLAS|NPY|CUDA|CUBLAS|CUDNN|NVIDIA|CUPY|XLA|JAX|TORCH|PYTORCH|ATEN|FLAGS)_"
    r"(?!VISIBLE_DEVICES)"
)


@cache
def build_digest() -> str:
    """Of opconform's source, since one version number may cover many commits."""
    files = [
        file
        for folder in harness_folders()
        for file in sorted(Path(folder).rglob("*.*"))
        if file.suffix in (".py", ".toml")
    ]
    return digest_of(*(file.read_text("utf-8") for file in files))


def conditions_of(options: Options) -> Digests:
    """What decides a verdict, besides the cases and the code under test."""
    # An installer lists the hash of each file of a package in its RECORD.
    records = {str(file) for folder in sys.path for file in Path(folder).glob("*.dist-info/RECORD")}
    variables = sorted(pair for pair in os.environ.items() if _LIBRARY_VARIABLE.match(pair[0]))
    return {
        "the libraries' environment variables": digest_of(variables),
        "the known failures": digest_of(
            *file_digests(options.known).values(), options.shipped_known
        ),
        "the options": digest_of(float(options.timeout), float(options.memory), options.in_process),
        "the installed packages": digest_of(sys.version, sorted(file_digests(records).values())),
    }


def op_files(options: Options) -> Digests:
    """Those of --op, and what they import. They are loaded in this process, not in a worker."""
    modules = list(sys.modules.values()) if options.ops else []
    files = [file for module in modules if (file := getattr(module, "__file__", None))]
    # A library has thousands of modules, and resolving is slow. It is enough to do their folders.
    real = cache(os.path.realpath)
    paths = [
        Path(file)
        for file in files
        if file.endswith(".py")
        and is_users_file(
            real(file) if os.path.islink(file) else real(os.path.dirname(file)) + os.sep
        )
    ]
    return file_digests(
        str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
        for path in paths
    )
