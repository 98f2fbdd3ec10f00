"""Arrays that a function is given to write its result to, and the guards around them."""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np
from msgspec.structs import replace

from opconform.backends.host import DIRT, NUMPY_DTYPES, HostArray
from opconform.backends.protocol import Array, Backend
from opconform.conformance.cases.layouts import PADDING, POISON, Geometry, lay_out
from opconform.conformance.cases.packed import Packed
from opconform.conformance.worker.messages import Returned
from opconform.conformance.worker.placing import LARGE_BYTES, moved, place
from opconform.reports.text import counted
from opconform.spec.dtypes import DTYPES

# Unlike the padding of the inputs, since a copy that runs over reads that and writes it here.
GUARD = {name: bytes([poison[0] ^ 6]) + poison[1:] for name, poison in POISON.items()}
DIRTY = {name: bytes([DIRT]) * dtype.size for name, dtype in DTYPES.items()}
# NaN also spoils the result of a function that reads its output first, if only to multiply by 0.
UNWRITTEN = {name: (POISON if one.is_inexact else DIRTY)[name] for name, one in DTYPES.items()}

_LEAST_GUARD, _MOST_GUARD = 2**16, 2**24  # bytes
_PATTERN, _SEARCHED = 2**12, 2**18  # elements


def guarded(packed: Packed) -> tuple[bytes, Geometry, int]:
    """What lies between the guards, the view of the whole storage, and a guard's elements.

    A guard is as long as the array, within limits, so that a whole stray tile lands in it.
    """
    size = DTYPES[packed.dtype].size
    content, (strides, offset, length) = lay_out(packed)
    wanted = 1 << (math.prod(packed.shape) * size).bit_length()
    guard = min(max(wanted, _LEAST_GUARD), _MOST_GUARD) // size
    more = guard - PADDING // size
    inner = cast(bytes, memoryview(content)[PADDING:-PADDING])
    return inner, Geometry(strides, offset + more, length + 2 * more), guard


class Destination:
    """One array. It has guards only in a library whose backend has a `view`."""

    def __init__(self, backend: Backend, device: str, packed: Packed, fill: bytes = b"") -> None:
        """It holds the values of an input, or else `fill` in every element."""
        self._backend = backend
        name, shape, count = packed.dtype, packed.shape, math.prod(packed.shape)
        if backend.view is None:
            whole = replace(packed, content=fill * count) if fill else packed
            self.array: Array = place(backend, device, whole).array
            return
        inner, self._geometry, self._length = guarded(packed)
        strides, offset, size = self._geometry
        self._shape, self._item = shape, DTYPES[name].size
        self._gapped = inner if len(inner) > count * self._item else None
        guard = GUARD[name] * self._length
        if backend.cycled and len(fill) * count >= LARGE_BYTES:
            self._storage = backend.cycled(moved(backend, device, name, [fill * _PATTERN]), size)
            self._storage[: self._length] = on_device = moved(backend, device, name, [guard])
            self._storage[-self._length :] = on_device
        else:
            self._storage = moved(backend, device, name, [guard, inner, fill * count, guard])
        self._as_placed = self._guards()
        array = backend.view(self._storage, shape, strides, offset)
        self.array = backend.with_lod(array, packed.lod) if packed.lod else array

    def overruns(self, name: str) -> Iterator[str]:
        """Where the call wrote outside the array."""
        if self._backend.view is None:
            return
        for side, (then, now) in enumerate(zip(self._as_placed, self._guards(), strict=True)):
            if then != now:
                outward = self._changed(then, now)[:: 1 if side else -1]
                yield _described(
                    outward, "past the end of" if side else "before the start of", name
                )
        if self._gapped is not None and (count := self._written_gaps(self._gapped)):
            yield f"{counted(count, 'element')} in the gaps between those of {name}"

    def _guards(self) -> tuple[bytes, bytes]:
        far = self._geometry.storage_size - self._length
        return self._read(0, self._length), self._read(far, self._length)

    def _read(self, start: int, length: int) -> bytes:
        assert self._backend.view
        part = self._backend.view(self._storage, (length,), (1,), start)
        return self._backend.to_numpy(part).tobytes()

    def _changed(self, then: bytes, now: bytes) -> HostArray:
        differs = np.frombuffer(then, np.uint8) != np.frombuffer(now, np.uint8)
        return np.asarray(differs.reshape(-1, self._item).any(axis=1))

    def _written_gaps(self, then: bytes) -> int:
        changed = self._changed(then, self._read(self._length, len(then) // self._item))
        strides, offset, _ = self._geometry
        np.ndarray(self._shape, bool, changed, offset - self._length, strides)[...] = False
        return int(changed.sum())


def _described(outward: HostArray, where: str, name: str) -> str:
    (places,) = outward.nonzero()
    count, reach = len(places), int(places[-1]) + 1
    text = f"{counted(count, 'element')} {where} {name}"
    if reach == len(outward):
        return f"{text}, as far as its guard reaches"
    return text if reach == count else f"{text}, up to {reach:,} away"


def holds_poison(returned: Returned) -> bool:
    if isinstance(returned, list):
        return any(map(holds_poison, returned))
    is_inexact = returned.dtype in DTYPES and DTYPES[returned.dtype].is_inexact
    if not is_inexact:
        return False
    name = returned.dtype
    parts, poison = _parts(returned.content, name), _parts(POISON[name], name)[0]
    return any((parts[n : n + _SEARCHED] == poison).any() for n in range(0, len(parts), _SEARCHED))


def with_unwritten_dirty(poisoned: Returned, dirtied: Returned) -> Returned:
    """The first of two results, with dirt wherever both hold what they held before the call.

    Poison alone proves nothing: it is a NaN, which may be the right value or a copy of padding.
    """
    if isinstance(poisoned, list) and isinstance(dirtied, list):
        return list(map(with_unwritten_dirty, poisoned, dirtied))
    assert isinstance(poisoned, Packed) and isinstance(dirtied, Packed)
    name = poisoned.dtype
    if not holds_poison(poisoned) or (name, poisoned.shape) != (dirtied.dtype, dirtied.shape):
        return poisoned
    unwritten = _equal(poisoned, POISON[name]) & _equal(dirtied, DIRTY[name])
    marked = np.where(unwritten, _parts(dirtied.content, name), _parts(poisoned.content, name))
    return replace(poisoned, content=marked.tobytes())


def _equal(packed: Packed, element: bytes) -> HostArray:
    return np.asarray(_parts(packed.content, packed.dtype) == _parts(element, packed.dtype)[0])


def _parts(content: bytes, dtype: str) -> HostArray:
    """The bits of each real number."""
    size = NUMPY_DTYPES[dtype].itemsize // (2 if DTYPES[dtype].kind == "complex" else 1)
    return np.frombuffer(content, f"u{size}")
