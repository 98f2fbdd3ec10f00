"""Letting a check's worker import its libraries while the command does its own imports."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from opconform.backends.loading import Calling, Target
from opconform.conformance.worker.isolated import drop_ahead, start_ahead
from opconform.conformance.worker.preload import interpreter_modules
from opconform.spec.errors import UsageError

FOR_REFERENCES = "opconform.conformance.references.definition"


@contextmanager
def worker_started(settings: Mapping[str, Any], *, is_watching: bool = False) -> Iterator[None]:
    """What may not be needed is imported only while there is an edit or an op to wait for."""
    array, has_ops = settings.get("array", "numpy"), "op" in settings
    modules = ["ml_dtypes"] * is_watching + [FOR_REFERENCES] * has_ops
    if array == "torch" and (is_watching or has_ops):
        modules += interpreter_modules()
    if settings.get("jobs", 1) == 1 and not any(map(settings.get, ["scheduler", "in_process"])):
        target = Target(array, calling=Calling(backward=settings.get("backward", False)))
        with suppress(UsageError, OSError):  # the check meets the same error, and reports it
            start_ahead(target, modules, is_exact=not is_watching)
    try:
        yield
    finally:
        drop_ahead()
