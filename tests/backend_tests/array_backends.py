"""Loading the array-library backends, and calling them on the spec's tensors."""

import importlib
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from opconform.backends.host import NUMPY_DTYPES
from opconform.spec.members import flattened

CLASSES = {
    "numpy": ("numpy", "NumpyBackend"),
    "torch": ("torch", "TorchBackend"),
    "cupy": ("cupy", "CupyBackend"),
    "jax": ("jax", "JaxBackend"),
    "jax-jit": ("jax", "JaxJitBackend"),
}


def needing(*names):
    """Backends as parameters, each with the mark of its library."""
    marks = {name: getattr(pytest.mark, CLASSES[name][0]) for name in names if name != "numpy"}
    return [pytest.param(name, marks=marks.get(name, ())) for name in names]


BACKENDS = needing(*CLASSES)
VECTORS = [
    json.loads(line)
    for path in sorted((Path(__file__).parents[1] / "vectors").glob("*.jsonl"))
    for line in path.read_text().splitlines()
]


def backend_named(name):
    library, attribute = CLASSES[name]
    return getattr(importlib.import_module(f"opconform.backends.{library}_backend"), attribute)()


@cache
def activated(name):
    """A backend and its first device, ready to run."""
    backend = backend_named(name)
    device = backend.devices[0]
    if reason := backend.absent(device):
        pytest.skip(f"no GPU: {reason}")
    backend.activate(device)
    return backend, device


def host_array(tensor):
    return np.array(tensor.data, NUMPY_DTYPES[tensor.dtype.name]).reshape(tensor.shape)


def host_arguments(case):
    return [
        list(map(host_array, value)) if isinstance(value, list) else host_array(value)
        for value in case.inputs.values()
    ]


def call(name, kernel, *arrays, **attrs):
    """A kernel's results for NumPy arrays, as a flat list of NumPy arrays."""
    backend, device = activated(name)

    def sent(value):
        if isinstance(value, list):
            return list(map(sent, value))
        return backend.from_numpy(value, device)

    with np.errstate(all="ignore"):
        result = backend.kernels[kernel](*map(sent, arrays), **attrs)
    return list(map(backend.to_numpy, result if isinstance(result, list | tuple) else [result]))


def expected_arrays(case):
    outputs = case.kernel.evaluate(case.inputs, case.attrs)
    return [host_array(tensor) for tensor in flattened(outputs)]


def same_values(actual, expected):
    """Equal dtypes, shapes and values. Complex values that are not finite are all alike."""

    def described(array):
        values = array.astype("float32") if array.dtype.name == "bfloat16" else array
        finite = np.isfinite(values) if array.dtype.kind == "c" else values == values
        return array.dtype, array.shape, np.where(finite, values, None).tolist()

    return list(map(described, actual)) == list(map(described, expected))
