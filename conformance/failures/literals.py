"""Values as the source of a reproducer, which defines `np`, `inf` and `nan`."""

import base64
import zlib
from itertools import groupby

from opconform.conformance.cases.arrays import ArrayData
from opconform.conformance.cases.packed import pack
from opconform.spec.dtypes import BFLOAT16, DType, Scalar
from opconform.spec.tensor import Tensor

UNPACKED = """def unpacked(text, dtype):
    import base64, zlib
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)"""
DEALT = """def dealt(pool, seed, size):
    import hashlib
    return pool[np.frombuffer(hashlib.shake_128(bytes.fromhex(seed)).digest(size), np.uint8)]"""
_MAX_WRITTEN = 64
_LONG_RUN = 8


def literal(value: Scalar) -> str:
    return f"complex({value.real!r}, {value.imag!r})" if isinstance(value, complex) else repr(value)


def dtype_literal(dtype: DType) -> str:
    return "ml_dtypes.bfloat16" if dtype is BFLOAT16 else repr(dtype.name)


def data_literal(tensor: Tensor) -> str:
    """A flat list, with long runs of one value counted, or else a call of UNPACKED."""
    if isinstance(tensor.data, ArrayData) and (deal := tensor.data.deal):
        pool = data_literal(Tensor(tensor.dtype, (len(deal.pool),), deal.pool))
        pool = f"np.array({pool}, {dtype_literal(tensor.dtype)})"
        return f"dealt({pool}, {deal.seed.hex()!r}, {tensor.size})"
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
    if written <= _MAX_WRITTEN:
        return " + ".join(pieces) or "[]"
    text = base64.b64encode(zlib.compress(pack(tensor).content, 9)).decode()
    return f"unpacked({text!r}, {dtype_literal(tensor.dtype)})"
