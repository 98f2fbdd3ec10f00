"""Every kernel by name: those in `kernels/`, and those that users define."""

import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import get_args

from opconform.spec.backward import BackwardKernel, backward_of, forward_name
from opconform.spec.dtypes import DType, dtype_named
from opconform.spec.errors import UsageError, unknown
from opconform.spec.kernel import Definition, Family, Kernel
from opconform.spec.rules import Rule
from opconform.spec.user_ops import guarded

_PACKAGE = "opconform.spec.kernels"
_shipped: dict[str, Kernel] = {}
_users: dict[str, Kernel] = {}  # each takes the place of a shipped kernel of its name


def kernel(
    *,
    dtypes: Iterable[DType | str],
    rules: Sequence[Rule] = (),
    outputs: Sequence[str] = ("out",),
    gradient: bool = False,
    name: str | None = None,
    family: Family | None = None,
) -> Callable[[Definition], Kernel]:
    """Define a kernel by a function that takes tensors, then attributes by keyword only.

    The function returns a Formula, a list of them, or a tuple with one entry for each of `outputs`.
    In a `gradient` the sign of zero does not count. A dialect's `name` has a dot in it. A
    `family` gives the kernel its scenarios.
    """
    named = [dtype_named(dtype) for dtype in ([dtypes] if isinstance(dtypes, str) else dtypes)]
    if not named:
        raise UsageError("a kernel needs at least one dtype")
    if isinstance(rules, Rule) or not all(isinstance(rule, Rule) for rule in rules):
        raise UsageError("`rules` is a list of opconform.Rule")
    if isinstance(outputs, str) or not outputs or not all(map(str.isidentifier, outputs)):
        raise UsageError('`outputs` is a list of names, such as ["out"]')
    if family is not None and family not in get_args(Family):
        raise unknown("family", family, get_args(Family))

    def define(definition: Definition) -> Kernel:
        if not definition.__module__.startswith(_PACKAGE):
            definition = guarded(definition, outputs)
        return registered(
            Kernel(definition, name or definition.__name__, named, rules, outputs, gradient, family)
        )

    return define


def registered(one: Kernel) -> Kernel:
    if not re.fullmatch(r"[\w.-]+", one.name):
        raise UsageError(f"{one.name!r} cannot name a kernel: use letters, digits and _.-")
    (_shipped if is_shipped(one) else _users)[one.name] = one
    return one


def all_kernels() -> dict[str, Kernel]:
    _import_shipped()
    return dict(sorted((_shipped | _users).items()))


def usable_kernels() -> Iterator[Kernel]:
    """A reference that cannot be traced stops its own check, and no other."""
    for one in all_kernels().values():
        with suppress(UsageError):
            yield from [one] if one.outputs else []


def kernel_named(name: str) -> Kernel:
    """Each kernel also has one for its backward pass, which `all_kernels` does not list."""
    _import_shipped()
    if found := _users.get(name) or _shipped.get(name):
        return found
    if forward := _users.get(forward_name(name)) or _shipped.get(forward_name(name)):
        return backward_of(forward)
    raise unknown_kernel(name)


@contextmanager
def under_its_name(one: Kernel | None) -> Iterator[None]:
    """For a while, a kernel has its name back from any other that has taken it since."""
    if one is None or (taker := _users.get(one.name)) is one or (is_shipped(one) and not taker):
        yield
        return
    _users[one.name] = one
    try:
        yield
    finally:
        del _users[one.name]
        _users.update({one.name: taker} if taker else {})


def shipped(*names: str) -> list[Kernel]:
    """The project's own kernels, even where a user's have taken their names."""
    _import_shipped()
    return [_shipped[name] for name in names]


def replaced_names() -> set[str]:
    _import_shipped()
    return {name for name in _users.keys() & _shipped.keys() if not is_shipped(_users[name])}


def unknown_kernel(name: str) -> UsageError:
    message = str(unknown("kernel", name, all_kernels()))
    return UsageError(message + " Load one of your own with --op." * message.endswith("."))


def dialects_of(one: Kernel) -> list[Kernel]:
    """The other readings of the same kernel. A user's op that only took its name has none."""
    if isinstance(one, BackwardKernel):
        return list(map(backward_of, dialects_of(one.forward)))
    others = [k for k in all_kernels().values() if k.base_name == one.base_name]
    return [k for k in others if k.name != one.name and _parameters(k) == _parameters(one)]


def _parameters(one: Kernel) -> object:
    return [(name, kind.role) for name, kind in one.inputs.items()], set(one.attributes), one.axes


def is_shipped(one: Kernel) -> bool:
    return one.definition.__module__.startswith(_PACKAGE)


@cache
def _import_shipped() -> None:
    for module in pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__):
        importlib.import_module(f"{_PACKAGE}.{module.name}")
