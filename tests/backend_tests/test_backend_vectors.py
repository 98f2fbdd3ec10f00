"""Every stored vector through every array-library backend that can run here."""

import numpy as np
import pytest
from array_backends import (
    BACKENDS,
    VECTORS,
    activated,
    call,
    expected_arrays,
    host_arguments,
    same_values,
)

from opconform.backends.host import NUMPY_DTYPES
from opconform.conformance.cases.from_json import case_from_json
from opconform.spec.members import flattened

# The sources of vectors whose stored answer a backend need not give.
OVERFLOW_MEETS_ZERO = "pytorch/pytorch#194699"  # The spec allows NaN in some orders.
LARGEST_STEP = "pytorch/pytorch#161707"
NARROW_SUM = "PaddlePaddle/Paddle#73521"
EXEMPT = {
    "numpy": {OVERFLOW_MEETS_ZERO},
    "cupy": {OVERFLOW_MEETS_ZERO},
    "torch": {OVERFLOW_MEETS_ZERO, LARGEST_STEP},
    "jax": {OVERFLOW_MEETS_ZERO, LARGEST_STEP, NARROW_SUM},
    "jax-jit": {OVERFLOW_MEETS_ZERO, LARGEST_STEP, NARROW_SUM},
}


def has_subnormal_input(case):
    values = [value for tensor in flattened(case.inputs) for value in tensor.data]
    return any(0 < abs(value) < case.dtype.smallest_normal for value in values)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("kernel", sorted({vector["kernel"] for vector in VECTORS}))
def test_backend_gives_the_stored_answers(kernel, name):
    backend, _ = activated(name)
    for vector in VECTORS:
        if vector["kernel"] != kernel or vector.get("source") in EXEMPT[name]:
            continue
        case = case_from_json(vector)
        if case.dtype and backend.unsupported(kernel, case.dtype.name):
            continue
        if str(case.dtype) in backend.flushes_subnormals and has_subnormal_input(case):
            continue
        if vector.get("error"):
            with pytest.raises(ValueError):
                call(name, kernel, *host_arguments(case), **case.attrs)
        else:
            actual = call(name, kernel, *host_arguments(case), **case.attrs)
            assert same_values(actual, expected_arrays(case)), vector


@pytest.mark.parametrize("name", BACKENDS)
class TestComposedFunctions:
    def test_a_sum_starts_from_positive_zero(self, name):
        (out,) = call(name, "partial_sum", [np.array([[-0.0]])], start_index=0, length=1)
        assert not np.signbit(out)

    def test_16_bit_sums_accumulate_in_float32(self, name):
        terms = [np.array([[value]], "float16") for value in (2048, 1, 1)]
        assert call(name, "partial_sum", terms, start_index=0, length=1) == [2050]

    def test_a_dialect_rounds_at_each_step(self, name):
        big = np.array(1024, "float16")
        attrs = {"dims": [], "keep_dim": False, "reduce_all": True}
        assert call(name, "prod_grad.legacy", big, big, big, **attrs) == [np.inf]

    def test_complex_division_does_not_overflow_early(self, name):
        x = np.array([3e38 + 3e38j], "complex64")
        out_grad = np.ones(1, "complex64")
        attrs = {"dims": [], "keep_dim": True, "reduce_all": True}
        (x_grad,) = call(name, "prod_grad.compatible", x, x, out_grad, **attrs)
        np.testing.assert_allclose(x_grad, 1, rtol=1e-6)


def test_numpy_sums_bfloat16_tiles_in_float32():
    out_grad = np.array([256] + [1] * 8, NUMPY_DTYPES["bfloat16"])
    assert call("numpy", "legacy_expand_grad", out_grad[:1], out_grad, expand_times=[9]) == [264]
