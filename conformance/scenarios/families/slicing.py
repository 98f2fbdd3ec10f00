"""Kernels that take Paddle's slice of a tensor, or of a list, which counts as one axis.

A kernel may lack `strides`. A gradient also takes `out_grad`, in the shape of the slice.
"""

from collections.abc import Collection, Sequence
from functools import wraps

from opconform.conformance.cases.ladder import MANY_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.preconditions import Unmet
from opconform.conformance.cases.scenario import Builder
from opconform.conformance.cases.steering import (
    ANY_RANK,
    allowed_attribute,
    allowed_shape,
    fixed_attributes,
)
from opconform.conformance.cases.suite import Suite, family
from opconform.conformance.scenarios.common import (
    empty_shape,
    has_room_to_double,
    high_rank_shape,
    with_wrong_out_grad,
)
from opconform.conformance.scenarios.families import cuts
from opconform.conformance.scenarios.families.calls import suite_of
from opconform.conformance.scenarios.families.cuts import Attrs, Cut, Cutter, attrs_of
from opconform.conformance.scenarios.families.missing_axes import Missing, give_missing_axes
from opconform.spec.case import Case
from opconform.spec.errors import UsageError
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel
from opconform.spec.kernels.slice_selection import Slice


def _is_of_list(kernel: Kernel) -> bool:
    return next(iter(kernel.inputs.values())).is_list


def _case(make: Maker, attrs: Attrs, shapes: Sequence[Shape | list[Shape]]) -> Case:
    inputs = [list(map(make.tensor, s)) if isinstance(s, list) else make.tensor(s) for s in shapes]
    return make.case(*inputs, **{name: attrs[name] for name in make.kernel.attributes})


def taken_from(make: Maker, shape: Shape, attrs: Attrs) -> list[range]:
    """Where the attributes are invalid, it is what a lax implementation would take."""
    taken = cuts.selection(make, shape, attrs)
    taken = taken or cuts.selection(make, shape, attrs | {"decrease_axis": []})
    return taken or list(map(range, shape))


def of_members(make: Maker, shapes: list[Shape], attrs: Attrs) -> Case:
    attrs = attrs | fixed_attributes(make)
    if not make.kernel.gradient:
        return _case(make, attrs, [shapes])
    (taken,) = taken_from(make, (len(shapes),), attrs)
    return _case(make, attrs, [shapes, [shapes[place] for place in taken]])


def allowed_members(make: Maker, shapes: list[Shape]) -> list[Shape]:
    if make.preconditions.dims and shapes:
        return [allowed_shape(make, shapes[0])] * len(shapes)
    return [allowed_shape(make, shape) for shape in shapes]


def call(make: Maker, shape: Shape, attrs: Attrs, *, decreased: bool = True) -> Case:
    """The shape of a list is its length. out_grad keeps its axes unless they are `decreased`."""
    if _is_of_list(make.kernel):
        member = (1,) if make.scenario.order == "enumerated" else (make.integer(1, 2),)
        return of_members(make, allowed_members(make, [member] * shape[0]), attrs)
    attrs = attrs | fixed_attributes(make)
    if not make.kernel.gradient:
        return _case(make, attrs, [shape])
    out = tuple(map(len, taken_from(make, shape, attrs)))
    return _case(make, attrs, [shape, Slice(**attrs).decreased(out) if decreased else out])


def _small_shape(make: Maker, rank: int, longest: int, most: int = 64) -> Shape:
    if _is_of_list(make.kernel):
        return (make.integer(1, 5),)
    return allowed_shape(make, make.shape((1, rank), (1, longest), most))


def allowed_axes(make: Maker, shape: Shape, wanted: list[int]) -> list[int]:
    axes = allowed_attribute(make, "axes", wanted)
    if not axes or not set(axes) <= set(range(len(shape))):
        raise Unmet
    return axes


def some_axes(make: Maker, shape: Shape) -> list[int]:
    rank = len(shape)
    wanted = [0] if rank == 1 else sorted(make.sample(range(rank), make.integer(1, rank)))
    return allowed_axes(make, shape, wanted)


def sliced(make: Maker, shape: Shape, axes: Sequence[int], cutter: Cutter) -> Attrs:
    return attrs_of(axes, [cutter(make, shape[axis]) for axis in axes])


def cut_with(make: Maker, shape: Shape, cutter: Cutter, ranks: Collection[int] = ANY_RANK) -> Case:
    """Along some axes. The scenario is about these `ranks`."""
    shape = shape if _is_of_list(make.kernel) else allowed_shape(make, shape, ranks)
    return call(make, shape, sliced(make, shape, some_axes(make, shape), cutter))


def on_small_shapes(cutter: Cutter) -> Builder:
    @wraps(cutter)
    def build(make: Maker) -> Case:
        return cut_with(make, _small_shape(make, 3, 6, 30), cutter)

    return build


