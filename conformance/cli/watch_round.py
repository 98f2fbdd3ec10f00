"""The program of one round of --watch. It does all it can before the user's code is due."""

import gc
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
from opconform.conformance.worker.preload import import_quietly, interpreter_modules
from opconform.conformance.worker.read_log import Entry


def main(log: str) -> None:
    """The log begins with the request."""

    def end() -> None:
        _remove(log)
        kill_family(os.getpid())

    is_due = follow_parent(end)
    os.environ[read_log.VARIABLE] = log
    with open(log, "rb") as file:
        kernel, impl, settings = pickle.load(file)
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
    from opconform.conformance.cli.ahead import worker_started

    with worker_started(settings, is_watching=True):
        _prepare(settings)
        is_due.wait()
        _check(kernel, impl, settings)
    sys.stdout.flush()


def _prepare(settings: dict[str, Any]) -> None:
    """With none of the user's own code, which is about to change."""
    from opconform.conformance.cli.ahead import FOR_REFERENCES
    from opconform.conformance.cli.run import warm_up

    warm_up()
    if "op" in settings:
        import_quietly([FOR_REFERENCES])
        if settings.get("array") == "torch":
            with suppress(Exception):  # the check meets the same error, and reports it
                _trace_something()
            import_quietly(interpreter_modules()[:1])  # no kernel is launched here
    gc.freeze()


def _trace_something() -> None:
    """torch imports much of itself only in the first trace."""
    from opconform.conformance.references.user_function import UserFunction
    from opconform.spec.dtypes import FLOAT32
    from opconform.spec.tensor import Tensor

    x = Tensor(FLOAT32, (2,), ())
    UserFunction(lambda x: x * x, "torch").gradients({"x": x}, [x], ["x"])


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
