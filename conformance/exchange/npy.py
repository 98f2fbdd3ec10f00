"""Tensors as .npy files. What another program wrote is checked before its data is read."""

import io
import math
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from opconform.backends.host import ADDED, NUMPY_DTYPES
from opconform.conformance.cases.packed import Packed, pack
from opconform.conformance.judge.form import form_symptom
from opconform.conformance.worker.messages import Symptom
from opconform.spec.dtypes import DTYPES
from opconform.spec.formulas.formula import Output
from opconform.spec.indexing import Shape
from opconform.spec.tensor import Tensor

_MAX_HEADER_BYTES = 2**16


def write_tensor(path: Path, tensor: Tensor) -> None:
    packed = pack(tensor)
    name, shape, content = packed.dtype, packed.shape, packed.content
    dtype = _stored_dtype(name)
    array = np.frombuffer(content, dtype).astype(dtype.newbyteorder("<"))
    stored = io.BytesIO()  # on a real file, NumPy does not say why a write failed
    np.save(stored, array.reshape(shape), allow_pickle=False)
    path.write_bytes(stored.getbuffer())


def read_output(path: Path, formula: Output) -> Packed | Symptom:
    """The array in a file, if it has the formula's shape and dtype."""
    try:
        if not path.is_file():
            what = "is not a file" if path.exists() else "is missing"
            return Symptom("missing_output", f"{path} {what}")
        with path.open("rb") as file:
            return _read(path, file, formula)
    except OSError as error:
        return Symptom("missing_output", f"{path} cannot be read: {error.strerror}")


def _read(path: Path, file: BinaryIO, formula: Output) -> Packed | Symptom:
    # np.save gives float8_e5m2 a type that NumPy cannot read back.
    start = io.BytesIO(file.read(_MAX_HEADER_BYTES).replace(b"'<f1'", b"'|V1'", 1))
    try:
        shape, is_fortran, dtype = _header(start)
    except Exception:  # NumPy's parser raises errors of many types
        is_npy = npy_format.MAGIC_PREFIX.startswith(start.getvalue()[:6])
        what = "is truncated or damaged in its header" if is_npy else "is not a .npy file"
        return Symptom("missing_output", f"{path} {what}")

    name, stored = formula.dtype.name, _stored_dtype(formula.dtype.name)
    if name in ADDED and dtype == np.dtype(f"V{stored.itemsize}"):  # as np.save writes these
        dtype = stored.newbyteorder("<")
    if dtype.hasobject:
        return Symptom("dtype", f"{path} holds pickled objects, which are never loaded")
    found = name if dtype.newbyteorder("=") == stored else dtype.name
    if symptom := form_symptom(str(path), formula, Packed(found, shape, b"")):
        hint = f", stored as {stored}" if symptom.kind == "dtype" and name in ADDED else ""
        return Symptom(symptom.kind, symptom.message + hint)

    size = math.prod(formula.shape) * stored.itemsize
    file.seek(start.tell())
    content = file.read(size)
    if len(content) < size:
        message = f"{path} is truncated: it has {len(content):,} of {size:,} bytes of data"
        return Symptom("missing_output", message)
    if file.read(1):
        return Symptom("shape", f"{path} has more than the {size:,} bytes of data that it declares")
    array = np.frombuffer(content, dtype).reshape(formula.shape, order="F" if is_fortran else "C")
    return Packed(name, formula.shape, array.astype(stored).tobytes())


def _header(start: BinaryIO) -> tuple[Shape, bool, np.dtype[Any]]:
    # Version 3 differs from 2 only in how the names of fields are encoded.
    readers = {
        (1, 0): npy_format.read_array_header_1_0,
        (2, 0): npy_format.read_array_header_2_0,
        (3, 0): npy_format.read_array_header_2_0,
    }
    with warnings.catch_warnings(action="ignore"):
        return readers[npy_format.read_magic(start)](start)


def _stored_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(f"u{DTYPES[name].size}") if name in ADDED else NUMPY_DTYPES[name]
