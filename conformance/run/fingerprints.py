"""Digests by which two runs can tell whether they checked the same thing in the same way."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from opconform.conformance.run.options import Options
from opconform.conformance.worker.code_files import (
    UNSEEN,
    VARIABLE,
    CodeWatch,
    current_digests,
    digest_of,
    file_digests,
    harness_folders,
    is_users_file,
)
from opconform.reports.records import Digests

# Compiled code reads these, or a library does as it is imported, and the watch sees neither.
# Those that only choose a device change when a job moves to another machine.
_LIBRARY_VARIABLE = re.compile(
    r"(LD|OMP|MKL|OPENBLAS|NPY|CUDA|CUBLAS|CUDNN|NVIDIA|CUPY|XLA|JAX|TORCH|PYTORCH|ATEN|TRITON"
    r"|FLAGS)_(?!VISIBLE_DEVICES)"
)
_read_by_ops: set[str] = set()  # absolute paths, and the watch's other names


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


def library_variables() -> Digests:
    """Those that are set in this process."""
    names = filter(_LIBRARY_VARIABLE.match, os.environ)
    return {name: digest_of(os.environ[name]) for name in names}


def conditions_of(options: Options) -> Digests:
    """What decides a verdict, besides the cases and the code under test."""
    # An installer lists the hash of each file of a package in its RECORD.
    records = {str(file) for folder in sys.path for file in Path(folder).glob("*.dist-info/RECORD")}
    return {
        "the libraries' environment variables": digest_of(sorted(library_variables().items())),
        "the known failures": digest_of(
            *file_digests(options.known).values(), options.shipped_known
        ),
        "the options": digest_of(float(options.timeout), float(options.memory), options.in_process),
        "the installed packages": digest_of(sys.version, sorted(file_digests(records).values())),
    }


@cache
def _watch() -> tuple[CodeWatch, str, dict[str, str]]:
    """With the folder and the environment at its start. There is one, since its hook stays."""
    return CodeWatch(), os.path.realpath("."), dict(os.environ)


@contextmanager
def watching_ops() -> Iterator[None]:
    """Around the code of --op, which runs in this process, not in a worker."""
    watch, home, _ = _watch()
    watch.news()  # the libraries that others have loaded since
    with watch.watching():
        yield
    for name in watch.news():
        _read_by_ops.add(name if name.startswith((VARIABLE, UNSEEN)) else os.path.join(home, name))


def op_files(options: Options) -> Digests:
    """Those of --op, and what they import and read."""
    if not options.ops:
        return {}
    modules = list(sys.modules.values())
    files = [file for module in modules if (file := getattr(module, "__file__", None))]
    # A library has thousands of modules, and resolving is slow. It is enough to do their folders.
    real = cache(os.path.realpath)
    paths = [
        file
        for file in files
        if file.endswith(".py")
        and is_users_file(
            real(file) if os.path.islink(file) else real(os.path.dirname(file)) + os.sep
        )
    ]
    # A variable that this process has set, as torch does, is not in the next one's environment.
    *_, at_start = _watch()
    own = {VARIABLE + name for name, _ in os.environ.items() ^ at_start.items()}
    read = current_digests(map(_from_working_folder, _read_by_ops - own), os.environ)
    return file_digests(map(_from_working_folder, paths)) | read


def _from_working_folder(name: str) -> str:
    path = Path(name)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else name
