"""Names that tell apart the variants of one function, such as those for several block sizes."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from opconform.backends.user_code import name_of
from opconform.spec.errors import UsageError

Function = Callable[..., object]
Key = TypeVar("Key")


def named_variants(
    functions: Mapping[Key, Function] | Iterable[Function], stem: str | None = None
) -> dict[str, Function]:
    """A mapping gives the names. Otherwise they hold the values in which the functions differ."""
    if isinstance(functions, Mapping):
        names = ["-".join(filter(None, [stem, str(key)])) for key in functions]
        listed = list(functions.values())
    else:
        listed = list(functions)
        bound = list(map(_bound_values, listed))
        names = [
            "-".join(
                [stem or name_of(function)]
                + [f"{k}={v}" for k, v in own.items() if any(o.get(k) != v for o in bound)]
            )
            for function, own in zip(listed, bound, strict=True)
        ]
    if not listed:
        raise UsageError("there is no function to check")
    names = [re.sub(r"[^\w.=+-]+", "_", name) for name in names]
    counts = Counter(names)
    numbered = [f"{name}-{n}" if counts[name] > 1 else name for n, name in enumerate(names, 1)]
    if len(set(numbered)) < len(listed):
        raise UsageError(f"the functions need names that differ, unlike {', '.join(names)}")
    return dict(zip(numbered, listed, strict=True))


def _bound_values(function: object) -> dict[str, object]:
    """The numbers and strings of a partial's keywords, of a closure, and of default arguments."""
    values: dict[str, object] = {}
    if isinstance(function, partial):
        return _bound_values(function.func) | _plain(function.keywords)
    if inspect.isfunction(function):
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # it has no value yet
                values[name] = cell.cell_contents
        parameters = inspect.signature(function, follow_wrapped=False).parameters
        values |= {name: one.default for name, one in parameters.items()}
    return _plain(values)


def _plain(values: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in values.items() if isinstance(value, int | float | str)}