def decreasing(
    make: Maker, shape: Shape, decrease: Sequence[int], cutter: Cutter = cuts.one_element
) -> Attrs:
    """Other axes that have elements may be sliced too."""
    others = [a for a, n in enumerate(shape) if a not in decrease and n and make.boolean()]
    by_axis = {axis: cutter(make, shape[axis]) for axis in decrease}
    by_axis |= {axis: cuts.any_direction(make, shape[axis]) for axis in others}
    return attrs_of(sorted(by_axis), [by_axis[axis] for axis in sorted(by_axis)], decrease)


def any_slice(make: Maker) -> Case:
    """A slice that is not empty, along some axes of a small tensor or from a short list."""
    if _is_of_list(make.kernel):
        count = make.integer(1, 4)
        attrs = attrs_of([0], [cuts.any_direction(make, count)])
        shapes = [make.shape((1, 2), (1, 3)) for _ in range(count)]
        return of_members(make, allowed_members(make, shapes), attrs)
    shape = _small_shape(make, 3, 12, 140)
    axes = some_axes(make, shape) if make.boolean() else [make.integer(0, len(shape) - 1)]
    axes = allowed_axes(make, shape, axes)
    return call(make, shape, sliced(make, shape, axes, cuts.any_direction))


def end_to_end(make: Maker, shape: Shape) -> Case:
    shape = allowed_shape(make, shape)
    axes = [axis for axis in range(len(shape) - 1) if make.boolean()]
    axes += [len(shape) - 1] * (not axes or make.integer(0, 2) < 2)
    return call(make, shape, sliced(make, shape, allowed_axes(make, shape, axes), cuts.end_to_end))


def among_others(make: Maker, shape: Shape) -> Case:
    """The tensor of that shape is always selected."""
    shapes = allowed_members(make, [shape, (2,), shape if has_room_to_double(shape) else (3,)])
    backward = Cut(2, cuts.through_zero(make, 3), -2)
    cut = make.choice([Cut(0, 3, 1), Cut(0, 3, 2), backward, Cut(0, 1, 1)])
    return of_members(make, shapes, attrs_of([0], [cut]))


def extreme_bounds(make: Maker) -> Case:
    """Each bound is at either end of int32 or int64, so that the start may lie past the end."""
    return call(make, (3,), sliced(make, (3,), [0], cuts.extreme_bounds))


def small_slices(make: Maker) -> Case:
    """Every slice of a short axis, with bounds just past both ends and any strides up to 2."""
    shape = (make.integer(1, 3) - _is_of_list(make.kernel),)
    return call(make, shape, sliced(make, shape, [0], cuts.every_small_cut))


def decrease_all(make: Maker) -> Case:
    """Every axis is decreased."""
    shape = _small_shape(make, 3, 3, 12)
    return call(make, shape, decreasing(make, shape, make.sample(range(len(shape)), len(shape))))


def decrease_last(make: Maker) -> Case:
    """-1:0 with flag -1 on a decreased axis, which selects its last element."""
    shape = _small_shape(make, 3, 4, 24)
    return call(make, shape, decreasing(make, shape, some_axes(make, shape), cuts.last_element))


def empty_axis(make: Maker) -> Case:
    """x has no elements."""
    return cut_with(make, empty_shape(make, (1, 3)), cuts.of_any_length)


def unsorted_axes(make: Maker) -> Case:
    """axes is not in ascending order."""
    shape = allowed_shape(make, make.shape((2, 4), (1, 4), 36), ANY_RANK[2:])
    first, *others = sorted(make.sample(range(len(shape)), make.integer(2, len(shape))))
    axes = [*make.sample(others, len(others)), first]
    return call(make, shape, sliced(make, shape, axes, cuts.any_direction))


def of_ranks(make: Maker, low: int, high: int) -> Case:
    shape = high_rank_shape(make, (low, high), 36)
    return cut_with(make, shape, cuts.any_direction, range(low, high + 1))


def high_rank(make: Maker) -> Case:
    """x has rank 4 to 6."""
    return of_ranks(make, 4, 6)


def decrease_beside_empty(make: Maker) -> Case:
    """An axis is decreased while another has length 0."""
    shape = make.with_length(make.shape((1, 2), (1, 3)), 0)
    axis = make.choice([axis for axis, length in enumerate(shape) if length])
    return call(make, shape, decreasing(make, shape, [axis]))


def decrease_unsliced(make: Maker) -> Case:
    """The decreased axis has length 1 already, and is not among axes."""
    shape = make.with_length(make.shape((1, 2), (1, 3)), 1)
    others = [axis for axis in range(len(shape)) if axis != shape.index(1)]
    attrs = sliced(make, shape, [make.choice(others)], cuts.any_direction)
    return call(make, shape, attrs | {"decrease_axis": [shape.index(1)]})


def long_rest(make: Maker, length: int) -> Case:
    """An axis is decreased, and what is left is long."""
    shape, axis = make.choice([((3, length), 0), ((length, 2), 1)])
    return call(make, shape, decreasing(make, shape, [axis]))


