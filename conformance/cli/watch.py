"""Checking again at each edit. Every round is a new process, which imports before it is needed."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection

from opconform.backends.loading import Calling, Target
from opconform.conformance.cli.outputs import Outputs
from opconform.conformance.cli.run import check_function, last_results
from opconform.conformance.cli.start_up import as_a_command, free_users_code_at_exit
from opconform.conformance.run.settings import Settings
from opconform.conformance.worker.code_files import file_digests
from opconform.conformance.worker.fork_server import end_process
from opconform.conformance.worker.isolated import start_ahead
from opconform.conformance.worker.preload import import_quietly
from opconform.reports.records import Digests
from opconform.reports.text import counted
from opconform.spec.errors import UsageError

_POLL_SECONDS = 0.05
_FOR_REFERENCES = "opconform.conformance.references.definition"
_FOR_TRACING = ("opconform.conformance.references.torch_tracer", "torch._dynamo")


class _Round:
    def __init__(self, kernel: str, impl: str, settings: Settings) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_check, args=(theirs, kernel, impl, settings))
        # It inherits this, so Ctrl-C cannot break into its imports.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        with theirs:
            self._process.start()
        signal.signal(signal.SIGINT, handler)

    def run(self) -> None:
        """It returns with the answer, while the process may still be tidying up."""
        with suppress(EOFError, OSError):
            self._pipe.send(None)
            self._pipe.recv()

    def stop(self) -> None:
        self._process.terminate()


def watch_function(kernel: str, impl: str, settings: Settings) -> int:
    if settings.get("in_process") or settings.get("resume"):
        raise UsageError("choose one of --watch, --in-process and --resume")
    files = _existing([impl.rpartition(":")[0], *settings.get("op", [])])
    coming = _Round(kernel, impl, settings)
    try:
        while True:
            before = file_digests(files)
            coming.run()
            read = _read_by_the_round(settings)
            files |= _existing(read)
            if not files:
                raise UsageError(f"there is no file of {impl} to watch")
            # An edit during the round counts, but not the function's own writing to a data file.
            sources = {f: d for f, d in (read | before).items() if f in files and f.endswith(".py")}
            seen = file_digests(files) | sources
            coming = _Round(kernel, impl, settings)
            print(f"Watching {counted(len(files), 'file')}. Ctrl-C stops.", flush=True)
            _await_edit(files, seen)
            print(flush=True)
    except KeyboardInterrupt:
        return 130
    finally:
        coming.stop()


def _existing(names: Iterable[str]) -> set[str]:
    return {os.path.abspath(name) for name in names if os.path.isfile(name)}


def _read_by_the_round(settings: Settings) -> Digests:
    if (results := last_results(Outputs(settings).results)) is None:
        return {}
    return {os.path.abspath(name): digest for name, digest in results.code_files()}


def _await_edit(files: Iterable[str], seen: Digests) -> None:
    """An editor may save in several steps, so the files must also have come to rest."""
    last = seen
    while (now := file_digests(files)) == seen or now != last:
        last = now
        time.sleep(_POLL_SECONDS)


def _check(pipe: Connection, kernel: str, impl: str, settings: Settings) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with pipe, as_a_command():
        free_users_code_at_exit(settings)
        _import_ahead(settings)
        with suppress(EOFError):
            pipe.recv()
            check_function(kernel, impl, settings)
        sys.stdout.flush()


def _import_ahead(settings: Settings) -> None:
    """None of the user's own code, which is about to change."""
    array, has_ops = settings.get("array", "numpy"), "op" in settings
    if settings.get("jobs", 1) == 1 and "scheduler" not in settings:
        target = Target(array, calling=Calling(backward=settings.get("backward", False)))
        start_ahead(target, ["ml_dtypes", *[_FOR_REFERENCES] * has_ops])
    if has_ops:
        import_quietly([_FOR_REFERENCES, *_FOR_TRACING * (array == "torch")])


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    end_process()
