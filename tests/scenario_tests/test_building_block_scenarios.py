"""Each scenario of the kernels that prod_grad is built from gives what its name says."""

import cmath
import math
from contextlib import suppress
from fractions import Fraction
from itertools import product
from types import SimpleNamespace

import pytest

from opconform.conformance.cases.ladder import boundary_lengths
from opconform.conformance.cases.scenario import Recipe, Scenario
from opconform.conformance.cases.shaped import shaped_scenarios
from opconform.conformance.cases.standard import standard_scenarios
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.cases.suite import scenarios_of
from opconform.spec.dtypes import FLOAT32, dtype_named
from opconform.spec.indexing import indices
from opconform.spec.registry import kernel_named
from opconform.spec.rules import InvalidInput
from opconform.spec.tensor import Tensor


def planned(name, scenario, dtype=FLOAT32):
    """The arguments of each case by name, and the shape of its output as `out`."""
    kernel = kernel_named(name)
    trials = CaseStream(Recipe(kernel, scenarios_of(kernel)[scenario], dtype), 0).planned()
    return [
        SimpleNamespace(**case.inputs, **case.attrs, out=next(iter(expected.values())).shape)
        for case, expected, *_ in trials
    ]


def is_high(shape):
    return 4 <= len(shape) <= 8


def is_descending(axes):
    return len(axes) > 1 and axes == sorted(axes, reverse=True)


def is_negative_zero(value):
    return value == 0 and math.copysign(1, value.real) < 0


def zeros_per_line(c):
    starts = [index for index in indices(c.x.shape) if index[c.dim] == 0]
    steps = range(c.x.shape[c.dim])
    return {sum(c.x[(*s[: c.dim], i, *s[c.dim + 1 :])] == 0 for i in steps) for s in starts}


def cuts(c):
    return [(c.x.shape[a], s, e) for a, s, e in zip(c.axes, c.starts, c.ends, strict=True)]


def ulps_off(c, value=None):
    """How far a fill value is from the nearest of its dtype."""
    dtype, value = dtype_named(c.dtype), value or c.value
    ulp = math.ldexp(dtype.unit_roundoff, math.frexp(value)[1])
    return abs(value - dtype.round(value)) / ulp


def has(test):
    return lambda c: any(test(value, c.x.dtype) for value in c.x.data)


def pairwise(test):
    return lambda c: all(test(a, b, c.x.dtype) for a, b in zip(c.x.data, c.y.data, strict=True))


def stretched(first, second):
    return any(m == 1 < n for m, n in zip(first.shape, second.shape, strict=True))


def are_neighbours(a, b, dtype):
    return a != b and dtype.round((Fraction(a.real) + Fraction(b.real)) / 2) in (a, b)


def reciprocal_of_own_value(c):
    (divisor,) = c.y.data
    assert set(c.x.data) == {divisor}
    assert c.x.size > 1
    return abs(1 / Fraction(divisor))


def square(value):
    return Fraction(abs(value)) ** 2


BROADCASTING = {
    "alternately_stretched": lambda c: any(
        set(t.shape[parity::2]) == {1} and 1 not in t.shape[1 - parity :: 2] and t.rank >= 4
        for t in (c.x, c.y)
        for parity in (0, 1)
    ),
    "no_broadcast": lambda c: c.x.shape == c.y.shape,
    "rank_zero": lambda c: () in (c.x.shape, c.y.shape),
    "one_element": lambda c: any(t.rank and t.size == 1 for t in (c.x, c.y)),
    "unequal_ranks": lambda c: 0 < c.x.rank != c.y.rank > 0,
    "one_stretched": lambda c: stretched(c.x, c.y) != stretched(c.y, c.x),
    "both_stretched": lambda c: stretched(c.x, c.y) and stretched(c.y, c.x),
    "empty_axis": lambda c: c.x.shape == c.y.shape and not c.x.size,
    "stretched_to_empty": lambda c: 0 in c.out and (c.x.size or c.y.size),
    "high_rank": lambda c: is_high(c.out),
}

