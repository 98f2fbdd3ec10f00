"""Each scenario of the kernels from Paddle's headers produces what its name says."""

import math
from functools import cached_property

import pytest

from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.scenarios.families.product import positions_in
from opconform.spec.kernels.prod import Groups
from opconform.spec.kernels.slice_selection import Slice, header_rule, python_rule
from opconform.spec.members import flattened
from opconform.spec.registry import all_kernels


class Seen:
    """A case, with its inputs and attributes as fields."""

    def __init__(self, trial):
        self.case, self.expected = trial.case, trial.expected
        vars(self).update(trial.case.inputs, **trial.case.attrs)

    @property
    def outputs(self):
        return flattened(self.expected)

    @cached_property
    def groups(self):
        places = positions_in(self.x.shape, Groups(self.x.shape, **self.case.attrs).axes)
        return [[self.x.data[place] for place in group] for group in places]

    @property
    def zeros(self):
        return {group.count(0) for group in self.groups}

    @property
    def lengths(self):
        return (len(self.x),) if isinstance(self.x, list) else self.x.shape

    @property
    def taken(self):
        rule = python_rule if self.case.kernel.name.endswith(".python") else header_rule
        return Slice(**self.case.attrs).select(self.lengths, rule)

    @property
    def cuts(self):
        lengths = [self.lengths[axis] for axis in self.axes]
        return list(zip(lengths, self.starts, self.ends, self.strides, strict=True))


def is_wide(number):
    return abs(number) >= 2**15


def is_dense(lengths, rank):
    return len(lengths) >= rank and min(lengths) > 1


def is_huge(c):
    return math.prod(c.outputs[0].shape) > 2**31


