"""Collects a backend's functions, and puts validation in front of those that have any."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias, TypeVar

from opconform.backends.portable import validation

Function: TypeAlias = Callable[..., Any]
Decorated = TypeVar("Decorated", bound=Function)


class KernelTable:
    """Functions by kernel name. `@table.native()` or `@table.composed()` adds one.

    The name is the function's own unless one is given. `dialects` maps suffixes of the name to
    values: the function is added once for each, and gets the value as the keyword `dialect`.

    Everything handed out is a `partial` of module-level functions, so that `standalone` can turn
    it back into source.
    """

    def __init__(self, *parts: "KernelTable") -> None:
        """It starts with the functions of some other tables."""
        self.native_names: set[str] = set()
        self._entries: dict[str, tuple[Function, dict[str, Any]]] = {}
        for part in parts:
            self.native_names |= part.native_names
            self._entries |= part._entries

    def native(
        self, name: str = "", *, dialects: Mapping[str, Any] | None = None
    ) -> Callable[[Decorated], Decorated]:
        """For a function that calls the library's own operation."""
        return partial(self._add, name, dialects, True)

    def composed(
        self, name: str = "", *, dialects: Mapping[str, Any] | None = None
    ) -> Callable[[Decorated], Decorated]:
        """For a function that we build from other operations."""
        return partial(self._add, name, dialects, False)

    def kernels(self, *leading: Any, through: Function | None = None) -> dict[str, Function]:
        """Each function, validated, with its leading arguments bound.

        Given `through`, a valid call becomes `through(function, *tensors, **attrs)`.
        """
        kernels = {}
        for name, (function, keywords) in self._entries.items():
            function = _bound(function, *leading, **keywords)
            if through:
                function = partial(through, function)
            if check := getattr(validation, f"check_{name.partition('.')[0]}", None):
                function = partial(validation.validated, _bound(check, **keywords), function)
            kernels[name] = function
        return kernels

    def _add(
        self, name: str, dialects: Mapping[str, Any] | None, native: bool, function: Decorated
    ) -> Decorated:
        for suffix, dialect in (dialects or {"": None}).items():
            full_name = (name or function.__name__) + suffix
            self._entries[full_name] = function, {"dialect": dialect} if dialects else {}
            if native:
                self.native_names.add(full_name)
        return function


def _bound(function: Function, /, *arguments: Any, **keywords: Any) -> Function:
    return partial(function, *arguments, **keywords) if arguments or keywords else function
