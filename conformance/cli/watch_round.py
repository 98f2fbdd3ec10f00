"""The program of one round of --watch. It does all it can before the user's code is due."""

import os
import pickle
import sys
import threading
from contextlib import suppress
from typing import Any

from opconform.conformance.cli.start_up import as_a_command, free_users_code_at_exit
from opconform.conformance.worker import read_log
from opconform.conformance.worker.guard import kill_family
from opconform.conformance.worker.parent_watch import follow_parent
from opconform.conformance.worker.read_log import Entry


def main(log: str) -> None:
    """The log begins with the request."""

    def end() -> None:
        _remove(log)
        kill_family(os.getpid())

    with open(log, "rb") as file:  # first, since `end` removes it
        kernel, impl, settings = pickle.load(file)
    is_due = follow_parent(end)
    os.environ[read_log.VARIABLE] = log
    try:
        with as_a_command():
            free_users_code_at_exit(settings)
            _check_when(is_due, kernel, impl, settings)
    except SystemExit:
        read_log.append(log, Entry("refused"))
    else:
        read_log.append(log, Entry("answered"))
    _remove(log)


def _remove(log: str) -> None:
    """The parent has it open, and may be killed before it can do this."""
    with suppress(OSError):
        os.unlink(log)


def _check_when(is_due: threading.Event, kernel: str, impl: str, settings: dict[str, Any]) -> None:
    from opconform.conformance.cli.ahead import prepare, worker_started

    with worker_started(settings, is_watching=True):
        prepare(settings, with_torch=settings.get("array") == "torch")
        is_due.wait()
        _check(kernel, impl, settings)
    sys.stdout.flush()


def _check(kernel: str, impl: str, settings: dict[str, Any]) -> None:
    from opconform.conformance.cli.output_files import last_results
    from opconform.conformance.cli.outputs import Outputs
    from opconform.conformance.cli.run import check_function
    from opconform.conformance.worker.code_files import CodeWatch

    watch = CodeWatch()
    with watch.watching():  # a reference runs in this process
        check_function(kernel, impl, settings)
    if "scheduler" in settings and (results := last_results(Outputs(settings).results)):
        for name, _ in results.code_files():  # Dask's workers know of no log
            if os.path.isfile(name):
                watch.log_read(os.path.abspath(name))


if __name__ == "__main__":
    main(sys.argv[1])
