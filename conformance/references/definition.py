"""Making a kernel of a reference."""

import inspect
import keyword
from collections.abc import Callable
from itertools import count

from opconform.conformance.references import scenarios as scenarios  # which registers the family
from opconform.conformance.references.kernel import ReferenceKernel
from opconform.conformance.references.user_function import UserFunction
from opconform.spec.errors import UsageError, at
from opconform.spec.kernel import Kernel
from opconform.spec.parameters import Floats, Role
from opconform.spec.registry import all_kernels, registered


def from_reference(
    reference: Callable[..., object],
    /,
    *,
    name: str | None = None,
    array: str | None = None,
    **inputs: str | Role,
) -> Kernel:
    """A kernel that means what a PyTorch function or module does, or a NumPy function.

    Each keyword is an input, in the order of the call. A string such as "rows cols" is a float
    tensor with those axes, and `Floats`, `Indices` and `Mask` say more. `array` is "torch" or
    "numpy", and by default whichever the reference names.
    """
    traced = UserFunction(reference, array)
    roles = {key: _role_of(key, given) for key, given in inputs.items()}
    if not any(isinstance(role, Floats) for role in roles.values()):
        raise UsageError('name the reference\'s float inputs with their axes, as in x="rows cols"')
    return registered(ReferenceKernel(traced, name or _name_for(reference), roles))


def _role_of(name: str, given: object) -> Role:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise UsageError(f"{name!r} cannot name an input")
    with at(f"the input {name}"):
        role = Floats(given) if isinstance(given, str) else given
        if not isinstance(role, Role) or role.axes is None:
            raise UsageError(
                f'it needs axes such as "rows cols", and has {given!r}. '
                "Bind a number with a lambda or functools.partial"
            )
    return role


def _name_for(reference: Callable[..., object]) -> str:
    """A function of the user's own gives its name, unless another kernel has that."""
    is_named = inspect.isfunction(reference) and reference.__name__.isidentifier()
    stem, taken = reference.__name__ if is_named else "reference", all_kernels()
    names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)
