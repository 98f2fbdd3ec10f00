"""A conformance harness for tensor kernels.

The names here are the whole public API. Each is imported on first use, so that importing the
package, as pytest does for its plug-in, costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_PUBLIC = {
    "conformance.api": ("check", "cases", "Result"),
    "conformance.generation.maker": ("Maker",),
    "conformance.generation.suite": ("Suite",),
    "backends.protocol": ("Backend",),
    "backends.numpy_backend": ("NumpyArrays",),
    "spec.cases.case": ("Case",),
    "spec.dtypes": ("ALL", "INEXACT", "NUMERIC", "dtype_named"),
    "spec.elements": ("Formula", "Product", "Quotient", "Sum", "dot"),
    "spec.errors": ("UsageError",),
    "spec.registry": ("kernel", "kernel_named"),
    "spec.rules": ("InvalidInput", "Rule", "Unspecified"),
    "spec.tensor": ("Tensor", "tensor"),
}
# These import their library, so `from opconform import *` leaves them out.
_OPTIONAL = {
    f"backends.{library}_backend": (f"{library.title()}Arrays",)
    for library in ("cupy", "jax", "paddle", "torch")
}
__all__ = [name for names in _PUBLIC.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in (_PUBLIC | _OPTIONAL).items():
        if name in names:
            return getattr(import_module(f"opconform.{module}"), name)
    raise AttributeError(f"module 'opconform' has no attribute {name!r}")
