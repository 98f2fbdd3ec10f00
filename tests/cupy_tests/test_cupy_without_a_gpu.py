"""Real CuPy, with host memory for its device: shapes, dtypes, refusals, and code that compiles.

No kernel is executed, so this says nothing of values. A source is compiled for sm_90 in the first
rank and contiguity that it is met in. With OPCONFORM_COMPILE_ALL=1 all are, for more cases.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dry_run
import pytest

from opconform.conformance.cases.layouts import OWN_STORAGE
from opconform.conformance.cases.suite import scenarios_of
from opconform.spec.registry import all_kernels, kernel_named
from opconform.spec.tensor import LAYOUTS

pytestmark = pytest.mark.cupy

LACKING = {"astype": {"float8_e4m3fn", "float8_e5m2"}, "sort": {"bfloat16"}}
WITH_PRODUCTS = ("attention", "conv2d", "matmul")
CUDA_KRON = f"{Path(__file__).parents[2] / 'examples/cuda_kron/cuda_backend.py'}:CudaKron"


@pytest.fixture(scope="module")
def in_cupy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvrtc")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.chdir, [folder]) as pool:
        yield lambda *arguments, **more: pool.submit(*arguments, **more).result()


@pytest.mark.parametrize("name", all_kernels())
def test_every_dtype_and_layout_compiles_and_has_the_right_form(in_cupy, name):
    outcome = in_cupy(dry_run.dry_run, name)
    assert outcome.unexpected == {}
    assert outcome.unmet == set()
    kernel = kernel_named(name)
    can_share = "layout_shared" in scenarios_of(kernel)
    layouts = (LAYOUTS if can_share else OWN_STORAGE) if kernel.inputs else [None]
    dtypes = {dtype.name for dtype in kernel.dtypes} - LACKING.get(name, set())
    assert outcome.called >= {(dtype, layout) for dtype in dtypes for layout in layouts}
    assert outcome.launches
    assert bool(outcome.products) == name.startswith(WITH_PRODUCTS)


def test_the_cuda_example(in_cupy):
    outcome = in_cupy(dry_run.dry_run, "kron", CUDA_KRON)
    assert outcome.unexpected == {} and outcome.launches


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (dry_run.adding_an_axis, "shape", "has shape"),
        (dry_run.widening, "dtype", "has dtype complex128"),
        (dry_run.miswritten, "raised", "CompileException"),
    ],
)
def test_a_mistake_would_show(in_cupy, function, kind, words):
    outcome = in_cupy(dry_run.dry_run, "multiply", function=function, only="random")
    symptom = outcome.unexpected["cupy/cuda/multiply/random/float32"]
    assert symptom.kind == kind and words in symptom.message


def test_devices_and_huge_tensors(in_cupy):
    (first, second), sizes, hardware = in_cupy(dry_run.around_the_kernels)
    assert first is None and "there is no cuda:1" in second
    assert sizes == ((10,), (3,), "float16", 2**30)
    assert hardware == "host memory"
