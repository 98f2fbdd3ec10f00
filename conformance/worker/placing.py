"""Inputs on the device, and whether a call has left them as they were."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opconform.backends.host import NUMPY_DTYPES, HostArray
from opconform.backends.protocol import Array, Backend
from opconform.conformance.cases.layouts import in_pieces, lay_out_shared
from opconform.conformance.cases.packed import Packed, pack_array

LARGE_BYTES = 2**25  # from which a tensor is copied as seldom as possible
_WORTH_A_VIEW, _AT_A_TIME = 2**16, 2**24  # bytes


class Placed(NamedTuple):
    """An input on the device."""

    array: Array
    storage: Array  # that the array views
    content: Sequence[bytes]  # that the storage must keep, in pieces


def moved(backend: Backend, device: str, dtype: str, pieces: Sequence[bytes]) -> Array:
    """Flat storage on the device."""
    return backend.from_numpy(np.frombuffer(bytearray().join(pieces), NUMPY_DTYPES[dtype]), device)


def place(backend: Backend, device: str, packed: Packed) -> Placed:
    """Flat storage is moved, and the view is built on the device."""
    name, shape, lod = packed.dtype, packed.shape, packed.lod
    if backend.view is None:
        pieces: Sequence[bytes] = [packed.content]
        host = np.frombuffer(bytearray(packed.content), NUMPY_DTYPES[name]).reshape(shape)
        array = storage = backend.from_numpy(host, device)
    else:
        pieces, (strides, offset, _) = in_pieces(packed)
        storage = moved(backend, device, name, pieces)
        array = backend.view(storage, shape, strides, offset)
    return Placed(backend.with_lod(array, lod) if lod else array, storage, pieces)


def place_all(backend: Backend, device: str, inputs: Sequence[Packed]) -> list[Placed]:
    content, views = lay_out_shared(inputs)
    if not views:
        return [place(backend, device, packed) for packed in inputs]
    assert backend.view
    storage = moved(backend, device, inputs[min(views)].dtype, [content])
    # Equal views are one object, as when a caller passes the same tensor twice.
    places = {n: (inputs[n].shape, *geometry[:2]) for n, geometry in views.items()}
    arrays = {where: backend.view(storage, *where) for where in places.values()}
    return [
        Placed(arrays[places[n]], storage, [content]) if n in places else place(backend, device, p)
        for n, p in enumerate(inputs)
    ]


def form_of(array: Array) -> object:
    """How an array reads its storage, as far as its library tells without a transfer."""
    steps = getattr(array, "strides", None) or getattr(array, "stride", None)
    shape, dtype = tuple(getattr(array, "shape", ())), getattr(array, "dtype", None)
    return shape, dtype, steps() if callable(steps) else steps


def mutation(
    backend: Backend, device: str, sent: Packed, placed: Placed, form: object
) -> str | None:
    """What became of an input that had some form, with {} for its name."""
    array, storage, content = placed
    stored = backend.to_numpy(storage)
    is_kept = _holds(stored, content)
    # A view can be reshaped or transposed in place with no write to its storage.
    if is_kept and array is not storage and form_of(array) == form:
        return None
    now = stored if array is storage else backend.to_numpy(array)
    if now.shape != sent.shape:
        shapes = f"from {list(sent.shape)} to {list(now.shape)}"
        return f"the call changed its input {{}}: its shape went {shapes}"
    if now.dtype != NUMPY_DTYPES[sent.dtype] or not _holds(now, [sent.content]):
        if array is storage:
            again = backend.to_numpy(place(backend, device, sent).array)
            if pack_array(again) == pack_array(now):
                return None  # a conversion quieted a signalling NaN, which any may do
        return "the call changed its input {}"
    return None if is_kept else "the call wrote to the memory around {}"


def _holds(array: HostArray, pieces: Sequence[bytes]) -> bool:
    if array.nbytes < _WORTH_A_VIEW:
        return array.tobytes() == b"".join(pieces)
    if array.nbytes != sum(map(len, pieces)):
        return False
    rest = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    for piece in pieces:
        for start in range(0, len(piece), _AT_A_TIME):
            part = bytes(piece[start : start + _AT_A_TIME])
            if not part.startswith(rest[: len(part)]):  # unlike ==, it is quick on a view
                return False
            rest = rest[len(part) :]
    return True
