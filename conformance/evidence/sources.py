"""The part of a reproducer that defines the code under test. It is made where the backend is."""

import inspect
from pathlib import Path

from opconform.backends import standalone
from opconform.backends.running.calling import Caller
from opconform.backends.running.loading import shipped

_FROM_BACKEND = """
backend = found() if isinstance(found, type) else found
activate, from_numpy, to_numpy = backend.activate, backend.from_numpy, backend.to_numpy
view, kernel = backend.view, backend.kernels[{kernel!r}]
"""


def source_of(caller: Caller, question: tuple[list[str], str, bool]) -> str:
    """Given the options that load a backend, a kernel, and whether the input is invalid.

    It is empty for a function that no script could import.
    """
    (option, reference, *_), kernel, is_invalid = question
    backend = caller.backend
    if option == "--backend" and reference in shipped():
        return standalone.conversions_and_implementation(backend, kernel, validated=is_invalid)
    under_test = backend.kernels[kernel] if option == "--impl" else type(backend)
    if ":" not in reference or reference == "FILE.py:FUNC":
        name = getattr(under_test, "__qualname__", "<unnamed>")
        module = inspect.getmodule(under_test)
        if "<" in name or module is None or module.__name__ == "__main__":
            return ""
        is_top_level = "." not in module.__name__ and getattr(module, "__file__", None)
        reference = f"{module.__file__ if is_top_level else module.__name__}:{name}"
    if option == "--impl":
        return f"{_importing(reference, 'kernel')}\n{standalone.conversions(backend)}"
    return _importing(reference, "found") + _FROM_BACKEND.format(kernel=kernel)


def _importing(reference: str, variable: str) -> str:
    place, _, name = reference.rpartition(":")
    path = Path(place).resolve()
    folder, module = (path.parent, path.stem) if place.endswith(".py") else (Path.cwd(), place)
    return (
        "import importlib\nimport sys\n\n"
        f"sys.path.insert(0, {str(folder)!r})\n"
        f"{variable} = importlib.import_module({module!r}).{name}\n"
    )
