"""The scenarios that a kernel gets from its builder for any shape: sizes, layouts, state, races.

Each case begins with the decisions of an `Outline`, which the scenario fixes so that every class of
one meets every class of another. The builder's own decisions then go where they have been least.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, permutations, product

from opconform.conformance.cases import earlier, ladder, values
from opconform.conformance.cases.ladder import Size, shape_of
from opconform.conformance.cases.layouts import OWN_STORAGE, VARIANTS
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.outline import Outline, ShapedBuilder, following_outline
from opconform.conformance.cases.preconditions import Preconditions
from opconform.conformance.cases.scenario import Scenario, Starts
from opconform.spec.case import Case
from opconform.spec.dtypes import ALL, BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT32, DType
from opconform.spec.kernel import Kernel
from opconform.spec.members import flattened
from opconform.spec.tensor import CONTIGUOUS, LAYOUTS

RACING_CALLS = 100
_CHANNELS_LAST = list(permutations(range(4))).index((0, 2, 3, 1))
_FORMS = 4  # of the other inputs' shapes, which a builder may take in turn
# A record can say in a few bytes how to build the values of these.
_OF_LARGE = tuple(layout for layout in OWN_STORAGE if layout not in ("windows", "unit_strides"))
_REMEMBERED = [*ladder.MEDIUM, *[*ladder.SMALL] * 2, *[*ladder.PLANNED] * 7, ladder.TILES[0]]


def shaped_scenarios(kernel: Kernel, shaped: ShapedBuilder) -> Iterator[Scenario]:
    def scenario(name: str, about: str, starts: Starts, layouts: Sequence[str] = ()) -> Scenario:
        build: Callable[[Maker], Case] = partial(following_outline, shaped, layouts)
        return Scenario(
            name, about, build, order="covering", starts=starts, layouts=layouts, is_general=True
        )

    about = "Vectors, tiles and long axes, among which are zeros, NaN, infinities or extremes."
    yield replace(scenario("value_sizes", about, _sizes_and_values), usual=ALL)
    about = "Two to four axes are long at once, and end in ragged tiles."
    tiles = scenario("large_tiles", about, partial(_each_size, ladder.TILES, 3))
    yield replace(tiles, usual=[FLOAT32, FLOAT16])
    about = "There are more than 65,535 rows, or as many columns."
    yield scenario("large_grids", about, partial(_each_size, ladder.GRIDS, 3))
    about = "A tensor has a million elements or two."
    yield scenario("large_tensors", about, partial(_each_size, ladder.LARGE, 1))
    about = f"A large call is made {RACING_CALLS} times."
    races = scenario("races", about, partial(_each_size, ladder.RACING, 1))
    yield replace(races, calls=RACING_CALLS, values=values.SMALL_INTEGERS)

    def after(what: str, change: earlier.Change, layouts: Sequence[str] = ()) -> Scenario:
        about = f"The call follows one that differs in its {what}, and has other values."
        starts = _before_and_after_each_layout if layouts else partial(_each_size, _REMEMBERED, 1)
        name = f"after_other_{what}"
        return replace(scenario(name, about, starts, layouts), change=change)

    yield after("size", earlier.other_size)
    yield replace(after("rank", earlier.other_rank), is_possible=partial(_has_two_ranks, kernel))
    if kernel.attributes:
        attribute = after("attribute", earlier.other_attribute)
        yield replace(
            attribute, is_possible=lambda given: len(given.attrs) < len(kernel.attributes)
        )
    for other in (one for one in (FLOAT64, FLOAT16, BFLOAT16, INT32) if one in kernel.dtypes):
        about = f"The call follows one in {other}, which has other values."
        starts = partial(_each_size, [*ladder.SMALL, *[*ladder.PLANNED] * 4, ladder.TILES[0]], 1)
        yield replace(
            scenario(f"after_{other}", about, starts),
            change=partial(earlier.in_dtype, other),
            possible=[FLOAT32],
            earlier_dtype=other,
            values=values.SMALL_INTEGERS,  # which an attribute may hold in either dtype
        )
    if not kernel.inputs:
        return
    about = "A large call follows one with the same shapes and other values."
    starts = partial(_each_size, [*ladder.PLANNED, ladder.TILES[0]], 3)
    yield replace(scenario("after_other_values", about, starts), repeated=True)
    yield after("layout", earlier.other_layout, OWN_STORAGE)

    def laid_out(name: str, about: str, starts: Starts, layouts: Sequence[str]) -> Scenario:
        return replace(scenario(name, about, starts, layouts), shows=_has_a_layout)

    about = "Each layout meets vectors, tiles and long axes."
    yield replace(laid_out("layout_sizes", about, _sizes_and_layouts, LAYOUTS), usual=ALL)
    about = "Each layout meets a large tensor, whose strides may pass 2^16."
    yield laid_out("layout_large", about, _large_layouts, _OF_LARGE)
    about = f"The axes lie in memory in each order, up to rank {ladder.HIGHEST_RANK}."
    role = next(iter(kernel.inputs.values())).role
    orders = partial(
        _every_order, ladder.HIGHEST_RANK if role.has_leading else max(len(role.names), 3)
    )
    yield laid_out("layout_every_order", about, orders, (CONTIGUOUS, "axis_order"))


def _has_two_ranks(kernel: Kernel, given: Preconditions) -> bool:
    is_free = all(one.role.has_leading for one in list(kernel.inputs.values())[:1])
    return not given.dims and (not given.ranks or (is_free and len(given.ranks) > 1))


def _has_a_layout(case: Case) -> bool:
    return any(tensor.layout != CONTIGUOUS for tensor in flattened(case.inputs))


def _each_size(
    sizes: Sequence[Size], times: int, chance: random.Random, dtype: DType
) -> Iterator[list[int]]:
    for size in sizes:
        shape = shape_of(size, chance)
        yield from [Outline(shape, rare=0).steps()] * times


def _sizes_and_values(chance: random.Random, dtype: DType) -> Iterator[list[int]]:
    """float32 meets all kinds of value at each size, and other dtypes the dearer kinds in turn."""
    plain, zeros, *others = range(len(values.rare_values(dtype)))
    in_turn = cycle(others)
    for size in ladder.MEDIUM:
        for rare in (plain, zeros, *(others if dtype is FLOAT32 else [next(in_turn)])):
            yield Outline(shape_of(size, chance), rare).steps()


def _sizes_and_layouts(chance: random.Random, dtype: DType) -> Iterator[list[int]]:
    """float32 meets every pair. Each other dtype meets each size and each layout once."""
    sizes, layouts = ladder.MEDIUM, range(1, len(LAYOUTS))
    pairs = list(product(range(len(sizes)), layouts))
    if dtype is not FLOAT32:
        pairs = [(size, layout) for size, layout in pairs if _is_turn_of(dtype, size + layout)]
    for size, layout in pairs:
        rare = chance.choice([0, 0, 1])
        yield Outline(shape_of(sizes[size], chance), rare, layout).steps()


def _is_turn_of(dtype: DType, number: int) -> bool:
    return number % len(ladder.MEDIUM) == ALL.index(dtype)


def _before_and_after_each_layout(chance: random.Random, dtype: DType) -> Iterator[list[int]]:
    for size, layout in product([ladder.SMALL[2], *ladder.PLANNED[:2]], range(1, len(OWN_STORAGE))):
        yield from (Outline(shape_of(size, chance), 0, now).steps() for now in (layout, 0))


def _large_layouts(chance: random.Random, dtype: DType) -> Iterator[list[int]]:
    for layout, size in product(range(1, len(_OF_LARGE)), [ladder.TILES[0], ladder.GRIDS[1]]):
        shape = shape_of(size, chance)
        is_by_columns = _OF_LARGE[layout] == "column_major"  # so its long stride is the last
        yield Outline(shape[::-1] if is_by_columns else shape, 0, layout).steps()


def _every_order(highest: int, chance: random.Random, dtype: DType) -> Iterator[list[int]]:
    """In every input, and below the highest rank also in some of them."""
    for rank in range(highest, 2, -1):
        for order in range(1, min(math.factorial(rank), VARIANTS)):
            for only in [0] if rank == ladder.HIGHEST_RANK else [0, 1, chance.randint(2, 4)]:
                shape = tuple(chance.choices([2, 3], k=rank))
                yield Outline(shape, 0, 1, only, order).steps()
    # Images are often channels-last, and then one input may be so alone, however the others are.
    for only in (1, 3) * _FORMS:
        yield Outline(tuple(chance.choices([2, 3], k=4)), 0, 1, only, _CHANNELS_LAST).steps()