SLICES = {
    "negative_stride": lambda c: max(c.strides) < 0 and all(c.taken),
    "negative_bounds": lambda c: max(c.starts) < 0,
    "end_minus_one": lambda c: set(c.ends) == {-1},
    "beyond_the_ends": lambda c: all(max(a, b) > n or min(a, b) < -n for n, a, b, _ in c.cuts),
    "wide_bounds": lambda c: all(is_wide(a) or is_wide(b) for _, a, b, _ in c.cuts),
    "wide_stride": lambda c: all(map(is_wide, c.strides)),
    "empty_selection": lambda c: not all(c.taken),
    "infer_flags": lambda c: 1 not in c.infer_flags and not c.decrease_axis,
    "decrease_all": lambda c: len(c.decrease_axis) == len(c.lengths),
    "decrease_last": lambda c: all(
        list(c.taken[axis]) == [c.lengths[axis] - 1] and c.ends[c.axes.index(axis)] == 0
        for axis in c.decrease_axis or [99]
    ),
}
EVERY_CASE = {
    "kron": {
        "rank_zero": lambda c: 0 in (c.x.rank, c.y.rank),
        "unequal_ranks": lambda c: c.x.rank != c.y.rank,
        "high_rank": lambda c: max(c.x.rank, c.y.rank) >= 4,
        "empty_axis": lambda c: 0 in (c.x.size, c.y.size),
        "many_long_axes": lambda c: is_dense(c.x.shape, 4) or is_dense(c.y.shape, 4),
        "wide_accumulator": lambda c: c.case.accumulate and c.x.dtype.size == 2,
        "beyond_2_31": is_huge,
    },
    "legacy_expand": {
        "zero_times": lambda c: 0 in c.expand_times and c.x.size,
        "empty_axis": lambda c: not c.x.size,
        "all_ones": lambda c: set(c.expand_times) == {1},
        "high_rank": lambda c: c.x.rank >= 4,
        "many_long_axes": lambda c: is_dense(c.x.shape, 6) or is_dense(c.expand_times, 6),
        "odd_periods": lambda c: c.x.size <= 130,
        "wide_accumulator": lambda c: c.case.accumulate and c.x.dtype.size == 2,
        "beyond_2_31": is_huge,
    },
    "partial_sum": {
        "to_the_end": lambda c: c.length == -1,
        "zero_length": lambda c: c.length == 0,
        "empty_axis": lambda c: c.x[0].shape[0] == 0,
        "unequal_widths": lambda c: len({x.shape[1] for x in c.x}) > 1,
        "wide_accumulator": lambda c: c.case.accumulate and c.x[0].dtype.size == 2,
    },
    "prod": {
        "no_zero": lambda c: c.zeros == {0},
        "powers": lambda c: c.x.layout == "broadcast" and {len(set(g)) for g in c.groups} == {1},
        "one_zero": lambda c: c.zeros == {1},
        "two_zeros": lambda c: c.zeros == {2},
        "many_zeros": lambda c: min(c.zeros) >= 3,
        "mixed_zeros": lambda c: c.zeros <= {0, 1, 2},
        "negative_zero": lambda c: all("-0.0" in map(repr, group) for group in c.groups),
        "rank_zero": lambda c: c.x.rank == 0,
        "empty_axis": lambda c: not c.x.size,
        "negative_dims": lambda c: min(c.dims) < 0,
        "unsorted_dims": lambda c: c.dims != sorted(c.dims),
        "reduce_all_overrides": lambda c: c.reduce_all,
        "many_long_axes": lambda c: is_dense(c.x.shape, 5),
        "empty_dims": lambda c: not c.dims and not c.reduce_all,
        "high_rank": lambda c: c.x.rank >= 4,
    },
    "strided_slice_array": SLICES
    | {
        "empty_unselected": lambda c: any(x.size == 0 for x in c.x),
        "any_ranks": lambda c: all(x.rank <= 8 for x in c.x),
        "with_lod": lambda c: all(x.lod for x in c.x),
    },
    "strided_slice": SLICES
    | {
        "widest_stride": lambda c: c.strides == [2**63 - 1] and c.x.shape[0] - c.starts[0] < 4,
        "widest_stride_long_span": lambda c: (
            c.strides == [2**63 - 1] and c.x.shape[0] - c.starts[0] >= 4
        ),
        "empty_axis": lambda c: not c.x.size,
        "unsorted_axes": lambda c: c.axes != sorted(c.axes),
        "high_rank": lambda c: 4 <= c.x.rank <= 6,
        "many_long_axes": lambda c: is_dense(c.x.shape, 5),
        "rank_above_six": lambda c: c.x.rank > 6,
        "decrease_one": lambda c: len(c.decrease_axis) == 1 < c.x.rank,
        "decrease_several": lambda c: 1 < len(c.decrease_axis) < c.x.rank,
        "decrease_beside_empty": lambda c: c.decrease_axis and not c.x.size,
        "decrease_unsliced": lambda c: set(c.decrease_axis) - set(c.axes),
        "decrease_kept": lambda c: c.decrease_axis and c.out_grad.rank == c.x.rank,
        "beyond_2_31": is_huge,
    },
}

# What a scenario's cases must reach between them.
REACHED = {
    ("prod", "mixed_zeros"): (lambda c: len(c.zeros) > 1, {False, True}),
    ("prod", "one_zero"): (
        lambda c: (len(c.groups) == 1, len(c.dims) == 1),
        {(True, True), (True, False), (False, True)},
    ),
    ("prod", "two_zeros"): (lambda c: c.keep_dim, {False, True}),
    ("prod", "high_rank"): (lambda c: c.x.rank, {4, 8}),
    ("kron", "high_rank"): (lambda c: max(c.x.rank, c.y.rank), {8}),
    ("legacy_expand", "high_rank"): (lambda c: c.x.rank, {7, 8}),
    ("legacy_expand", "odd_periods"): (lambda c: c.x.size > 64 and c.x.size % 2, {1}),
    ("strided_slice", "negative_stride"): (lambda c: c.strides[0], {-1, -2, -3}),
    ("strided_slice", "wide_bounds"): (lambda c: max(c.starts + c.ends) >= 2**62, {False, True}),
    ("strided_slice_array", "any_ranks"): (lambda c: min(c.x[0].rank, 4), {0, 4}),
}

