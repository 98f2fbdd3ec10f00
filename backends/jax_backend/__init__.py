"""JAX, eager and under jax.jit."""

from collections.abc import Mapping

from opconform.backends.jax_backend import elementwise
from opconform.backends.jax_backend.arrays import JaxArrays
from opconform.backends.jax_backend.catalogue import table
from opconform.backends.jax_backend.jit import jitted, jitted_strictly
from opconform.spec.dtypes import DTYPES

__all__ = ["JaxArrays", "JaxBackend", "JaxJitBackend"]

_EAGER = table.kernels()
# Composed functions are not JAX's to answer for, so each is compiled in one piece.
# Eagerly, every operation in them would be compiled apart. Slicing a list has none to compile.
_COMPOSED = {
    name: _EAGER[name] if name.partition(".")[0] == "strided_slice_array" else function
    for name, function in table.kernels(through=jitted_strictly).items()
    if name not in table.native_names
}
_JITTED = table.kernels(through=jitted) | _COMPOSED
# Eagerly, each of the dozens of primitives in a gradient is compiled apart. So are those of
# attention, which is worth that once, and not again for its dialect.
_CALLED_EAGERLY = {name for name in table.native_names if "_grad" not in name}
_CALLED_EAGERLY -= {"attention.bottom_right"}
# JAX wraps these in jax.jit itself, so another one around them changes nothing.
# It wraps equal and multiply too, but a diff with older results would miss their cells.
_ALWAYS_JITTED = elementwise.table.native_names - {"astype", "equal", "multiply"}
_ALWAYS_JITTED |= {"relu", "sigmoid", "softplus", "silu"}
_PRECISIONS = {
    # JAX or XLA composes these of steps in the dtype of x.
    **dict.fromkeys(["expm1", "sigmoid", "softplus", "floor_divide"], "stepwise"),
    **dict.fromkeys(["softmax", "log_softmax", "logsumexp"], "stepwise"),
    **dict.fromkeys(["gelu", "gelu.tanh", "gelu_grad", "silu", "silu_grad"], "stepwise"),
    # These accumulate in the dtype of x.
    **dict.fromkeys(["cumsum", "index_add"], "narrow_sums"),
}


class JaxBackend(JaxArrays):
    """JAX's forward operations are called eagerly. A gradient is compiled as one program."""

    name = "jax"
    kernels = _JITTED | {name: _EAGER[name] for name in _CALLED_EAGERLY}
    native = frozenset(table.native_names)
    precisions: Mapping[str, str] = _PRECISIONS
    max_cases: int | None = 1  # an eager call compiles several programs
    value_sets = 8

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if "_grad" in kernel and not DTYPES[dtype].is_inexact:
            return "jax.vjp differentiates only float and complex arrays"
        return None


class JaxJitBackend(JaxBackend):
    """The forward operations are under jax.jit, where that makes another program of them."""

    name = "jax-jit"
    kernels = _JITTED
    max_cases = JaxArrays.max_cases

    def unsupported(self, kernel: str, dtype: str) -> str | None:
        if kernel == "nonzero":
            return "under jax.jit, the shape of an output cannot depend on values"
        if kernel in _ALWAYS_JITTED or kernel not in _CALLED_EAGERLY:
            return "the backend jax runs the same compiled program"
        return super().unsupported(kernel, dtype)
