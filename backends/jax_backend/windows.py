"""Matrix products, convolution and pooling."""

import math

import jax
import jax.numpy as jnp

from opconform.backends.portable.geometry import Ints
from opconform.backends.portable.table import KernelTable
from opconform.backends.protocol import Array

table = KernelTable()


@table.native()
def matmul(x: Array, y: Array) -> Array:
    return jnp.matmul(x, y)


@table.native()
def conv2d(
    x: Array, weight: Array, *, stride: Ints, padding: Ints, dilation: Ints, groups: int
) -> Array:
    frame = [(width, width) for width in padding]
    return jax.lax.conv_general_dilated(
        x, weight, stride, frame, rhs_dilation=dilation, feature_group_count=groups
    )


@table.native()
def max_pool2d(x: Array, *, size: Ints, stride: Ints, padding: Ints) -> Array:
    frame = [(width, width) for width in (0, 0, *padding)]
    return jax.lax.reduce_window(x, -math.inf, jax.lax.max, (1, 1, *size), (1, 1, *stride), frame)
