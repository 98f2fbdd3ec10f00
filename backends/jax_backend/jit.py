"""Running a whole kernel as one compiled program, with its attributes as constants."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax

# Each program holds memory mappings, of which a process may have only so many.
MAX_PROGRAMS = 256
programs: dict[tuple[object, ...], Callable[..., Any]] = {}


def jitted(function: Callable[..., Any], /, *tensors: Any, **attrs: Any) -> Any:
    return program(function, attrs, None)(*tensors)


def jitted_strictly(function: Callable[..., Any], /, *tensors: Any, **attrs: Any) -> Any:
    """The same, rounding at every step. XLA otherwise keeps 16-bit intermediates in float32."""
    # Under jax.vjp it is no program of its own, and can have no options.
    is_traced = any(isinstance(one, jax.core.Tracer) for one in jax.tree.leaves(tensors))
    options = None if is_traced else {"xla_allow_excess_precision": False}
    return program(function, attrs, options)(*tensors)


def program(
    function: Callable[..., Any], attrs: dict[str, Any], options: dict[str, bool] | None
) -> Callable[..., Any]:
    key = function, repr(attrs), repr(options)  # Text tells -0.0 from 0.0, and 1 from True.
    if key not in programs:
        if len(programs) >= MAX_PROGRAMS:
            programs.clear()
        programs[key] = jax.jit(partial(function, **attrs), compiler_options=options)
    return programs[key]
