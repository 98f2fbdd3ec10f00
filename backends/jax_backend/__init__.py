"""JAX, eager and under jax.jit."""

from collections.abc import Mapping

from opconform.backends.jax_backend.arrays import JaxArrays
from opconform.backends.jax_backend.jit import jitted, jitted_strictly
from opconform.backends.jax_backend.kernels import table
from opconform.spec.dtypes import DTYPES

__all__ = ["JaxArrays", "JaxBackend", "JaxJitBackend"]

_EAGER = table.kernels()
# Composed functions are not JAX's to answer for, so both backends compile each in one piece.
# Eagerly, every operation in them would be compiled apart. Slicing a list has none to compile.
_COMPOSED = {
    name: _EAGER[name] if name.partition(".")[0] == "strided_slice_array" else function
    for name, function in table.kernels(through=jitted_strictly).items()
    if name not in table.native_names
}
_JITTED = table.kernels(through=jitted) | _COMPOSED
# An eager jax.vjp compiles each of its primitives apart, which more than doubles a whole run.
_NATIVE_FORWARD = {name: _EAGER[name] for name in table.native_names if "_grad" not in name}


class JaxBackend(JaxArrays):
    """JAX's forward operations are called eagerly. A gradient is compiled as one program."""

    name = "jax"
    kernels = _JITTED | _NATIVE_FORWARD
    native = frozenset(table.native_names)
    precisions: Mapping[str, str] = {"softmax": "stepwise"}  # it computes in the dtype of x
    max_cases: int | None = 1  # an eager call compiles several programs

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if "_grad" in kernel and not DTYPES[dtype].is_inexact:
            return "jax.vjp differentiates only float and complex arrays"
        return None


class JaxJitBackend(JaxBackend):
    """The forward operations are under jax.jit too."""

    name = "jax-jit"
    kernels = _JITTED
    max_cases = JaxArrays.max_cases

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if kernel == "nonzero":
            return "under jax.jit, the shape of an output cannot depend on values"
        return super().unsupported(kernel, dtype)
