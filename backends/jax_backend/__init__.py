"""JAX, eager and under jax.jit."""

from opconform.backends.jax_backend.arrays import JaxArrays
from opconform.backends.jax_backend.compiling import jitted, jitted_strictly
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


class JaxBackend(JaxArrays):
    name = "jax"
    kernels = _EAGER | _COMPOSED
    native = frozenset(table.native_names)

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if "_grad" in kernel and not DTYPES[dtype].is_inexact:
            return "jax.vjp differentiates only float and complex arrays"
        return None


class JaxJitBackend(JaxBackend):
    name = "jax-jit"
    kernels = table.kernels(through=jitted) | _COMPOSED
