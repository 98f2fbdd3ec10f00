"""Kernels that slide a window over images, with the parameters of conv2d or of max_pool2d."""

import math
from copy import deepcopy
from dataclasses import dataclass, replace

from opconform.conformance.cases import ladder
from opconform.conformance.cases.ladder import FEW_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import allowed_length, allowed_shape, folded
from opconform.conformance.cases.suite import family
from opconform.conformance.scenarios.common import substitute
from opconform.conformance.scenarios.families.calls import OVERFLOWING, suite_of
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOATS
from opconform.spec.indexing import Shape, with_entry
from opconform.spec.kernel import Kernel

_MOST_TAPS = 2**21  # over all windows. The judge reads each.


@dataclass
class Sliding:
    shape: Shape
    size: list[int]
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    groups: int = 1
    filters: int = 1  # in each group


def _has_filters(make: Maker) -> bool:
    return len(make.kernel.inputs) > 1


def geometry(make: Maker, shape: Shape) -> Sliding:
    """The two axes are drawn apart, so that a kernel which confuses them shows."""
    has_filters, axes = _has_filters(make), []
    for length in shape[2:]:
        size = make.integer(1, 3)
        padding = make.integer(0, size if has_filters else size // 2)
        size = min(size, length + 2 * padding)
        room = (length + 2 * padding - 1) // max(size - 1, 1)
        dilation = min(make.integer(1, 3), room) if has_filters else 1
        padding = padding if has_filters else min(padding, size // 2)
        axes.append((size, make.choice([1, 1, 2, 3]), padding, max(dilation, 1)))
    sizes, strides, paddings, dilations = map(list, zip(*axes, strict=True))
    found = Sliding(shape, sizes, strides, paddings, dilations)
    if has_filters:
        divisors = [n for n in (1, 1, 2, 3, shape[1]) if shape[1] % n == 0]
        found.groups, found.filters = make.choice(divisors), make.integer(1, 3)
    return allowed(make, _affordable(found))


def allowed(make: Maker, one: Sliding) -> Sliding:
    """With the fixed attributes, and an image that has room for its window and its groups."""
    given = make.preconditions
    if not (given.attrs or given.dims):
        return one
    one = replace(one, **deepcopy({k: v for k, v in given.attrs.items() if k in vars(one)}))
    if _has_filters(make):
        axes = ("filter_height", "filter_width")
        one.size = [allowed_length(make, *pair) for pair in zip(axes, one.size, strict=True)]
    elif "padding" not in given.attrs:
        one.padding = [min(p, size // 2) for p, size in zip(one.padding, one.size, strict=True)]
    batch, channels, *image = one.shape
    for axis, size in enumerate(one.size[:2]):
        least = one.dilation[axis] * (size - 1) + 1 - 2 * one.padding[axis]
        image[axis] += least - 1 if image[axis] < least else 0
    groups = max(one.groups, 1)
    depth = allowed_length(make, "depth", -(-channels // groups))
    one.shape = allowed_shape(make, (batch, depth * groups, *image))
    filters = allowed_length(make, "filters", groups * one.filters)
    if "groups" not in given.attrs:
        groups = one.groups = math.gcd(groups, one.shape[1], filters)
    one.filters = filters // groups
    return one


def _affordable(given: Sliding) -> Sliding:
    def taps(one: Sliding) -> float:
        places = [
            (n + 2 * p) / s for n, p, s in zip(one.shape[2:], one.padding, one.stride, strict=True)
        ]
        return math.prod([*one.shape[:2], *places, *one.size, one.filters])

    if taps(given) > _MOST_TAPS:
        given = replace(
            given,
            filters=1,
            padding=[
                min(p, 1) * (n > 4) for p, n in zip(given.padding, given.shape[2:], strict=True)
            ],
            dilation=[1, 1],
        )
        given.size = [min(size, n) for size, n in zip(given.size, given.shape[2:], strict=True)]
        given.padding = [
            min(p, size // 2) for p, size in zip(given.padding, given.size, strict=True)
        ]
    return replace(given, stride=given.size) if taps(given) > _MOST_TAPS else given


def of_geometry(make: Maker, one: Sliding) -> Case:
    if not _has_filters(make):
        return make.case(
            make.tensor(one.shape), size=one.size, stride=one.stride, padding=one.padding
        )
    filters = (one.groups * one.filters, one.shape[1] // one.groups, *one.size)
    terms = max(math.prod(filters[1:]), 1)
    x, weight = (make.tensor(shape, factors=2, terms=terms) for shape in (one.shape, filters))
    attrs = {name: getattr(one, name) for name in ("stride", "padding", "dilation", "groups")}
    return make.case(x, weight, **attrs)


def _small_shape(make: Maker) -> Shape:
    return make.integer(1, 2), make.choice([1, 2, 3, 4, 6]), *make.shape((2, 2), (1, 6), 25)


def any_window(make: Maker) -> Case:
    """Small images, with any stride, padding, dilation and groups."""
    return of_geometry(make, geometry(make, _small_shape(make)))


def of_shape(make: Maker, shape: Shape) -> Case:
    """A shape of low rank is that of an image, or begins with the batch or the channels."""
    trailing = (1,) * make.integer(0, max(4 - len(shape), 0))
    return of_geometry(make, geometry(make, folded(shape + trailing, 4)))


def usual_windows(make: Maker) -> Case:
    """Square windows of 1 to 7 that keep or halve the image, for which kernels have fast paths."""
    size, step = make.choice([3, 1, 2, 5, 7]), make.integer(1, 2)
    shape = (make.integer(1, 2), make.choice([1, 3, 8]), *(make.integer(7, 18) for _ in "hw"))
    padding = make.choice([size // 2, 0])
    one = Sliding(shape, [size] * 2, [step] * 2, [padding] * 2, [1, 1])
    one = replace(one, groups=make.choice([1, shape[1]]), filters=make.choice([1, 4]))
    return of_geometry(make, allowed(make, one))


def wide_windows(make: Maker) -> Case:
    """Windows span 4 to 16, as patches, as one row or column or by dilation, or the whole image."""
    size, image = make.choice(ladder.lengths(4, 16)), [make.integer(16, 35) for _ in "hw"]
    one = Sliding((make.integer(1, 2), 3, *image), [size, size], [size, size], [0, 0], [1, 1])
    line = make.sample([1, size], 2)
    options = [
        one,
        replace(one, size=image),
        replace(one, size=line, stride=[1, 1], padding=[length // 2 for length in line]),
    ]
    if _has_filters(make):
        options.append(
            replace(one, size=[3, 3], stride=[1, 1], padding=one.size, dilation=one.size)
        )
    return of_geometry(make, allowed(make, replace(make.choice(options), filters=2)))


def channel_tiles(make: Maker) -> Case:
    """Channels and filters are both many, as where a convolution becomes a matrix product."""
    depth, filters = (make.choice(ladder.lengths(16, ladder.FEW_VECTORS)) for _ in range(2))
    size, step, groups = make.choice([3, 1, 3]), make.integer(1, 2), make.choice([1, 1, 2])
    shape = (make.integer(1, 2), depth * groups, *(make.integer(3, 9) for _ in "hw"))
    one = Sliding(shape, [size] * 2, [step] * 2, [size // 2] * 2, [1, 1], groups, filters)
    return of_geometry(make, allowed(make, one))


def below_zero(make: Maker) -> Case:
    """Every value is negative, so that padding of zeros would win, and nothing cancels."""
    case = of_geometry(make, geometry(make, (1, make.choice([1, 64, 300]), 3, 4)))
    scale = make.choice([1, 1 if _has_filters(make) else make.dtype.largest / 16])
    substitute(make.kernel.data_in(case.inputs), lambda _, x: make.dtype.cast(-abs(x) * scale))
    return case


def empty_batch(make: Maker) -> Case:
    """There are no images."""
    return of_geometry(make, geometry(make, with_entry(_small_shape(make), 0, 0)))


def long_axis(make: Maker, length: int) -> Case:
    """The channels, the batch, the height or the width are many."""
    shape = with_entry((1, 2, 3, 2), make.choice([1, 3, 2, 0]), length)
    return of_geometry(make, geometry(make, shape))


def many_filters(make: Maker, count: int) -> Case:
    """There are many filters."""
    return of_geometry(make, allowed(make, replace(geometry(make, (1, 2, 3, 3)), filters=count)))


def too_wide(make: Maker) -> Case:
    one = geometry(make, _small_shape(make))
    axis = make.integer(0, 1)
    one.size[axis] = one.shape[2 + axis] + 2 * one.padding[axis] + make.integer(1, 2)
    return of_geometry(make, one)


def uneven_groups(make: Maker) -> Case:
    case = any_window(make)
    case.attrs["groups"] += make.integer(1, 2)
    return case


def too_much_padding(make: Maker) -> Case:
    one = geometry(make, _small_shape(make))
    axis = make.integer(0, 1)
    one.padding[axis] = one.size[axis] // 2 + make.integer(1, 2)
    return of_geometry(make, one)


@family
def window(kernel: Kernel) -> None:
    has_filters = len(kernel.inputs) > 1
    suite = suite_of(kernel, copies=not has_filters, without=OVERFLOWING * has_filters)
    suite.general(any_window)
    suite.shaped(of_shape)
    suite.scenario(dtypes=FLOATS[:3])(usual_windows)
    suite.scenario()(wide_windows)
    suite.scenario(dtypes=FLOATS)(below_zero)
    suite.scenario()(empty_batch)
    suite.sized(longest=4100)(long_axis)
    if has_filters:
        suite.scenario(dtypes=FLOATS[:3], cases=FEW_CASES)(channel_tiles)
        suite.sized(longest=1030, alone=True)(many_filters)
    invalid = {"window_fits": too_wide, "groups": uneven_groups, "half_window": too_much_padding}
    for rule in kernel.rules:
        if rule.name in invalid:
            suite.invalid(rule.name)(invalid[rule.name])
