"""Where each element of an input lies in its storage, and the poison around it."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from opconform.backends.host import DIRT, HostArray
from opconform.conformance.cases.packed import Packed
from opconform.spec.dtypes import DTYPES
from opconform.spec.errors import UsageError, unknown
from opconform.spec.indexing import Shape
from opconform.spec.tensor import CONTIGUOUS, LAYOUTS

PADDING = 64  # bytes on each side, which keeps the first element aligned
VARIANTS = 120  # of one layout, which are enough for each order of five axes
OWN_STORAGE = tuple(layout for layout in LAYOUTS if layout != "shared")
_UNIT_STRIDES = (0, 1, 7, 2**16 + 1, 2)
_MAX_NUMBER = 2**20

# Signalling NaNs: a stray read spoils the result, and even adding zero in place changes the bits.
_NAN32, _NAN64 = b"\x5b\x5b\x9b\x7f", b"\x5b\x5b\x5b\x5b\x5b\x5b\xf3\x7f"
POISON = {name: bytes([DIRT]) * dtype.size for name, dtype in DTYPES.items()} | {
    "bool": b"\x01",
    "float16": b"\x5b\x7d",
    "bfloat16": b"\x9b\x7f",
    "float8_e4m3fn": b"\x7f",
    "float8_e5m2": b"\x7d",
    "float32": _NAN32,
    "float64": _NAN64,
    "complex64": _NAN32 * 2,
    "complex128": _NAN64 * 2,
}
_PADS = {name: poison * (PADDING // len(poison)) for name, poison in POISON.items()}


class Geometry(NamedTuple):
    """A view of flat storage, counted in elements."""

    strides: tuple[int, ...]
    offset: int
    storage_size: int


@lru_cache(maxsize=1024)
def parts_of(layout: str) -> tuple[str, tuple[int, ...]]:
    """The name and the numbers of a layout such as "axis_order:0,2,3,1"."""
    name, _, numbers = layout.partition(":")
    return name, tuple(int(number) for number in numbers.split(",") if numbers)


def variant_of(name: str, variant: int, rank: int) -> str:
    """A layout with its numbers, for a name that takes some."""
    if name == "axis_order" and rank:
        order = next(islice(permutations(range(rank)), variant % math.factorial(rank), None))
        return f"{name}:{','.join(map(str, order))}"
    if name == "unit_strides":
        return f"{name}:{_UNIT_STRIDES[variant % len(_UNIT_STRIDES)]}"
    return f"{name}:{1 + variant % 3}" if name == "offset" and variant % 3 else name


def layout_from_text(text: str, rank: int) -> str:
    written, _, numbers = text.lower().partition(":")
    name = written.strip().replace("-", "_").replace(" ", "_")
    if name not in LAYOUTS:
        raise unknown("layout", name, LAYOUTS)
    words = numbers.replace(",", " ").split()
    if not words:
        return name
    if name == "shared" and words[1:] and words[0].isdecimal():
        start = layout_from_text(f"{name}:{words[0]}", rank)
        order = layout_from_text(f"axis_order:{' '.join(words[1:])}", rank)
        return f"{start},{order.partition(':')[2]}"
    if name == "axis_order":
        if sorted(words) != sorted(map(str, range(rank))):
            raise UsageError(f"axis_order names each of the {rank} axes once, unlike {text!r}")
    elif name not in ("offset", "unit_strides", "shared"):
        raise UsageError(f"the layout {name} takes no number")
    elif len(words) > 1 or not words[0].isdecimal() or float(words[0]) > _MAX_NUMBER:
        raise UsageError(f"the layout {name} takes one number up to {_MAX_NUMBER:,}, not {text!r}")
    return f"{name}:{','.join(words)}"


def lay_out(packed: Packed) -> tuple[bytes, Geometry]:
    """The storage that holds a tensor in its layout, with poison everywhere else."""
    pieces, geometry = in_pieces(packed)
    return b"".join(pieces), geometry


def in_pieces(packed: Packed) -> tuple[Sequence[bytes], Geometry]:
    """The same storage, with no copy of a tensor that lies in it whole."""
    name, shape, content, layout = packed.dtype, packed.shape, packed.content, packed.layout
    size = len(POISON[name])
    if layout == CONTIGUOUS or not content:
        return (_PADS[name], content, _PADS[name]), _geometry(CONTIGUOUS, shape, size, ())
    items = np.frombuffer(content, f"V{size}" if size > 8 else f"u{size}").reshape(shape)
    if layout == "windows" and not _has_windows(items):
        layout = CONTIGUOUS
    constant = tuple(
        axis
        for axis in range(len(shape))
        if layout == "broadcast" and (items == items.take([0], axis)).all()
    )
    geometry = _geometry(layout, shape, size, constant)
    storage = bytearray(POISON[name]) * geometry.storage_size
    byte_strides = [stride * size for stride in geometry.strides]
    np.ndarray(shape, items.dtype, storage, geometry.offset * size, byte_strides)[...] = items
    return [bytes(storage)], geometry


def lay_out_shared(inputs: Sequence[Packed]) -> tuple[bytes, dict[int, Geometry]]:
    """The one storage of the inputs that have the layout `shared`, and their views by number.

    There are none unless their dtypes agree, and their values wherever they overlap.
    """
    sharing = {
        number: packed
        for number, packed in enumerate(inputs)
        if packed.layout.startswith("shared") and packed.content
    }
    if len(sharing) < 2 or len(names := {packed.dtype for packed in sharing.values()}) > 1:
        return b"", {}
    size = len(poison := POISON[name := names.pop()])
    views, pieces = {}, []
    for number, packed in sharing.items():
        shape, content, layout = packed.shape, packed.content, packed.layout
        start, *order = parts_of(layout)[1] or (0,)
        strides, offset, _ = _geometry(layout, shape, size, ())
        views[number] = Geometry(strides, offset + start, 0)
        items = np.frombuffer(content, f"V{size}").reshape(shape)
        stored = items.transpose(order).tobytes() if order else content
        pieces.append((slice(start * size, start * size + len(content)), stored))
    storage = bytearray(poison) * (max(span.stop for span, _ in pieces) // size)
    for span, stored in pieces:
        storage[span] = stored
    if any(storage[span] != stored for span, stored in pieces):
        return b"", {}
    padded = _PADS[name] + storage + _PADS[name]
    return padded, {n: view._replace(storage_size=len(padded) // size) for n, view in views.items()}


def _has_windows(items: HostArray) -> bool:
    """Whether each row begins one element after the row before it."""
    return items.ndim > 1 and bool((items[..., 1:, :-1] == items[..., :-1, 1:]).all())


@lru_cache(maxsize=4096)
def _geometry(layout: str, shape: Shape, item_size: int, constant: tuple[int, ...]) -> Geometry:
    name, numbers = parts_of(layout)
    axes = list(range(len(shape)))
    slowest_first = {
        "column_major": axes[::-1],
        "permuted": axes[1:] + axes[:1],
        "channels_last": axes[:1] + axes[2:] + axes[1:2],
        "axis_order": list(numbers) or axes,
        "shared": list(numbers[1:]) or axes,
    }.get(name, axes)
    strides, span = [0] * len(shape), 2 if name == "gapped" else 1
    for axis in reversed(slowest_first):
        if name == "windows" and axis == axes[-2]:
            strides[axis], span = 1, span + shape[axis] - 1
        elif name == "unit_strides" and shape[axis] == 1:
            strides[axis] = sum(numbers)
        elif axis not in constant:
            strides[axis] = span
            span *= max(shape[axis], 1) + (3 if name == "padded_rows" and axis == axes[-1] else 0)

    padding = PADDING // item_size
    shift = (sum(numbers) or 1) if name == "offset" else 0  # off what vector loads want
    offset = padding + shift
    if 0 in shape:
        return Geometry(tuple(strides), offset, 2 * padding)
    for axis in {"reversed": axes, "reversed_last": axes[-1:]}.get(name, []):
        offset += strides[axis] * (shape[axis] - 1)
        strides[axis] *= -1
    return Geometry(tuple(strides), offset, span + shift + 2 * padding)