PREDICATES = {
    "cumprod": {
        "inclusive": lambda c: not c.exclusive and not c.reverse,
        "exclusive": lambda c: c.exclusive and not c.reverse,
        "reverse": lambda c: not c.exclusive and c.reverse,
        "exclusive_reverse": lambda c: c.exclusive and c.reverse,
        "one_zero": lambda c: zeros_per_line(c) == {1},
        "two_zeros": lambda c: zeros_per_line(c) == {2},
        "rank_zero": lambda c: c.x.shape == (),
        "empty_axis": lambda c: not c.x.size,
        "negative_dim": lambda c: c.dim < 0,
        "high_rank": lambda c: is_high(c.x.shape),
    },
    "flip": {
        "rank_zero": lambda c: c.x.shape == (),
        "no_axes": lambda c: c.axis == [] and c.x.size > 1,
        "empty_axis": lambda c: not c.x.size,
        "negative_axes": lambda c: min(c.axis) < 0,
        "unsorted_axes": lambda c: is_descending(c.axis),
        "high_rank": lambda c: is_high(c.x.shape),
    },
    "concat": {
        "one_input": lambda c: len(c.x) == 1,
        "equal_lengths": lambda c: len(c.x) > 1 and len({part.shape for part in c.x}) == 1,
        "some_empty": lambda c: {bool(part.size) for part in c.x} == {False, True},
        "all_empty": lambda c: c.out[c.axis] == 0,
        "empty_other_axis": lambda c: c.out[c.axis] > 0 and 0 in c.out,
        "negative_axis": lambda c: c.axis < 0,
        "high_rank": lambda c: is_high(c.out),
    },
    "slice": {
        "negative_bounds": lambda c: max(c.starts) < 0 and 0 not in c.out,
        "clamped_bounds": lambda c: all(s < -n or e > n for n, s, e in cuts(c)),
        "wide_bounds": lambda c: all(max(-s, e) >= 2**15 for _, s, e in cuts(c)),
        "empty_result": lambda c: c.starts == c.ends and c.x.size,
        "end_before_start": lambda c: all(0 <= e < s for _, s, e in cuts(c)),
        "empty_axis": lambda c: not c.x.size,
        "unsorted_axes": lambda c: c.axes != sorted(c.axes),
        "high_rank": lambda c: is_high(c.x.shape),
        "decrease_some": lambda c: 0 < len(c.out) < c.x.rank,
        "decrease_all": lambda c: c.out == (),
        "decrease_unsliced": lambda c: set(c.decrease_axis) - set(c.axes),
        "decrease_beside_empty": lambda c: c.decrease_axis and 0 in c.out,
        "decrease_last": lambda c: (
            {(-1, 0, -1)}
            == {
                (c.starts[n], c.ends[n], c.infer_flags[n])
                for n in map(c.axes.index, c.decrease_axis)
            }
        ),
        "idle_flags": lambda c: 1 not in c.infer_flags and not c.decrease_axis,
        "no_flags": lambda c: c.infer_flags == [],
    },
    "reshape": {
        "inferred_length": lambda c: -1 in c.shape and 0 not in c.shape,
        "copied_length": lambda c: 0 in c.shape and -1 not in c.shape and c.x.size,
        "copied_and_inferred": lambda c: 0 in c.shape and -1 in c.shape,
        "rank_zero": lambda c: () in (c.x.shape, c.out),
        "empty_copied": lambda c: not c.x.size and 0 in c.shape,
        "empty_inferred": lambda c: not c.x.size and -1 in c.shape,
        "high_rank": lambda c: is_high(c.x.shape) and is_high(c.out),
    },
    "full": {
        "rank_zero": lambda c: c.out == (),
        "empty_axis": lambda c: 0 in c.out,
        "high_rank": lambda c: is_high(c.out),
        "rounded_value": lambda c: 0.1 < ulps_off(c) < 0.3,
        "tied_value": lambda c: ulps_off(c) == 0.5,
        "nearly_tied_value": lambda c: (
            0.499 < ulps_off(c) < 0.5 and FLOAT32.round(c.value) == c.value
        ),
        "integer_value": lambda c: type(c.value) is int,
        "wide_value": lambda c: float(c.value) != c.value,
        "extreme_value": lambda c: c.value in ((d := dtype_named(c.dtype)).lowest, d.largest),
        "negative_zero": lambda c: is_negative_zero(c.value),
    },
    "nonzero": {
        "all_zero": lambda c: c.x.size and c.out[0] == 0,
        "no_zero": lambda c: c.out[0] == c.x.size > 0,
        "negative_zero": has(lambda value, _: is_negative_zero(value)),
        "nan_elements": has(lambda value, _: cmath.isnan(value)),
        "smallest_subnormal": has(lambda value, d: abs(value) == d.smallest_subnormal),
        "smallest_normal": has(lambda value, d: abs(value) == d.smallest_normal),
        "imaginary_only": has(lambda value, _: value and not value.real),
        "high_bits_only": has(lambda value, d: value and value % 16**d.size == 0),
        "empty_axis": lambda c: not c.x.size,
        "high_rank": lambda c: is_high(c.x.shape),
    },
    "multiply": BROADCASTING,
    "equal": {
        **BROADCASTING,
        "near_zero": pairwise(
            lambda a, b, d: 0 in (a, b) and d.smallest_normal <= abs(a - b) < 1e-8
        ),
        "one_ulp_apart": pairwise(are_neighbours),
        "adjacent_integers": pairwise(
            lambda a, b, d: abs(a - b) == 1 and abs(a) > 2 ** {4: 24, 8: 53}[d.size]
        ),
        "same_low_bits": pairwise(lambda a, b, d: a != b and (a - b) % 16**d.size == 0),
        "one_part_equal": pairwise(lambda a, b, _: (a.real == b.real) != (a.imag == b.imag)),
        "opposite_zeros": pairwise(lambda a, b, _: a == b == 0 and repr(a) != repr(b)),
        "same_non_finite": pairwise(lambda a, b, _: not cmath.isfinite(a) and repr(a) == repr(b)),
    },
    "divide": {
        **BROADCASTING,
        "huge_scalar_divisor": lambda c: reciprocal_of_own_value(c) < c.x.dtype.smallest_normal,
        "subnormal_scalar_divisor": lambda c: reciprocal_of_own_value(c) > c.x.dtype.largest,
        "both_tiny": pairwise(lambda a, b, d: square(b) < d.smallest_subnormal and abs(a / b) < 4),
        "both_huge": pairwise(lambda a, b, d: square(b) > d.largest and 0.5 < abs(a / b) < 4),
        "zero_divisor": pairwise(lambda a, b, _: b == 0),
        "negative_quotient": pairwise(lambda a, b, _: a * b < 0 and a % b),
    },
}

