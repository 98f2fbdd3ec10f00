"""Kernels that slide a window over images, of the shape [batch, channels, height, width]."""

import math
from dataclasses import dataclass
from typing import Annotated

from opconform.spec.dtypes import FLOATS, INT32
from opconform.spec.formulas.formula import Formula
from opconform.spec.formulas.nodes import Element, where
from opconform.spec.formulas.reductions import Contraction, Greatest, each_index
from opconform.spec.indexing import Index, Ints, Shape, is_inside
from opconform.spec.parameters import Floats, Pair
from opconform.spec.registry import kernel
from opconform.spec.rules import Rule, Unspecified
from opconform.spec.tensor import Tensor

Images = Annotated[Tensor, Floats("batch channels height width")]
Filters = Annotated[Tensor, Floats("filters depth filter_height filter_width")]

WINDOW_FITS = Rule("window_fits", "The window is no larger than the padded image.")
GROUPS = Rule("groups", "channels is groups * depth, and groups divides filters.")
HALF_WINDOW = Rule("half_window", "padding is at most half of size.")


@dataclass
class Windows:
    """Each list has an entry for the height and one for the width."""

    x: Tensor
    size: Ints
    stride: Ints
    padding: Ints
    dilation: Ints = (1, 1)

    def counts(self) -> Shape:
        """How many windows fit along each axis."""
        if {len(self.size), len(self.stride), len(self.padding), len(self.dilation)} != {2}:
            raise Unspecified("an attribute does not have an entry for each of the two axes")
        if min(*self.x.shape[1:], *self.size, *self.stride, *self.dilation) < 1:
            raise Unspecified("an image or a window is empty, or does not move")
        if (
            min(self.padding) < 0
            or max(*self.stride, *self.padding, *self.dilation) > INT32.largest
        ):
            raise Unspecified("the padding is negative, or an attribute lies past int32")
        spans = [self.dilation[a] * (self.size[a] - 1) + 1 for a in (0, 1)]
        room = [self.x.shape[2 + a] + 2 * self.padding[a] - spans[a] for a in (0, 1)]
        WINDOW_FITS.require(min(room) >= 0)
        return tuple(room[a] // self.stride[a] + 1 for a in (0, 1))

    def pixel(self, image: Index, window: Index, tap: Index, outside: float) -> Element:
        place = tuple(
            window[a] * self.stride[a] + tap[a] * self.dilation[a] - self.padding[a] for a in (0, 1)
        )
        return where(is_inside(place, self.x.shape[2:]), self.x[*image, *place], outside)


@kernel(dtypes=FLOATS, rules=[GROUPS, WINDOW_FITS], family="window")
def conv2d(
    x: Images, weight: Filters, *, stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> Formula:
    """The cross-correlation of each image, padded with zeros, with each filter.

    The channels and the filters are cut into groups, and a filter meets the channels of its own.
    stride, padding and dilation are [for the height, for the width]. The bound is that of direct
    sums in float32, which an FFT or Winograd's method can exceed.

    Unspecified: an empty axis other than the batch, and a weight that is not finite beside padding.

    >>> image, weight = tensor([[[[1, 2, 3]]]]), tensor([[[[10, 1]]]])
    >>> conv2d(image, weight, stride=[1, 1], padding=[0, 1], dilation=[1, 1], groups=1).tolist()
    [[[[1.0, 12.0, 23.0, 30.0]]]]
    """
    filters, depth, *size = weight.shape
    GROUPS.require(groups > 0 and x.shape[1] == groups * depth and filters % groups == 0)
    windows = Windows(x, size, stride, padding, dilation)
    shape = (x.shape[0], filters, *windows.counts())
    if not filters or (any(windows.padding) and not weight.is_finite()):
        raise Unspecified("there is no filter, or padding meets a weight that is not finite")

    def element(index: Index) -> Element:
        image, f = index[:2]
        first_channel = f // (filters // groups) * depth

        def term(tap: Index) -> Element:
            pixel = windows.pixel((image, first_channel + tap[0]), index[2:], tap[1:], 0)
            return pixel * weight[f, *tap]

        return Contraction(each_index((depth, *size), term))

    return Formula(shape, element)


@kernel(dtypes=FLOATS, rules=[HALF_WINDOW, WINDOW_FITS], family="window")
def max_pool2d(x: Images, *, size: Pair, stride: Pair, padding: Pair) -> Formula:
    """The greatest element of each window, and NaN if there is one. Padding never wins.

    size, stride and padding are [for the height, for the width]. A window that would pass the end
    of the padding is left out. Unspecified: an empty axis other than the batch.

    >>> max_pool2d(tensor([[[[-1, -5, -3]]]]), size=[1, 2], stride=[1, 2], padding=[0, 1]).tolist()
    [[[[-1.0, -3.0]]]]
    """
    windows = Windows(x, size, stride, padding)
    shape = (*x.shape[:2], *windows.counts())
    HALF_WINDOW.require(all(2 * windows.padding[a] <= windows.size[a] for a in (0, 1)))

    def element(i: Index) -> Element:
        taps = tuple(windows.size)
        return Greatest(each_index(taps, lambda tap: windows.pixel(i[:2], i[2:], tap, -math.inf)))

    return Formula(shape, element)
