"""Every kernel by name: those in `kernels/`, and those that users define."""

import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from opconform.spec.dtypes import DType, dtype_named
from opconform.spec.errors import UsageError, unknown
from opconform.spec.kernel import Kernel
from opconform.spec.rules import Rule
from opconform.spec.user_ops import guarded

_PACKAGE = "opconform.spec.kernels"
_kernels: dict[str, Kernel] = {}


def kernel(
    *,
    dtypes: Iterable[DType | str],
    rules: Sequence[Rule] = (),
    outputs: Sequence[str] = ("out",),
    gradient: bool = False,
    name: str | None = None,
) -> Callable[[Callable[..., Any]], Kernel]:
    """Define a kernel by a function that takes tensors, then attributes by keyword only.

    The function returns a Formula, a list of them, or a tuple with one entry for each of `outputs`.
    In a `gradient` the sign of zero does not count. A dialect's `name` has a dot in it.
    """
    named = [dtype_named(dtype) for dtype in ([dtypes] if isinstance(dtypes, str) else dtypes)]
    if not named:
        raise UsageError("a kernel needs at least one dtype")
    if isinstance(rules, Rule) or not all(isinstance(rule, Rule) for rule in rules):
        raise UsageError("`rules` is a list of opconform.Rule")
    if isinstance(outputs, str) or not outputs or not all(map(str.isidentifier, outputs)):
        raise UsageError('`outputs` is a list of names, such as ["out"]')

    def define(definition: Callable[..., Any]) -> Kernel:
        if not definition.__module__.startswith(_PACKAGE):
            definition = guarded(definition, outputs)
        defined = Kernel(definition, name or definition.__name__, named, rules, outputs, gradient)
        if not re.fullmatch(r"[\w.-]+", defined.name):
            raise UsageError(f"{defined.name!r} cannot name a kernel: use letters, digits and _.-")
        if not is_shipped(defined):
            taken = all_kernels().get(defined.name)
            if taken and is_shipped(taken):
                raise UsageError(f"a kernel named {defined.name!r} already exists")
        _kernels[defined.name] = defined
        return defined

    return define


def all_kernels() -> dict[str, Kernel]:
    _import_shipped()
    return dict(sorted(_kernels.items()))


def kernel_named(name: str) -> Kernel:
    _import_shipped()
    if name not in _kernels:
        raise unknown_kernel(name)
    return _kernels[name]


def unknown_kernel(name: str) -> UsageError:
    message = str(unknown("kernel", name, all_kernels()))
    return UsageError(message + " Load one of your own with --op." * message.endswith("."))


def dialects_of(one: Kernel) -> list[Kernel]:
    """The other readings of the same kernel."""
    return [k for k in all_kernels().values() if k.family == one.family and k is not one]


def is_shipped(one: Kernel) -> bool:
    return one.definition.__module__.startswith(_PACKAGE)


@cache
def _import_shipped() -> None:
    for module in pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__):
        importlib.import_module(f"{_PACKAGE}.{module.name}")
