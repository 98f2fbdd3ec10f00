"""Transfers, views, devices and huge-tensor hooks of the array-library backends."""

import tracemalloc

import numpy as np
import pytest
from array_backends import BACKENDS, activated, backend_named, needing

from opconform.backends.cuda import missing_card
from opconform.backends.host import NUMPY_DTYPES
from opconform.spec.dtypes import DTYPES

LIBRARIES = needing("numpy", "torch", "cupy", "jax")
WITH_VIEWS = needing("numpy", "torch", "cupy")


@pytest.mark.parametrize("name", BACKENDS)
def test_every_backend_offers_the_same_kernels(name):
    backend = backend_named(name)
    assert backend.name == name
    assert backend.kernels.keys() == backend_named("numpy").kernels.keys()
    assert set(backend.native) <= backend.kernels.keys()
    assert backend.library in backend.versions()


@pytest.mark.parametrize("name", LIBRARIES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_round_trip_keeps_every_bit(name, dtype):
    backend, device = activated(name)
    if reason := backend.unsupported("strided_slice", dtype):
        pytest.skip(reason)
    patterns = np.random.default_rng(0).integers(2 if dtype == "bool" else 256, size=960)
    values = patterns.astype(np.uint8).view(NUMPY_DTYPES[dtype])
    for array in (values.reshape(3, -1), values[:1].reshape(()), values[:0].reshape(2, 0)):
        sent = backend.from_numpy(array, device)
        backend.synchronize(device)
        back = backend.to_numpy(sent)
        assert (back.dtype, back.shape) == (array.dtype, array.shape)
        assert back.tobytes() == array.tobytes()
        assert not np.shares_memory(back, array)
        assert (backend.device_of(sent) or device).startswith(device)


@pytest.mark.parametrize("name", LIBRARIES)
@pytest.mark.parametrize("value", [None, 1.0, [1.0]])
def test_only_the_librarys_arrays_convert(name, value):
    with pytest.raises(TypeError, match="expected a"):
        backend_named(name).to_numpy(value)


def test_numpy_scalars_convert():
    assert backend_named("numpy").to_numpy(np.float16(2)).shape == ()


@pytest.mark.torch
def test_torch_resolves_lazy_conjugation_and_negation():
    backend, device = activated("torch")
    conjugated = backend.from_numpy(np.array([1 + 2j]), device).conj()
    assert backend.to_numpy(conjugated) == [1 - 2j]
    assert backend.to_numpy(conjugated.imag) == [-2]


@pytest.mark.parametrize("name", WITH_VIEWS)
@pytest.mark.parametrize(
    ("shape", "strides", "offset", "expected"),
    [
        ((2, 2), (1, 3), 1, [[1, 4], [2, 5]]),
        ((2, 2), (0, 1), 4, [[4, 5], [4, 5]]),
        ((3,), (-2,), 5, [5, 3, 1]),
        ((), (), 2, 2),
        ((2, 0), (9, 1), 7, [[], []]),
    ],
)
def test_view_counts_in_elements(name, shape, strides, offset, expected):
    backend, device = activated(name)
    storage = backend.from_numpy(np.arange(6, dtype="int16"), device)
    if min(strides, default=0) < 0 and "reversed" not in backend.layouts:
        with pytest.raises(RuntimeError, match="Negative strides"):
            backend.view(storage, shape, strides, offset)
    else:
        assert backend.to_numpy(backend.view(storage, shape, strides, offset)).tolist() == expected


def test_numpy_views_are_writable_unless_they_overlap():
    view, storage = backend_named("numpy").view, np.zeros(4, NUMPY_DTYPES["bfloat16"])
    assert view(storage, (1, 2), (0, 1), 0).flags.writeable
    assert not view(storage, (2, 2), (0, 1), 0).flags.writeable


@pytest.mark.parametrize("name", WITH_VIEWS)
@pytest.mark.parametrize("size", [2, 9, 11])
def test_cycled_arrays_can_be_sampled(name, size):
    backend, device = activated(name)
    backend.dirty_memory([0, size, size], device)
    array = backend.cycled(backend.from_numpy(np.arange(3, dtype="uint8"), device), size)
    assert backend.pick(array, [np.arange(size)]).tolist() == [index % 3 for index in range(size)]
    assert backend.free_memory(device) > 0


SLICE = {"axes": [1], "starts": [-1], "ends": [-1], "strides": [-1], "infer_flags": [1]}


@pytest.mark.parametrize(
    ("kernel", "shapes", "attrs"),
    [
        ("kron", [(40, 50), (30, 20)], {}),
        ("legacy_expand", [(40, 50)], {"expand_times": [30, 20]}),
        ("strided_slice", [(1000, 1000)], SLICE | {"decrease_axis": []}),
        ("strided_slice_grad", [(1000, 1000)] * 2, SLICE | {"decrease_axis": []}),
    ],
)
def test_numpy_needs_no_large_temporary(kernel, shapes, attrs):
    function = backend_named("numpy").kernels[kernel]
    inputs = [np.ones(shape, "uint8") for shape in shapes]
    tracemalloc.start()
    try:
        out = function(*inputs, **attrs)
        assert tracemalloc.get_traced_memory()[1] < 1.3 * out.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", needing("torch", "cupy", "jax"))
def test_a_card_that_is_not_there_is_absent(name):
    assert "cuda" in backend_named(name).absent("cuda:99").lower()


def test_cards_count_from_zero():
    assert missing_card("cuda", 1) is None
    assert missing_card("cuda:1", 2) is None
    assert missing_card("cuda:2", 2) == "there is no cuda:2: the last card is cuda:1"