# The lengths of a case among which a sized scenario's own must be.
LENGTHS = {
    ("cumprod", "long_lines"): lambda c: [c.x.shape[c.dim]],
    ("cumprod", "many_lines"): lambda c: [c.x.shape[1 - c.dim]],
    ("flip", "long_axis"): lambda c: [c.x.shape[axis] for axis in c.axis],
    ("concat", "long_input"): lambda c: [part.shape[c.axis] for part in c.x],
    ("concat", "long_other_axis"): lambda c: [c.out[1 - c.axis]],
    ("concat", "many_inputs"): lambda c: [len(c.x)],
    ("slice", "long_result"): lambda c: [c.out[c.axes[0]]],
    ("slice", "long_rest"): lambda c: [c.x.shape[1 - c.decrease_axis[0]]],
    ("slice", "far_from_the_end"): lambda c: [-c.starts[0]],
    ("nonzero", "few_hits"): lambda c: c.x.shape,
    ("reshape", "long_axis"): lambda c: c.x.shape,
    ("nonzero", "long_axis"): lambda c: c.x.shape,
    **{(name, "many_lines"): lambda c: c.x.shape[:1] for name in ("flip", "reshape", "nonzero")},
    **{(name, "long_axis"): lambda c: c.out for name in ("full", "equal", "multiply", "divide")},
}

SMALL_SHAPES = [shape for rank in range(3) for shape in product((1, 2, 3), repeat=rank)]
BROADCASTING_PAIRS = sum(
    all(m == n or 1 in (m, n) for m, n in zip(x[::-1], y[::-1], strict=False))
    for x, y in product(SMALL_SHAPES, repeat=2)
)


