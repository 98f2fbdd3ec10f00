"""What partial_sum and its gradient have beyond the scenarios of their family."""

from collections.abc import Sequence

from opconform.conformance.cases.ladder import MANY_CASES
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import fixed_attributes, folded
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import (
    beside,
    has_room_to_double,
    wide_integer,
)
from opconform.conformance.scenarios.families.calls import CallPlan, builds
from opconform.conformance.scenarios.families.shapes import empty_axis
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, INT32
from opconform.spec.indexing import Shape
from opconform.spec.registry import shipped

suite = Suite(*shipped("partial_sum", "partial_sum_grad"))


def call(make: Maker, shapes: Sequence[Shape], start: int, length: int) -> Case:
    fixed = fixed_attributes(make)
    start, length = fixed.get("start_index", start), fixed.get("length", length)
    x = [make.tensor(shape, terms=len(shapes)) for shape in shapes]
    if not make.kernel.gradient:
        return make.case(x, start_index=start, length=length)
    rows, width = (*shapes[0], 1, 1)[:2] if shapes else (1, 1)
    columns = width - start if length < 0 else length
    out_grad = make.tensor((rows, columns if 0 <= columns <= width + 8 else 1))
    return make.case(x, out_grad, start_index=start, length=length)


def any_window(make: Maker, shapes: Sequence[Shape]) -> Case:
    width = min(shape[1] for shape in shapes)
    start = make.integer(0, width - 1)
    length = make.integer(1, width - start)
    reaches_the_end = start + length == shapes[0][1]
    return call(make, shapes, start, -1 if reaches_the_end and make.boolean() else length)


def alike(make: Maker) -> list[Shape]:
    return [(*make.shape((1, 1), (1, 3), 3), *make.shape((1, 1), (1, 5), 5))] * make.integer(1, 4)


def of_matrices(make: Maker, plan: CallPlan) -> Case:
    """They have one shape. The window of large ones is wide."""
    rows, width = folded(plan.shape, 2)
    if not width:  # there would be no column to start at
        rows, width = 0, rows or 1
    if not make.preconditions.dims:  # room for a fixed window
        width += sum(max(fixed, 0) for fixed in fixed_attributes(make).values())
    if not make.theme:
        return any_window(make, [(rows, width)] * make.integer(1, 4))
    start = make.integer(0, min(width - 1, 3))
    length = make.choice([-1, max(width - start - 1, 1), (width - start + 1) // 2])
    count = make.integer(1, 3) if has_room_to_double(plan.shape) else 2
    return call(make, [(rows, width)] * count, start, length)


_WITHOUT = ["high_rank", "long_axis", "many_lines"]
builds("partial_sum", without=_WITHOUT, copies=False)(of_matrices)
builds("partial_sum_grad", without=_WITHOUT)(of_matrices)
suite.scenario(dtypes=[FLOAT32, INT32])(empty_axis)


@suite.scenario()
def to_the_end(make: Maker) -> Case:
    """length is -1."""
    shapes = alike(make)
    return call(make, shapes, make.integer(0, shapes[0][1] - 1), -1)


@suite.scenario(dtypes=[FLOAT32, INT32])
def zero_length(make: Maker) -> Case:
    """The window has no columns."""
    shapes = alike(make)
    return call(make, shapes, make.integer(0, shapes[0][1] - 1), 0)


@suite.scenario(cases=MANY_CASES)
def unequal_widths(make: Maker) -> Case:
    """The inputs differ in width."""
    rows, widths = make.integer(1, 3), make.sample(range(1, 6), make.integer(2, 3))
    return any_window(make, [(rows, width) for width in widths])


@suite.enumerated()
def small_windows(make: Maker) -> Case:
    """Every window of one or two inputs with up to two rows and four columns."""
    return any_window(make, [(make.integer(1, 2), make.integer(1, 4))] * make.integer(1, 2))


@suite.sized()
def many_rows(make: Maker, rows: int) -> Case:
    """The inputs have many rows."""
    return any_window(make, [(rows, beside(make, rows))] * make.integer(1, 2 if rows < 5000 else 1))


@suite.sized()
def many_columns(make: Maker, length: int) -> Case:
    """The window is long, or the margin on one side of it."""
    short, after = make.integer(0, 1), make.integer(0, 2)
    parts = [(short, length, after)] * 3 + [(length, short + 1, after), (short, 1, length)]
    start, length, after = make.choice(parts)
    shape = (beside(make, start + length + after), start + length + after)
    return call(make, [shape] * make.integer(1, 2 if shape[1] < 5000 else 1), start, length)


@suite.sized(longest=1030)
def many_inputs(make: Maker, count: int) -> Case:
    """The list of inputs is long."""
    return any_window(make, [(1, make.integer(1, 2))] * count)


@suite.long_sums(only=["partial_sum"], longest=300)
def wide_accumulator(make: Maker, count: int) -> Case:
    """16-bit sums that float32 holds and their own dtype does not."""
    return call(make, [(1, make.integer(1, 3))] * count, 0, -1)


@suite.invalid("some_input")
def no_inputs(make: Maker) -> Case:
    return call(make, [], 0, make.choice([-1, 0, 1]))


@suite.invalid("rank")
def wrong_rank(make: Maker) -> Case:
    shapes = alike(make)
    wrong = make.choice([shapes[0][1:], (*shapes[0], 1), (), (*shapes[0], 2)])
    for position in make.sample(range(len(shapes)), make.choice([len(shapes), 1])):
        shapes[position] = wrong
    return call(make, shapes, 0, 1)


@suite.invalid("same_rows")
def unequal_rows(make: Maker) -> Case:
    width = make.integer(1, 3)
    return any_window(make, [(rows, width) for rows in make.sample([1, 2, 0, 3], 2)])


@suite.invalid("start_sign")
def negative_start(make: Maker) -> Case:
    start = make.choice([-1, -1, -1, -2, -2, wide_integer(make, -1)])
    # From a wide start to the end is gigabytes, and running out of memory ends a cell early.
    return call(make, alike(make), start, make.choice([1, -1, 0] if start >= -2 else [1, 0]))


@suite.invalid("length_sign")
def negative_length(make: Maker) -> Case:
    return call(make, alike(make), 0, make.choice([-2, -2, -3, wide_integer(make, -1)]))


@suite.invalid("window_inside")
def window_past_the_end(make: Maker) -> Case:
    shapes = alike(make)
    rows, width = shapes[0]
    start, wide = make.integer(0, width - 1), wide_integer(make, 1)
    past = [(start, width - start + 1), (width + 1, -1), (width + 1, 0), (start, wide), (wide, 1)]
    if make.boolean():  # only a later input is too narrow
        return call(make, [(rows, width + 1), *shapes], start, make.choice([-1, width - start + 1]))
    return call(make, shapes, *make.choice(past))
