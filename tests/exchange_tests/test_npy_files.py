import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.lib import format as npy_format

from opconform.backends.host import ADDED
from opconform.conformance.cases.packed import pack, unpack
from opconform.conformance.exchange.npy import read_output, write_tensor
from opconform.conformance.worker.messages import Symptom
from opconform.spec.dtypes import DTYPES
from opconform.spec.formulas.formula import Formula
from opconform.spec.tensor import Tensor, tensor

VALUES = [[1, 2, 3], [4, 5, 0]]
ARRAY = np.array(VALUES, np.float32)


@pytest.fixture
def path(tmp_path: Path) -> Path:
    return tmp_path / "out.npy"


def read(path: Path, like: Tensor | None = None):
    like = like or tensor(VALUES)
    return read_output(path, Formula(like.shape, like.__getitem__, dtype=like.dtype))


def assert_symptom(path: Path, kind: str, words: str) -> None:
    symptom = read(path)
    assert isinstance(symptom, Symptom)
    assert symptom.kind == kind
    assert str(path) in symptom.message
    assert words in symptom.message


@pytest.mark.parametrize("values", [VALUES, 7, [[], []]], ids=["matrix", "rank_zero", "empty"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_round_trip(dtype: str, values: object, path: Path) -> None:
    written = tensor(values, dtype)
    write_tensor(path, written)
    loaded = np.load(path)
    assert loaded.dtype.name == (f"uint{8 * loaded.itemsize}" if dtype in ADDED else dtype)
    assert (loaded.shape, loaded.tobytes()) == (written.shape, pack(written).content)
    assert unpack(read(path, written)) == written


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("descr", ["<f4", ">f4", ">c8"])
def test_what_real_writers_produce(version, order, descr: str, path: Path) -> None:
    array = np.array(VALUES, descr, order=order)
    with path.open("wb") as file:
        npy_format.write_array(file, array, version)
    expected = tensor(VALUES, array.dtype.name)
    assert unpack(read(path, expected)) == expected


def test_bfloat16(path: Path) -> None:
    expected, array = tensor(VALUES, "bfloat16"), ARRAY.astype(ml_dtypes.bfloat16)
    for stored in (array, array.view(np.uint16).astype(">u2")):
        np.save(path, stored)
        assert unpack(read(path, expected)) == expected
    np.save(path, array.view(np.float16))
    assert read(path, expected).message.endswith("expected bfloat16, stored as uint16")


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_float8_as_numpy_saves_it(path: Path, dtype: str) -> None:
    np.save(path, np.array([1, -2], getattr(ml_dtypes, dtype)))
    assert unpack(read(path, tensor([1, -2], dtype))) == tensor([1, -2], dtype)


def test_every_truncation(path: Path) -> None:
    np.save(path, ARRAY)
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        assert_symptom(path, "missing_output", "truncated")


def test_wrong_forms(path: Path) -> None:
    assert_symptom(path, "missing_output", "is missing")
    np.save(path, ARRAY.astype(np.float64))
    assert_symptom(path, "dtype", "has dtype float64; expected float32")
    np.save(path, ARRAY.T)
    assert_symptom(path, "shape", "has shape [3, 2]; expected [2, 3]")
    np.save(path, ARRAY)
    path.write_bytes(path.read_bytes() * 2)
    assert_symptom(path, "shape", "more than the 24 bytes")
    ARRAY.tofile(path)
    assert_symptom(path, "missing_output", "is not a .npy file")
    path.unlink()
    path.mkdir()
    assert_symptom(path, "missing_output", "is not a file")


def test_pickles_are_not_loaded(path: Path) -> None:
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(path.with_name("loaded")),)

    np.save(path, np.full((2, 3), Marker()))
    assert_symptom(path, "dtype", "never loaded")
    assert not path.with_name("loaded").exists()


def test_vast_claims_are_refused(path: Path) -> None:
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**40, 2**20)}
        npy_format.write_array_header_1_0(file, header)
    assert_symptom(path, "shape", f"has shape [{2**40}, ")
    path.write_bytes(npy_format.magic(2, 0) + b"\xff\xff\xff\xff{")
    assert_symptom(path, "missing_output", "header")