def count_valid_reshapes():
    olds = [old for old in SMALL_SHAPES if old and 3 not in old]
    news = [new for rank in range(3) for new in product((1, 2, 4, 0, -1), repeat=rank)]
    valid = 0
    for old, new in product(olds, news):
        with suppress(InvalidInput):
            kernel_named("reshape")(Tensor(FLOAT32, old, [1.0] * math.prod(old)), shape=new)
            valid += 1
    return valid


# What tells the cases of an enumerated scenario apart, and how many its domain has.
DOMAINS = {
    ("cumprod", "small_shapes"): (
        lambda c: (c.out, c.dim, c.exclusive, c.reverse),
        (3 + 9 * 2) * 4,
    ),
    ("flip", "small_shapes"): (lambda c: (c.out, c.axis), 3 * 2 + 9 * 4),
    ("concat", "small_shapes"): (lambda c: ([t.shape for t in c.x], c.axis), 9 + 9 * 3 * 2),
    ("concat", "empty_patterns"): (lambda c: [bool(t.size) for t in c.x], 4 + 8 + 16 + 32),
    ("slice", "extreme_bounds"): (cuts, 7**2),
    ("reshape", "empty_beside_wide"): (lambda c: c.out, 3),
    ("full", "empty_beside_wide"): (lambda c: c.out, 3),
    ("slice", "small_bounds"): (cuts, 5**2 + 7**2 + 9**2),
    ("reshape", "small_shapes"): (lambda c: (c.x.shape, c.shape), count_valid_reshapes()),
    ("full", "small_shapes"): (lambda c: (c.out, c.value), 12 * 2),
    ("nonzero", "small_patterns"): (lambda c: c.x, 2 + 4 + 2 + 4 + 4 + 16),
    **{
        (name, "small_shapes"): (lambda c: (c.x.shape, c.y.shape), BROADCASTING_PAIRS)
        for name in ("equal", "multiply", "divide")
    },
}

DRAWN = [(name, scenario) for name, predicates in PREDICATES.items() for scenario in predicates]


@pytest.mark.parametrize(("name", "scenario"), DRAWN)
def test_every_case_is_what_the_name_says(name, scenario):
    described = scenarios_of(kernel_named(name))[scenario]
    for dtype in described.usual:
        cases = planned(name, scenario, dtype)
        assert len(cases) == described.cases
        for case in cases:
            assert PREDICATES[name][scenario](case), case


@pytest.mark.parametrize(("name", "scenario"), LENGTHS)
def test_sized_scenario_reaches_every_length(name, scenario):
    wanted = boundary_lengths(scenarios_of(kernel_named(name))[scenario].longest)
    for length, case in zip(wanted, planned(name, scenario), strict=True):
        assert length in LENGTHS[name, scenario](case)


@pytest.mark.parametrize(("name", "scenario"), DOMAINS)
def test_enumerated_scenario_covers_its_domain(name, scenario):
    identity, count = DOMAINS[name, scenario]
    assert len({repr(identity(case)) for case in planned(name, scenario)}) == count


@pytest.mark.parametrize("name", PREDICATES)
def test_no_scenario_goes_unproved(name):
    kernel = kernel_named(name)
    standard = standard_scenarios(kernel, Scenario("", "", print), copies=False)
    own = {scenario.name for scenario in scenarios_of(kernel).values() if not scenario.rule}
    own -= {scenario.name for scenario in (*standard, *shaped_scenarios(kernel, print))}
    own -= {"special_pairs"}  # which test_families.py proves
    own -= {"special_scalars"}  # and test_sizes_meet_attributes.py
    assert own == {scenario for of, scenario in [*DRAWN, *LENGTHS, *DOMAINS] if of == name}


def test_random_equal_gives_both_answers_often():
    equal = kernel_named("equal")
    answers = [answer for c in planned("equal", "random") for answer in equal(c.x, c.y).data]
    assert 0.25 < sum(answers) / len(answers) < 0.75


def test_random_divide_has_no_zero_divisor():
    assert all(all(case.y.data) for case in planned("divide", "random"))
