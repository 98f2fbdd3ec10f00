"""Convolutions and pools with any number of spatial axes, and their gradients."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from opconform.conformance.references.array import Array, exact
from opconform.spec.dtypes import INT64
from opconform.spec.formulas.nodes import Derived, Element, Product, Quotient, as_coordinate, where
from opconform.spec.formulas.order import PlaceOfGreatest
from opconform.spec.formulas.reductions import Contraction, Each, Greatest, Total, each_index
from opconform.spec.indexing import Index, Shape, index_at, is_inside, position_of


@dataclass
class Windows:
    """A tap is a place within a window. Each field has an entry for each spatial axis."""

    image: Shape
    counts: Shape  # of the windows
    size: Shape
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]

    @property
    def rank(self) -> int:
        return len(self.size)

    def place(self, window: Index, tap: Index) -> Index:
        """In the image, or outside it."""
        return tuple(
            window[a] * self.stride[a] + tap[a] * self.dilation[a] - self.padding[a]
            for a in range(self.rank)
        )

    def pixel(self, x: Array, leading: Index, window: Index, tap: Index, outside: float) -> Element:
        place = self.place(window, tap)
        return where(is_inside(place, self.image), x[*leading, *place], outside)

    def from_window(self, place: Index, tap: Index, read: Callable[[Index], Element]) -> Element:
        """Of the window that has this tap on a place of the image, and 0 if there is none."""
        starts = [place[a] + self.padding[a] - tap[a] * self.dilation[a] for a in range(self.rank)]
        window = tuple(map(operator.floordiv, starts, self.stride))
        on_grid = [rest == 0 for rest in map(operator.mod, starts, self.stride)]
        return where(
            reduce(operator.and_, on_grid, is_inside(window, self.counts)), read(window), 0
        )

    def taps(self, x: Array, index: Index, outside: float) -> Each:
        leading, window = index[: -self.rank], index[-self.rank :]
        return each_index(self.size, lambda tap: self.pixel(x, leading, window, tap, outside))


def convolution(x: Array, weight: Array, windows: Windows, groups: int) -> Array:
    filters, depth = weight.shape[:2]

    def element(index: Index) -> Element:
        image, f = index[:2]
        first_channel = f // (filters // groups) * depth

        def term(tap: Index) -> Element:
            pixel = windows.pixel(x, (image, first_channel + tap[0]), index[2:], tap[1:], 0)
            return Product(pixel, weight[f, *tap])

        return Contraction(each_index((depth, *windows.size), term))

    return Array((x.shape[0], filters, *windows.counts), x.dtype, element)


def transposed_convolution(y: Array, weight: Array, windows: Windows, groups: int) -> Array:
    """Each window's value, spread back over the image. It is the gradient of a convolution too."""
    filters, depth = weight.shape[0] // groups, weight.shape[1]

    def element(index: Index) -> Element:
        image, channel = index[:2]

        def term(tap: Index) -> Element:
            f = channel // depth * filters + tap[0]
            value = windows.from_window(index[2:], tap[1:], lambda window: y[image, f, *window])
            return Product(value, weight[f, channel % depth, *tap[1:]])

        return Contraction(each_index((filters, *windows.size), term))

    return Array((y.shape[0], depth * groups, *windows.image), y.dtype, element)


def weight_gradient(x: Array, y: Array, windows: Windows, groups: int) -> Array:
    filters, depth = y.shape[1], x.shape[1] // groups

    def element(index: Index) -> Element:
        f, channel = index[0], index[0] // (filters // groups) * depth + index[1]

        def term(at: Index) -> Element:
            return Product(
                windows.pixel(x, (at[0], channel), at[1:], index[2:], 0), y[at[0], f, *at[1:]]
            )

        return Contraction(each_index((x.shape[0], *windows.counts), term))

    return Array((filters, depth, *windows.size), x.dtype, element)


def max_pool(x: Array, windows: Windows) -> list[Array]:
    """The greatest of each window, and its position in the image."""
    shape = (*x.shape[: -windows.rank], *windows.counts)

    def position(index: Index) -> Element:
        tap = as_coordinate(exact(PlaceOfGreatest(windows.taps(x, index, -math.inf))))
        place = windows.place(index[-windows.rank :], index_at(tap, windows.size))
        return position_of(place, windows.image)

    greatest = Array(shape, x.dtype, lambda index: Greatest(windows.taps(x, index, -math.inf)))
    return [greatest, Array(shape, INT64, position)]


def max_pool_gradient(y: Array, positions: Array, windows: Windows) -> Array:
    def share(window: Index, place: Index) -> Element:
        return where(positions[window] == position_of(place, windows.image), y[window], 0)

    return _spread(y, windows, share)


def average_pool(x: Array, windows: Windows, divisor: Callable[[Index], Element]) -> Array:
    def element(index: Index) -> Element:
        return Quotient(Total(windows.taps(x, index, 0)), divisor(index[-windows.rank :]))

    return Array((*x.shape[: -windows.rank], *windows.counts), x.dtype, element)


def average_pool_gradient(y: Array, windows: Windows, divisor: Callable[[Index], Element]) -> Array:
    shares = Array(y.shape, y.dtype, lambda i: Quotient(y[i], divisor(i[-windows.rank :])))
    return _spread(y, windows, lambda window, _: shares[window])


def taps_within(windows: Windows, window: Index, *, with_padding: bool) -> Element:
    """How many taps of a window lie in the image, or in the padded image."""
    count: Element = 1
    for a, start in enumerate(windows.place(window, (0,) * windows.rank)):
        margin, end = windows.padding[a] * with_padding, start + windows.size[a]
        last = where(end > windows.image[a] + margin, windows.image[a] + margin, end)
        first = where(start < -margin, -margin, start)
        count = Derived(operator.mul, count, Derived(operator.sub, last, first))
    return count


def _spread(y: Array, windows: Windows, share: Callable[[Index, Index], Element]) -> Array:
    """For each place of the image, the sum of its shares of the windows that hold it."""

    def element(index: Index) -> Element:
        leading, place = index[: -windows.rank], index[-windows.rank :]

        def term(tap: Index) -> Element:
            return windows.from_window(place, tap, lambda at: share((*leading, *at), place))

        return Total(each_index(windows.size, term))

    return Array((*y.shape[: -windows.rank], *windows.image), y.dtype, element)