def far_from_the_end(make: Maker, length: int) -> Case:
    """A start counts back over a long axis, and the stride may have any size."""
    return cut_with(make, (length,), cuts.far_apart)


def _one_axis(make: Maker, cutter: Cutter) -> tuple[Shape, Attrs]:
    shape = _small_shape(make, 2, 3)
    return shape, sliced(make, shape, make.sample(range(len(shape)), 1), cutter)


def _rank_zero(make: Maker) -> Case:
    attrs = attrs_of([0], [Cut(0, 1, 1)])
    return call(make, (), make.choice([attrs, {name: [] for name in attrs}]))


def _unequal_lengths(make: Maker) -> Case:
    case = call(make, *_one_axis(make, cuts.any_direction))
    name = make.choice([n for n in ("infer_flags", "starts", "ends", "strides") if n in case.attrs])
    case.attrs[name] = make.choice([[], case.attrs[name][1:], [*case.attrs[name], 1]])
    return case


def _axis_out_of_range(make: Maker, missing: Missing) -> Case:
    shape = _small_shape(make, 2, 3)
    return call(make, shape, attrs_of([missing(len(shape))], [Cut(0, 3, 1)]))


def _last_of_nothing(make: Maker) -> Case:
    shape = (0,) if _is_of_list(make.kernel) else empty_shape(make, (1, 2))
    return call(make, shape, decreasing(make, shape, [shape.index(0)], cuts.last_element))


def _decrease_out_of_range(make: Maker, missing: Missing) -> Case:
    shape, attrs = _one_axis(make, cuts.one_element)
    return call(make, shape, attrs | {"decrease_axis": [missing(len(shape))]})


def _decrease_twice(make: Maker) -> Case:
    shape, attrs = _one_axis(make, cuts.one_element)
    return call(make, shape, attrs | {"decrease_axis": attrs["axes"] * 2})


def _decrease_long_or_empty(make: Maker) -> Case:
    shape = (3,) if _is_of_list(make.kernel) else make.with_length(make.shape((0, 1), (1, 2)), 3)
    axis = shape.index(3)
    cut = cuts.nearly_last(make, 3) if make.boolean() else Cut(0, make.choice([2, 0, 3]), 1)
    return call(make, shape, attrs_of([axis], [cut], [axis]))


def _give_invalid(suite: Suite, kernel: Kernel) -> None:
    drawn: dict[str, Builder] = {
        "rank": _rank_zero,
        "attribute_lengths": _unequal_lengths,
        "nonzero_stride": lambda make: call(make, *_one_axis(make, cuts.zero_stride)),
        "direction": lambda make: call(make, *_one_axis(make, cuts.wrong_direction)),
        "last_exists": _last_of_nothing,
        "decrease_distinct": _decrease_twice,
        "out_grad_shape": with_wrong_out_grad(on_small_shapes(cuts.forward)),
    }
    of_axes = {"axis_range": _axis_out_of_range, "decrease_range": _decrease_out_of_range}
    # Only a few of the near misses of the last-element case break its rule.
    enumerated = {"decrease_length": _decrease_long_or_empty}
    for rule in (one.name for one in kernel.rules):
        if rule in drawn:
            suite.invalid(rule)(drawn[rule])
        elif rule in of_axes:
            give_missing_axes(suite, rule, of_axes[rule], near=cuts.outside)
        elif rule in enumerated:
            suite.invalid(rule, enumerated=True)(enumerated[rule])


@family
def slicing(kernel: Kernel) -> None:
    has_inputs = len(kernel.inputs) == 1 + kernel.gradient
    if not has_inputs or {*kernel.attributes, "strides"} != set(Slice._fields):
        raise UsageError(f"{kernel.name} needs the parameters of one of the slices")
    suite, is_of_list = suite_of(kernel, copies=True), _is_of_list(kernel)
    suite.general(any_slice)
    suite.shaped(among_others if is_of_list else end_to_end)
    suite.enumerated()(extreme_bounds)
    suite.enumerated()(small_slices)
    if not is_of_list:
        suite.sized(longest=4100, alone=True)(long_rest)
        suite.sized(alone=True)(far_from_the_end)
    usual = [cuts.negative_bounds, cuts.empty_selection, cuts.infer_flags]
    extremes = [cuts.beyond_the_ends, cuts.wide_bounds]
    if "strides" in kernel.attributes:
        usual += [cuts.negative_stride, cuts.end_minus_one]
        extremes.append(cuts.wide_stride)
    for cut in usual:
        suite.scenario()(on_small_shapes(cut))
    for cut in extremes:
        suite.scenario(cases=MANY_CASES)(on_small_shapes(cut))
    of_tensors = [empty_axis, unsorted_axes, high_rank, decrease_beside_empty, decrease_unsliced]
    for build in [decrease_all, decrease_last, *([] if is_of_list else of_tensors)]:
        suite.scenario(cases=MANY_CASES)(build)
    _give_invalid(suite, kernel)
