"""Array API namespaces as backends. NumPy is one, so most of this needs no other library."""

import subprocess
import sys

import numpy as np
import pytest

from opconform.backends.array_api.namespace import device_name
from opconform.backends.loading import Target, load
from opconform.backends.per_device import point_at
from opconform.backends.standalone import conversions_and_implementation
from opconform.spec.errors import UsageError

# NumPy without tril or int16, and with a mistake.
FAULTY = """
import numpy
from numpy import *

del tril


class __array_namespace_info__(numpy.__array_namespace_info__):
    def dtypes(self, **which):
        return {name: one for name, one in super().dtypes(**which).items() if name != "int16"}


def flip(x, axis):
    return x
"""
FLIP = "--kernel", "flip", "--scenario", "random", "--dtype", "float32"


def python(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


def opconform(folder, *arguments):
    return python(folder, "-m", "opconform", *arguments)


@pytest.fixture(scope="module")
def faulty_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    (folder / "faulty_xp.py").write_text(FAULTY)
    more = "--kernel", "tril,erf", "--dtype", "int16", "--out", "results.jsonl"
    return folder, opconform(folder, "run", "--backend", "array-api:faulty_xp", *FLIP, *more)


def test_a_mistake_is_found_with_no_adapter(faulty_run):
    _, ran = faulty_run
    assert ran.returncode == 1, ran.stderr
    assert "array-api:faulty_xp/cpu/flip/random/float32" in ran.stdout
    assert "1 of 1 compared cell fails" in ran.stdout


def test_kernels_that_are_not_offered_take_one_line(faulty_run):
    lines = [line for line in faulty_run[1].stdout.splitlines() if "tril" in line]
    assert lines == ["  lacks      2 kernels: erf, tril"]


def test_a_reproducer_needs_only_the_namespace(faulty_run):
    folder, _ = faulty_run
    cell = "array-api:faulty_xp/cpu/flip/random/float32"
    script = opconform(folder, "repro", "results.jsonl", cell).stdout
    assert "import faulty_xp" in script and "opconform" not in script
    assert "should be" in python(folder, "-c", script).stderr
    assert python(folder, "-c", script.replace("faulty_xp", "numpy")).stdout == "ok\n"


def test_replay_imports_only_a_module_that_the_command_names(faulty_run):
    folder, _ = faulty_run
    unnamed = opconform(folder, "replay", "results.jsonl")
    assert unnamed.returncode == 2 and "--backend array-api:faulty_xp" in unnamed.stderr
    replay = "replay", "results.jsonl", "--backend"
    assert opconform(folder, *replay, "array-api:faulty_xp").returncode == 1
    assert opconform(folder, *replay, "array-api:numpy").returncode == 0


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("no_such_library", "No module named 'no_such_library'"),
        ("json", "it has no __array_namespace_info__"),
        ("folder/file.py", "takes a module's name"),
        ("", "takes a module's name"),
    ],
)
def test_what_is_no_namespace_is_refused(module, words):
    with pytest.raises(UsageError, match=words):
        load(Target(f"array-api:{module}"))


@pytest.mark.parametrize(
    ("printed", "name"),
    [
        ("TFRT_CPU_0", "cpu"),
        ("<CUDA Device 1>", "cuda:1"),
        ("/job:a/device:GPU:0", "cuda:0"),
        ("library.Device('no_x64')", "no_x64"),
        ("tpu/0", "tpu_0"),
    ],
)
def test_a_device_has_a_name_without_slashes(printed, name):
    assert device_name(printed) == name


def test_native_kernels_are_told_from_composed_ones():
    backend = load(Target("array-api:numpy"))
    assert len(backend.native) >= 40
    assert {"softmax", "rsqrt", "topk", "pad"} <= backend.kernels.keys() - backend.native


def test_every_kernel_stands_alone():
    backend = load(Target("array-api:numpy"))
    for kernel in backend.kernels:
        source, script = conversions_and_implementation(backend, kernel), {}
        assert "opconform" not in source
        exec(source, script)
        assert script["to_numpy"](script["from_numpy"](np.ones(1), "cpu")) == [1]


@pytest.mark.array_api
def test_each_device_has_its_own_dtypes():
    backend = load(Target("array-api:array_api_strict"))
    assert backend.unsupported("add", "float16") and not backend.unsupported("add", "float64")
    point_at(backend, "no_x64")
    assert backend.unsupported("add", "float64") and not backend.unsupported("add", "float32")
    assert backend.unsupported("argmax", "float32")
    assert backend.device_of(backend.from_numpy(np.ones(1, "float32"), "no_x64")) == "no_x64"


@pytest.mark.array_api
def test_results_stay_on_the_device_of_their_inputs(tmp_path):
    selection = "--device", "device1", "--scenario", "random", "--dtype", "float32"
    ran = opconform(tmp_path, "run", "--backend", "array-api:array_api_strict", *selection)
    assert ran.returncode == 0, ran.stdout


@pytest.mark.array_api
def test_dask_goes_through_its_wrapper():
    backend = load(Target("array-api:dask.array"))
    assert {"dask", "array_api_compat"} <= backend.versions().keys()
    assert "take_along_axis" not in backend.kernels and len(backend.native) >= 40
