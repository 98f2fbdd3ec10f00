"""Functions of each element or pair, which NumPy, CuPy and the Array API standard spell alike."""

from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array, Namespace

table = KernelTable()


@table.native()
def exp(xp: Namespace, x: Array) -> Array:
    return xp.exp(x)


@table.native()
def expm1(xp: Namespace, x: Array) -> Array:
    return xp.expm1(x)


@table.native()
def log(xp: Namespace, x: Array) -> Array:
    return xp.log(x)


@table.native()
def log1p(xp: Namespace, x: Array) -> Array:
    return xp.log1p(x)


@table.native()
def sqrt(xp: Namespace, x: Array) -> Array:
    return xp.sqrt(x)


@table.native()
def sin(xp: Namespace, x: Array) -> Array:
    return xp.sin(x)


@table.native()
def cos(xp: Namespace, x: Array) -> Array:
    return xp.cos(x)


@table.native()
def tanh(xp: Namespace, x: Array) -> Array:
    return xp.tanh(x)


@table.native("abs")
def abs_(xp: Namespace, x: Array) -> Array:
    return xp.abs(x)


@table.native()
def negative(xp: Namespace, x: Array) -> Array:
    return xp.negative(x)


@table.native()
def floor(xp: Namespace, x: Array) -> Array:
    return xp.floor(x)


@table.native("round")
def round_(xp: Namespace, x: Array) -> Array:
    return xp.round(x)


@table.native()
def add(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.add(x, y)


@table.native()
def subtract(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.subtract(x, y)


@table.native()
def maximum(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.maximum(x, y)


@table.native()
def minimum(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.minimum(x, y)


@table.native()
def less(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.less(x, y)


@table.native()
def floor_divide(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.floor_divide(x, y)


@table.native()
def remainder(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.remainder(x, y)


@table.native()
def where(xp: Namespace, condition: Array, x: Array, y: Array) -> Array:
    return xp.where(condition, x, y)


@table.native()
def equal(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.equal(x, y)


@table.native()
def multiply(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.multiply(x, y)
