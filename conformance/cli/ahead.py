"""What a check can do before the user's code is due: import, here and in its worker's server."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from opconform.backends.loading import Calling, Target
from opconform.conformance.worker.isolated import drop_ahead, start_ahead
from opconform.conformance.worker.preload import import_quietly, interpreter_modules
from opconform.spec.errors import UsageError

_FOR_REFERENCES = "opconform.conformance.references.definition"
_FOR_AUTOGRAD = "torch.fx.experimental.symbolic_shapes"


@contextmanager
def worker_started(settings: Mapping[str, Any], *, is_watching: bool = False) -> Iterator[None]:
    start_worker(settings, is_watching=is_watching)
    try:
        yield
    finally:
        drop_ahead()


def start_worker(settings: Mapping[str, Any], *, is_watching: bool = False) -> None:
    """What may not be needed is imported only while there is an edit or an op to wait for."""
    array, has_ops = settings.get("array", "numpy"), "op" in settings
    modules = ["ml_dtypes"] * is_watching + [_FOR_REFERENCES] * has_ops
    if array == "torch" and (is_watching or has_ops):
        modules += interpreter_modules()
    if settings.get("jobs", 1) == 1 and not any(map(settings.get, ["scheduler", "in_process"])):
        target = Target(array, calling=Calling(backward=settings.get("backward", False)))
        with suppress(UsageError, OSError):  # the check meets the same error, and reports it
            start_ahead(target, modules, is_exact=not is_watching)


def prepare(settings: Mapping[str, Any], *, with_torch: bool) -> None:
    """With none of the user's own code, which is about to change."""
    from opconform.conformance.cli.run import warm_up

    variables = set(os.environ)
    warm_up(has_ops="op" in settings)
    if "op" in settings:
        import_quietly([_FOR_REFERENCES])
        if with_torch:
            with suppress(Exception):  # the check meets the same error, and reports it
                _trace_something()
            import_quietly([_FOR_AUTOGRAD, *interpreter_modules()[:1]])  # no kernel runs here
    for name in os.environ.keys() - variables:  # torch's would pass for an op's
        del os.environ[name]
    gc.freeze()


def _trace_something() -> None:
    """torch imports much of itself only in the first trace. Autograd would look for GPUs."""
    from opconform.conformance.references.user_function import UserFunction
    from opconform.spec.dtypes import FLOAT32
    from opconform.spec.tensor import Tensor

    UserFunction(lambda x: x * x, "torch").arrays({"x": Tensor(FLOAT32, (2,), ())})
