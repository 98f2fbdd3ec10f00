"""The values of tensors whose layouts put several elements in one place."""

import numpy as np

from opconform.conformance.cases.arrays import ArrayData, Deal, values_of
from opconform.spec.dtypes import Scalar
from opconform.spec.indexing import Shape
from opconform.spec.tensor import Tensor


def broadcast(tensor: Tensor, variant: int) -> Tensor:
    """The variant says along which axes the values repeat."""
    if not tensor.rank or not tensor.size:
        return tensor
    repeats = 1 + variant % (2**tensor.rank - 1)
    return periodic(tensor, tuple(1 if repeats >> a & 1 else n for a, n in enumerate(tensor.shape)))


def periodic(tensor: Tensor, periods: Shape) -> Tensor:
    """Its first values fill a tile of these lengths, which repeats along each axis."""
    origin = tensor.data.origin if isinstance(tensor.data, ArrayData) else None
    first = values_of(tensor).ravel()[: int(np.prod(periods))]
    is_dealt = isinstance(origin, Deal) and len(first) > len(origin.pool)
    tile = Tensor(tensor.dtype, periods, ArrayData(first, origin if is_dealt else None))
    data = ArrayData.tiled(tile, tensor.shape)
    tensor.data = data if isinstance(tensor.data, ArrayData) else list(data)
    return tensor


def windows(tensor: Tensor) -> Tensor:
    """Each row begins one element after the row before it, as the windows of a signal do."""
    if tensor.rank < 2 or not tensor.size:
        return tensor
    *leading, rows, columns = tensor.shape
    signals = values_of(tensor).reshape(*leading, rows * columns)
    tensor.data = signals[..., np.add.outer(range(rows), range(columns))].ravel().tolist()
    return tensor


def shared(tensor: Tensor, storage: list[Scalar], start: int, is_transposed: bool) -> Tensor:
    """It takes the values that the storage has from a start on, and adds the rest to it."""
    storage += list(tensor.data)[len(storage) - start :]
    tensor.layout, places = f"shared:{start}", np.arange(start, start + tensor.size)
    if is_transposed and tensor.rank > 1:
        *leading, rows, columns = range(tensor.rank)
        order = [*leading, columns, rows]
        tensor.layout += "".join(f",{axis}" for axis in order)
        places = places.reshape([tensor.shape[axis] for axis in order]).transpose(order)
    tensor.data = [storage[place] for place in places.ravel().tolist()]
    return tensor
