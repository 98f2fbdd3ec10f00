"""Values as the source of a reproducer, which defines `np`, `inf` and `nan`."""

from itertools import groupby

from opconform.backends.host import ADDED
from opconform.conformance.cases.arrays import ArrayData, Deal, Deflated
from opconform.conformance.cases.deflating import deflated
from opconform.conformance.cases.nans import is_unusual_nan
from opconform.spec.dtypes import DType, Scalar
from opconform.spec.tensor import Tensor

UNPACKED = """def unpacked(text, dtype):
    import base64, zlib
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)"""
DEALT = """def dealt(pool, seed, size):
    import hashlib
    return pool[np.frombuffer(hashlib.shake_128(bytes.fromhex(seed)).digest(size), np.uint8)]"""
IN_PLACES = """def in_places(values, seed):
    import hashlib
    codes = np.frombuffer(hashlib.shake_128(bytes.fromhex(seed)).digest(len(values)), np.uint8)
    return values[np.argsort(np.argsort(codes, kind="stable"))]"""
TILED = """def tiled(values, tile, shape):
    return values.reshape(tile)[np.ix_(*(np.arange(n) % t for n, t in zip(shape, tile)))]"""
_MAX_WRITTEN = 64
_LONG_RUN = 8


def literal(value: Scalar) -> str:
    return f"complex({value.real!r}, {value.imag!r})" if isinstance(value, complex) else repr(value)


def dtype_literal(dtype: DType) -> str:
    return f"ml_dtypes.{dtype}" if dtype.name in ADDED else repr(dtype.name)


def data_literal(tensor: Tensor) -> str:
    """A flat list, with long runs of one value counted, or else calls of the functions above."""
    dtype = dtype_literal(tensor.dtype)
    origin = tensor.data.origin if isinstance(tensor.data, ArrayData) else None
    if isinstance(origin, Deal):
        pool = data_literal(Tensor(tensor.dtype, (len(origin.pool),), origin.pool))
        return f"dealt(np.array({pool}, {dtype}), {origin.seed.hex()!r}, {tensor.size})"
    if isinstance(origin, Deflated):
        return _inflating(origin, tensor.dtype)
    if origin:
        return f"tiled(np.array({data_literal(origin)}, {dtype}), {origin.shape}, {tensor.shape})"
    runs = [(text, len(list(same))) for text, same in groupby(map(literal, tensor.data))]
    pieces, written = [], 0
    for is_long, some in groupby(runs, key=lambda run: run[1] >= _LONG_RUN):
        if is_long:
            items = [f"[{text}] * {count}" for text, count in some]
            pieces += items
        else:
            items = [text for text, count in some for _ in range(count)]
            pieces.append(f"[{', '.join(items)}]")
        written += len(items)
    needs_bits = tensor.dtype.kind == "float" and any(
        is_unusual_nan(value, tensor.dtype) for value in tensor.data
    )
    if written <= _MAX_WRITTEN and not needs_bits:
        return " + ".join(pieces) or "[]"
    return _inflating(deflated(tensor, seeds=()), tensor.dtype)


def _inflating(origin: Deflated, dtype: DType) -> str:
    name = dtype_literal(dtype)
    if origin.in_planes:
        planes = f"unpacked({origin.text!r}, 'uint8').reshape({dtype.size}, -1)"
        values = f"{planes}.T.ravel().view({name})"
    else:
        values = f"unpacked({origin.text!r}, {name})"
    return f"in_places({values}, {origin.seed.hex()!r})" if origin.seed else values
