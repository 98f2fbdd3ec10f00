"""The source for reproducers runs in a fresh interpreter that cannot import opconform."""

import importlib
import pickle
import subprocess
import sys
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from array_backends import (
    BACKENDS,
    VECTORS,
    activated,
    backend_named,
    expected_arrays,
    host_arguments,
    same_values,
)

from opconform.backends.numpy_backend import NumpyArrays
from opconform.backends.standalone import (
    conversions_and_implementation,
)
from opconform.backends.validators import behind_validator
from opconform.conformance.cases.from_json import case_from_json
from opconform.spec.errors import UsageError
from opconform.spec.rules import InvalidInput

RUNNER = """
import pickle, sys
sys.modules["opconform"] = None
results = []
for source, device, arrays, attrs in pickle.load(sys.stdin.buffer):
    script = {}
    exec(source, script)
    script["activate"](device)
    send = lambda a: list(map(send, a)) if type(a) is list else script["from_numpy"](a, device)
    out = script["kernel"](*send(arrays), **attrs)
    results.append([script["to_numpy"](a) for a in (out if type(out) in (list, tuple) else [out])])
pickle.dump(results, sys.stdout.buffer)
"""


def plain_case(backend, kernel):
    """A small valid case of a kernel, taken from the vectors of its family."""
    for vector in VECTORS:
        if vector["kernel"] in (kernel, kernel.removesuffix(".python")) and "outputs" in vector:
            case = case_from_json(vector | {"kernel": kernel})
            if case.size > 1 and not backend.unsupported(kernel, case.dtype.name):
                with suppress(InvalidInput):  # It may be valid only in the other dialect.
                    case.formulas()
                    return case
    return None


@pytest.mark.parametrize("name", BACKENDS)
def test_every_kernel_runs_standalone(name):
    backend, device = activated(name)
    cases = [case for kernel in backend.kernels if (case := plain_case(backend, kernel))]
    assert len(cases) >= (5 if name == "jax-jit" else 18)  # which leaves the gradients to jax
    jobs = [
        (
            conversions_and_implementation(backend, case.kernel.name),
            device,
            host_arguments(case),
            case.attrs,
        )
        for case in cases
    ]
    done = subprocess.run(
        [sys.executable, "-c", RUNNER], input=pickle.dumps(jobs), capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr.decode()
    for case, actual in zip(cases, pickle.loads(done.stdout), strict=True):
        assert same_values(actual, expected_arrays(case)), case


@pytest.mark.parametrize("name", BACKENDS)
def test_source_without_validation_defines_every_name(name):
    backend = backend_named(name)
    for kernel in backend.kernels:
        source = conversions_and_implementation(backend, kernel, validated=False)
        script = {}
        exec(source, script)
        assert {"activate", "from_numpy", "to_numpy", "kernel"} <= script.keys()
        assert ("view" in script) == (backend.view is not None)
        assert "opconform" not in source
        assert "def check_" not in source


def test_validation_is_kept_by_default():
    script = {}
    exec(conversions_and_implementation(backend_named("numpy"), "legacy_expand"), script)
    with pytest.raises(ValueError, match="rank 1"):
        script["kernel"](np.ones(2), expand_times=[1, 1])


def with_kernel(function):
    return type("Mine", (NumpyArrays,), {"name": "mine", "kernels": {"kron": function}})()


def test_a_users_modules_are_copied_and_clashing_names_kept_apart(tmp_path, monkeypatch):
    (tmp_path / "clash_inner.py").write_text(
        "SCALE: int = 2\ndef view(x: 'Missing') -> int:\n    'Doc.'\n    return SCALE * x\n"
    )
    (tmp_path / "clash_outer.py").write_text(
        "import os.path\nfrom clash_inner import view as doubled\nSCALE = 5\n"
        "def kernel(x, *, plus):\n    return doubled(x) * SCALE + plus + len(os.path.sep)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    backend = with_kernel(partial(importlib.import_module("clash_outer").kernel, plus=3))
    source, script = conversions_and_implementation(backend, "kron"), {}
    exec(source, script)
    assert script["kernel"](1) == 14
    assert script["view"](np.arange(3), (1,), (1,), 2) == [2]
    assert "clash" not in source


def test_a_librarys_function_is_imported():
    source = conversions_and_implementation(with_kernel(np.kron), "kron")
    assert "from numpy import kron\n" in source


def test_a_function_without_standalone_source_is_refused():
    with pytest.raises(UsageError, match="module-level"):
        conversions_and_implementation(with_kernel(lambda x, y: x), "kron")


def test_only_the_older_kernels_are_behind_a_validator():
    kernels = backend_named("numpy").kernels
    assert behind_validator(kernels["sum"]) is None
    assert behind_validator(kernels["flip"])(np.arange(2), axis=[0]).tolist() == [1, 0]