# The length that a sized scenario takes to both sides of each power of two.
LENGTHS = {
    "long_x": lambda c: c.x.size,
    "long_y": lambda c: c.y.size,
    "long_axis": lambda c: max(c.x.shape),
    "many_times": lambda c: max(c.expand_times),
    "many_rows": lambda c: c.x[0].shape[0],
    "many_columns": lambda c: max(
        c.length, c.start_index, c.x[0].shape[1] - c.start_index - c.length
    ),
    "many_inputs": lambda c: len(c.x),
    "long_group": lambda c: len(c.groups[0]),
    "long_group_with_zeros": lambda c: 0 in c.groups[0] and len(c.groups[0]),
    "group_of_zeros": lambda c: list(c.groups[0]).count(0),
    "many_groups": lambda c: math.prod(Groups(c.x.shape, **c.case.attrs).out_shape),
    "long_rest": lambda c: c.x.shape[1 - c.decrease_axis[0]],
    "far_from_the_end": lambda c: -c.starts[0],
    "long_selection": lambda c: len(c.taken[c.axes[0]]),
    "long_list": lambda c: len(c.x),
    "long_element": lambda c: c.x[0].size,
}

# How many cases an enumerated scenario has.
DOMAINS = {
    ("kron", "small_shapes"): 12 * 12,
    ("legacy_expand", "small_shapes"): 3 * 3 + 9 * 9,
    ("partial_sum", "small_windows"): 2 * 2 * sum(w * (w + 1) // 2 + w for w in range(1, 5)),
    ("prod", "small_zero_patterns"): 3 * 2 * 2**4,
    ("strided_slice.python", "small_slices"): 4 * sum((2 * n + 3) ** 2 for n in (1, 2, 3)),
    ("strided_slice_array.python", "small_slices"): 4 * sum((2 * n + 3) ** 2 for n in (0, 1, 2)),
}


def family_of(kernel):
    return next((family for family in EVERY_CASE if kernel.name.startswith(family)), None)


def planned(kernel, name):
    kernel = all_kernels()[kernel] if isinstance(kernel, str) else kernel
    scenario = scenarios_of(kernel)[name]
    recipe = Recipe(kernel, scenario, next(iter(scenario.usual)))
    return list(map(Seen, CaseStream(recipe, 0).planned()))


def own_scenarios(*orders):
    """Those that are neither standard nor invalid, which other tests cover."""
    return [
        pytest.param(kernel, name, id=f"{kernel.name}/{name}")
        for kernel in filter(family_of, all_kernels().values())
        for name, scenario in scenarios_of(kernel).items()
        if scenario.build is not scenarios_of(kernel)["random"].build
        and not scenario.rule
        and (scenario.order in orders or (name == "wide_accumulator" and "drawn" in orders))
    ]


@pytest.mark.parametrize(("kernel", "name"), own_scenarios("drawn", "huge"))
def test_every_case_is_what_the_name_says(kernel, name):
    cases = planned(kernel, name)
    assert len(cases) >= 2
    assert [c.case for c in cases if not EVERY_CASE[family_of(kernel)][name](c)] == []


@pytest.mark.parametrize(("kernel", "name"), REACHED)
def test_the_cases_reach(kernel, name):
    feature, wanted = REACHED[kernel, name]
    assert set(map(feature, planned(kernel, name))) >= wanted


@pytest.mark.parametrize(("kernel", "name"), own_scenarios("sized"))
def test_lengths_lie_on_both_sides_of_each_power_of_two(kernel, name):
    cases, longest = planned(kernel, name), scenarios_of(kernel)[name].longest
    if name == "long_output":
        assert max(c.x.size + c.y.size for c in cases) < 600
        assert max(c.x.size * c.y.size for c in cases) > 2**16
    elif name == "wide_accumulator":
        assert max(c.case.size for c in cases) > 256
    else:
        wanted = {2**n + step for n in range(2, longest.bit_length()) for step in (-1, 1)}
        assert set(map(LENGTHS[name], cases)) >= wanted


@pytest.mark.parametrize(("kernel", "name"), DOMAINS)
def test_small_domains_are_whole(kernel, name):
    def structure(c):
        tensors = flattened(c.case.inputs)
        return repr(([(t.shape, [not value for value in t.data]) for t in tensors], c.case.attrs))

    assert len(set(map(structure, planned(kernel, name)))) == DOMAINS[kernel, name]
