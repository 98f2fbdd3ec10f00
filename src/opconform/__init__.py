"""A conformance harness for tensor kernels.

The names here are the whole public API. Each is imported on first use, so that importing the
package, as pytest does for its plug-in, costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_PUBLIC = {
    "conformance.api": ("check", "cases", "DrawnCase", "Result"),
    "conformance.cases.maker": ("Maker",),
    "conformance.cases.suite": ("Suite",),
    "conformance.pytest_cells": ("PytestCell",),
    "backends.protocol": ("Backend",),
    "backends.numpy_backend": ("NumpyArrays",),
    "spec.case": ("Case",),
    "spec.dtypes": ("ALL", "INEXACT", "NUMERIC", "dtype_named"),
    "spec.elements": ("Formula", "Product", "Quotient", "Sum", "dot"),
    "spec.errors": ("UsageError",),
    "spec.indexing": ("Index",),
    "spec.registry": ("kernel", "kernel_named"),
    "spec.rules": ("InvalidInput", "Rule", "Unspecified"),
    "spec.tensor": ("Tensor", "tensor"),
}
# These import their library, so `from opconform import *` leaves them out.
_OPTIONAL = {
    f"backends.{library}_backend": (f"{library.title()}Arrays",)
    for library in ("cupy", "jax", "paddle", "torch")
}

if TYPE_CHECKING:
    from opconform.backends.cupy_backend import CupyArrays as CupyArrays
    from opconform.backends.jax_backend.arrays import JaxArrays as JaxArrays
    from opconform.backends.numpy_backend import NumpyArrays as NumpyArrays
    from opconform.backends.paddle_backend.arrays import PaddleArrays as PaddleArrays
    from opconform.backends.protocol import Backend as Backend
    from opconform.backends.torch_backend.tensors import TorchArrays as TorchArrays
    from opconform.conformance.api import DrawnCase as DrawnCase
    from opconform.conformance.api import Result as Result
    from opconform.conformance.api import cases as cases
    from opconform.conformance.api import check as check
    from opconform.conformance.cases.maker import Maker as Maker
    from opconform.conformance.cases.suite import Suite as Suite
    from opconform.conformance.pytest_cells import PytestCell as PytestCell
    from opconform.spec.case import Case as Case
    from opconform.spec.dtypes import ALL as ALL
    from opconform.spec.dtypes import INEXACT as INEXACT
    from opconform.spec.dtypes import NUMERIC as NUMERIC
    from opconform.spec.dtypes import dtype_named as dtype_named
    from opconform.spec.elements import Formula as Formula
    from opconform.spec.elements import Product as Product
    from opconform.spec.elements import Quotient as Quotient
    from opconform.spec.elements import Sum as Sum
    from opconform.spec.elements import dot as dot
    from opconform.spec.errors import UsageError as UsageError
    from opconform.spec.indexing import Index as Index
    from opconform.spec.registry import kernel as kernel
    from opconform.spec.registry import kernel_named as kernel_named
    from opconform.spec.rules import InvalidInput as InvalidInput
    from opconform.spec.rules import Rule as Rule
    from opconform.spec.rules import Unspecified as Unspecified
    from opconform.spec.tensor import Tensor as Tensor
    from opconform.spec.tensor import tensor as tensor
else:
    __all__ = [name for names in _PUBLIC.values() for name in names]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

    def __getattr__(name: str) -> object:
        for module, names in (_PUBLIC | _OPTIONAL).items():
            if name in names:
                return getattr(import_module(f"opconform.{module}"), name)
        raise AttributeError(f"module 'opconform' has no attribute {name!r}")
