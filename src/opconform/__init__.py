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
    "spec.errors": ("UsageError",),
    "spec.formulas.formula": ("Formula",),
    "spec.formulas.nodes": ("Product", "Quotient", "Sum"),
    "spec.formulas.reductions": ("dot",),
    "spec.indexing": ("Index",),
    "spec.registry": ("kernel", "kernel_named"),
    "spec.rules": ("InvalidInput", "Rule", "Unspecified"),
    "spec.tensor": ("Tensor", "tensor"),
}
# `from opconform import *` leaves these out, since they could hide a user's own, such as math.exp.
_BY_NAME = {
    "backends.per_device": ("per_device",),
    "conformance.references.assert_close": ("assert_close",),
    "conformance.references.definition": ("from_reference",),
    "spec.dtypes": ("FLOATS",),
    "spec.formulas.functions": (
        *("exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "sin", "cos", "tanh", "erf"),
        *("sigmoid", "softplus", "power"),
    ),
    "spec.formulas.nodes": ("where",),
    "spec.formulas.reductions": (
        "Contraction",
        "Greatest",
        "Least",
        "Mean",
        "Total",
        "along",
        "each",
    ),
    "spec.parameters": ("Axes", "Axis", "Floats", "Indices", "Mask", "Usually"),
}
# And these, which import their library.
_OPTIONAL = {
    f"backends.{library}_backend": (f"{library.title()}Arrays",)
    for library in ("cupy", "jax", "paddle", "torch")
}

if TYPE_CHECKING:
    from opconform.backends.cupy_backend import CupyArrays as CupyArrays
    from opconform.backends.jax_backend.arrays import JaxArrays as JaxArrays
    from opconform.backends.numpy_backend import NumpyArrays as NumpyArrays
    from opconform.backends.paddle_backend.arrays import PaddleArrays as PaddleArrays
    from opconform.backends.per_device import per_device as per_device
    from opconform.backends.protocol import Backend as Backend
    from opconform.backends.torch_backend.tensors import TorchArrays as TorchArrays
    from opconform.conformance.api import DrawnCase as DrawnCase
    from opconform.conformance.api import Result as Result
    from opconform.conformance.api import cases as cases
    from opconform.conformance.api import check as check
    from opconform.conformance.cases.maker import Maker as Maker
    from opconform.conformance.cases.suite import Suite as Suite
    from opconform.conformance.pytest_cells import PytestCell as PytestCell
    from opconform.conformance.references.assert_close import assert_close as assert_close
    from opconform.conformance.references.definition import from_reference as from_reference
    from opconform.spec.case import Case as Case
    from opconform.spec.dtypes import ALL as ALL
    from opconform.spec.dtypes import FLOATS as FLOATS
    from opconform.spec.dtypes import INEXACT as INEXACT
    from opconform.spec.dtypes import NUMERIC as NUMERIC
    from opconform.spec.dtypes import dtype_named as dtype_named
    from opconform.spec.errors import UsageError as UsageError
    from opconform.spec.formulas.formula import Formula as Formula
    from opconform.spec.formulas.functions import cos as cos
    from opconform.spec.formulas.functions import erf as erf
    from opconform.spec.formulas.functions import exp as exp
    from opconform.spec.formulas.functions import expm1 as expm1
    from opconform.spec.formulas.functions import log as log
    from opconform.spec.formulas.functions import log1p as log1p
    from opconform.spec.formulas.functions import power as power
    from opconform.spec.formulas.functions import rsqrt as rsqrt
    from opconform.spec.formulas.functions import sigmoid as sigmoid
    from opconform.spec.formulas.functions import sin as sin
    from opconform.spec.formulas.functions import softplus as softplus
    from opconform.spec.formulas.functions import sqrt as sqrt
    from opconform.spec.formulas.functions import tanh as tanh
    from opconform.spec.formulas.nodes import Product as Product
    from opconform.spec.formulas.nodes import Quotient as Quotient
    from opconform.spec.formulas.nodes import Sum as Sum
    from opconform.spec.formulas.nodes import where as where
    from opconform.spec.formulas.reductions import Contraction as Contraction
    from opconform.spec.formulas.reductions import Greatest as Greatest
    from opconform.spec.formulas.reductions import Least as Least
    from opconform.spec.formulas.reductions import Mean as Mean
    from opconform.spec.formulas.reductions import Total as Total
    from opconform.spec.formulas.reductions import along as along
    from opconform.spec.formulas.reductions import dot as dot
    from opconform.spec.formulas.reductions import each as each
    from opconform.spec.indexing import Index as Index
    from opconform.spec.parameters import Axes as Axes
    from opconform.spec.parameters import Axis as Axis
    from opconform.spec.parameters import Floats as Floats
    from opconform.spec.parameters import Indices as Indices
    from opconform.spec.parameters import Mask as Mask
    from opconform.spec.parameters import Usually as Usually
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
        return [*__all__, *(name for names in _BY_NAME.values() for name in names), "__version__"]

    def __getattr__(name: str) -> object:
        for module, names in (*_PUBLIC.items(), *_BY_NAME.items(), *_OPTIONAL.items()):
            if name in names:
                return getattr(import_module(f"opconform.{module}"), name)
        raise AttributeError(f"module 'opconform' has no attribute {name!r}")
