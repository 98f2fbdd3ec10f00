"""A backend's functions as source that runs without opconform, for reproducer scripts.

The source is cut from the modules themselves. That works for module-level functions, and for
`functools.partial` objects over them; attach a conversion to its class with `staticmethod`.
"""

from functools import partial

from opconform.backends.excerpt import Excerpt
from opconform.backends.portable import validation
from opconform.backends.protocol import Backend
from opconform.spec.errors import unknown

_CONVERSIONS = ("activate", "from_numpy", "to_numpy", "view")


def conversions(backend: Backend) -> str:
    """Source that defines `activate`, `from_numpy`, `to_numpy` and, if there is one, `view`."""
    excerpt = Excerpt(reserved=["kernel"])
    _define_conversions(excerpt, backend)
    return excerpt.source()


def conversions_and_implementation(backend: Backend, kernel: str, validated: bool = True) -> str:
    """Source that also defines `kernel`. Valid input does not need it `validated`."""
    excerpt = Excerpt(reserved=["kernel"])
    _define_conversions(excerpt, backend)
    _define_kernel(excerpt, backend, kernel, validated)
    return excerpt.source()


def _define_conversions(excerpt: Excerpt, backend: Backend) -> None:
    for name in _CONVERSIONS:
        function = getattr(backend, name)
        if getattr(function, "__func__", None) is Backend.activate:
            excerpt.add("def activate(device):\n    pass")
        elif function is not None:
            excerpt.define(name, function)


def _define_kernel(excerpt: Excerpt, backend: Backend, kernel: str, validated: bool) -> None:
    if kernel not in backend.kernels:
        raise unknown(f"kernel of {backend.name}", kernel, backend.kernels)
    function = backend.kernels[kernel]
    if not validated and isinstance(function, partial) and function.func is validation.validated:
        _check, function = function.args
    excerpt.define("kernel", function)
