"""Both float8 dtypes against ml_dtypes and torch, on every value and between each two."""

import ml_dtypes
import numpy as np
import pytest

from opconform import kernel_named
from opconform.conformance.cases.arrays import every_value, rounded_to
from opconform.conformance.cases.packed import Packed, pack, unpack
from opconform.spec.dtypes import ALL, FLOAT8, FLOAT32, FLOAT64, FLOATS, INTEGERS
from opconform.spec.rules import Unspecified
from opconform.spec.tensor import Tensor, tensor

pytestmark = pytest.mark.parametrize("dtype", FLOAT8, ids=str)
CODES = np.arange(256, dtype=np.uint8)


class MlDtypes:
    @staticmethod
    def decoded(codes, dtype):
        return codes.view(getattr(ml_dtypes, dtype.name)).astype(np.float32)

    @staticmethod
    def encoded(values, dtype):
        return np.array(values, np.float32).astype(getattr(ml_dtypes, dtype.name)).view(np.uint8)


class Torch:
    @staticmethod
    def decoded(codes, dtype):
        import torch

        return torch.tensor(codes).view(getattr(torch, dtype.name)).float().numpy()

    @staticmethod
    def encoded(values, dtype):
        import torch

        values = torch.tensor(np.array(values, np.float32))
        return values.to(getattr(torch, dtype.name)).view(torch.uint8).numpy()


@pytest.fixture(params=[MlDtypes, pytest.param(Torch, marks=pytest.mark.torch)])
def library(request):
    return request.param


def texts(values):
    """In which NaN equals NaN, and the sign of zero counts."""
    return list(map(repr, np.asarray(values).tolist()))


def astype(x, dtype):
    out = kernel_named("astype")(x, dtype=dtype.name)
    assert (out.dtype, out.shape) == (dtype, x.shape)
    return out.data


def steps(dtype):
    """The finite values from 0 upward, and the midpoint after each but the last."""
    values = MlDtypes.decoded(CODES[:128], dtype)
    values = values[np.isfinite(values)]
    return values, (values[:-1] + values[1:]) / 2


def probes(dtype):
    values, midpoints = steps(dtype)
    beside = [np.nextafter(midpoints, np.float32(end)) for end in (0, np.inf)]
    sizes = np.concatenate([values, midpoints, *beside, np.float32([1e-30, np.nan])])
    return np.concatenate([sizes, -sizes])


def test_every_code_has_the_value_of_the_library(library, dtype):
    wanted = texts(library.decoded(CODES, dtype))
    assert texts(every_value(dtype)) == wanted
    assert texts(unpack(Packed(dtype.name, (256,), CODES.tobytes())).data) == wanted


def test_pack_gives_every_value_its_code(library, dtype):
    values = library.decoded(CODES, dtype)
    codes = np.frombuffer(pack(Tensor(dtype, (256,), values.tolist())).content, np.uint8)
    assert texts(library.decoded(codes, dtype)) == texts(values)
    assert (codes >> 7).tolist() == (CODES >> 7).tolist()  # even a NaN keeps its sign


def test_rounded_to_rounds_as_the_library_does(library, dtype):
    wanted = library.decoded(library.encoded(probes(dtype), dtype), dtype)
    assert texts(rounded_to(dtype, probes(dtype))) == texts(wanted)


def test_rounded_to_saturates(dtype):
    largest = float(ml_dtypes.finfo(getattr(ml_dtypes, dtype.name)).max)
    top = np.inf if np.isinf(MlDtypes.decoded(CODES, dtype)).any() else largest
    values = rounded_to(dtype, np.array([1.2 * largest, -1e300, np.inf, -np.inf]))
    assert values.tolist() == [largest, -largest, top, -top]


def test_float64_is_rounded_once(dtype):
    """By way of float32, as the libraries may go, each of these would be a tie."""
    values, midpoints = steps(dtype)
    for end, wanted in [(0, values[:-1]), (np.inf, values[1:])]:
        x = np.nextafter(midpoints.astype(np.float64), end)
        assert astype(tensor(x.tolist(), FLOAT64), dtype) == wanted.tolist()
        assert rounded_to(dtype, x).tolist() == wanted.tolist()


def test_astype_rounds_as_the_library_does(library, dtype):
    for source in (*ALL, *FLOAT8):
        values = probes(dtype)
        if not source.is_inexact:
            values = values[np.isfinite(values)]
        values = [source.cast(value) for value in values.tolist()]
        values = [value for value in values if not abs(value) > dtype.largest]
        wanted = library.decoded(library.encoded(np.real(values), dtype), dtype)
        assert texts(astype(tensor(values, source), dtype)) == texts(wanted), source


def test_astype_widens_every_value(library, dtype):
    values = library.decoded(CODES, dtype)
    for target in ALL:
        held = values
        if target in INTEGERS:
            held = values[(values >= target.lowest) & (values <= target.largest)]
        wanted = held if target in FLOATS else held.astype(target.name)
        x = Tensor(dtype, held.shape, held.tolist())
        assert texts(astype(x, target)) == texts(wanted), target


def test_astype_leaves_what_lies_past_the_range_unspecified(dtype):
    for value in (1.01 * dtype.largest, -1.01 * dtype.largest, np.inf):
        with pytest.raises(Unspecified):
            astype(tensor([value], FLOAT32), dtype)
