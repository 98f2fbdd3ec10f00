"""A backend's functions as source that runs without opconform, for reproducer scripts.

The source is cut from the modules themselves. That works for module-level functions, and for
`functools.partial` objects over them; attach a conversion to its class with `staticmethod`.
"""

from opconform.backends.excerpt import Excerpt
from opconform.backends.protocol import Backend
from opconform.backends.validators import behind_validator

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
    function = backend.kernels[kernel]
    excerpt.define("kernel", function if validated else behind_validator(function) or function)
    return excerpt.source()


def _define_conversions(excerpt: Excerpt, backend: Backend) -> None:
    for name in _CONVERSIONS:
        function = getattr(backend, name)
        if getattr(function, "__func__", None) is Backend.activate:
            excerpt.add("def activate(device):\n    pass")
        elif function is not None:
            excerpt.define(name, function)
