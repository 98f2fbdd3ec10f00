"""The JAX backends leave the compiler's settings, and the checking of arguments, to JAX."""

import os
import subprocess
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.jax
pytest.importorskip("jax", reason="jax is not installed. `nox -s jax` runs it")

from array_backends import call  # noqa: E402

SETTINGS = """
import opconform
backend = opconform.JaxArrays()
backend.activate("cpu")
print(*backend.library_settings())
"""


@pytest.mark.parametrize("own", [{}, {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}])
def test_only_the_users_own_settings_are_in_force(own):
    plain = {name: value for name, value in os.environ.items() if name[:4] not in ("XLA_", "JAX_")}
    printed = subprocess.check_output([sys.executable, "-c", SETTINGS], env=plain | own, text=True)
    assert printed.split() == [name.lower() for name in own]


@pytest.mark.parametrize("axis", [2, -3, 2**40, -(2**63)])
def test_jax_itself_refuses_a_missing_axis_of_index_add(axis):
    x = np.ones((2, 2), "float32")
    with pytest.raises(IndexError, match="Too many indices"):
        call("jax", "index_add", x, np.array([0, 1]), x, axis=axis)
