"""The families of tiles, products and slices: preconditions steer them, and users' ops may join."""

import math

import numpy as np
import pytest
from test_steering import cases_of, shapes_of

import opconform
from opconform import Formula, Product, Tensor, kernel
from opconform.conformance.cases.arrays import values_of
from opconform.conformance.cases.suite import scenarios_of
from opconform.spec import registry
from opconform.spec.errors import UsageError
from opconform.spec.formulas.reductions import along
from opconform.spec.indexing import Ints
from opconform.spec.members import flattened
from opconform.spec.parameters import Axis

WITH_INPUTS = [
    "concat", "cumprod", "kron", "kron_grad", "legacy_expand", "legacy_expand_grad", "partial_sum",
    "partial_sum_grad", "prod", "prod_grad", "slice", "strided_slice", "strided_slice_grad",
    "strided_slice_array", "strided_slice_array_grad",
]  # fmt: skip


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_users", {})


def shapes_of_x(cases):
    return {x.shape for case in cases for x in flattened({"x": case.inputs["x"]})}


def test_every_shipped_kernel_has_a_family():
    kernels = filter(registry.is_shipped, registry.all_kernels().values())
    assert [one.name for one in kernels if not one.has_family] == []


@pytest.mark.parametrize("name", WITH_INPUTS)
def test_x_has_the_named_axes(name):
    cases = cases_of(name, dims={"cols": "8::8"})
    assert len(cases) == scenarios_of(opconform.kernel_named(name))["random"].cases
    assert {(len(shape), shape[-1] % 8) for shape in shapes_of_x(cases)} == {(2, 0)}
    assert len(shapes_of_x(cases)) > 3
    assert shapes_of_x(cases_of(name, shapes="rows=33,cols=70")) == {(33, 70)}


@pytest.mark.parametrize(
    ("name", "scenario", "stated"),
    [
        ("kron_grad", "random", {"ranks": [5]}),
        ("legacy_expand_grad", "random", {"ranks": [2], "attrs": {"expand_times": [5, 7]}}),
        ("concat", "random", {"ranks": [6], "attrs": {"axis": -5}}),
        ("concat", "some_empty", {"ranks": [5], "attrs": {"axis": -2}}),
        ("partial_sum_grad", "random", {"ranks": [2], "attrs": {"start_index": 9, "length": 30}}),
        ("cumprod", "one_zero", {"ranks": [5], "attrs": {"dim": 3, "reverse": True}}),
        ("strided_slice_grad", "wide_bounds", {"ranks": [5], "attrs": {"axes": [4], "strides": 1}}),
    ],
)
def test_ranks_and_attributes_that_are_never_drawn_are_reached(name, scenario, stated):
    cases = cases_of(name, scenario, **stated)
    assert len(cases) == scenarios_of(opconform.kernel_named(name))[scenario].cases
    assert {len(shape) for shape in shapes_of_x(cases)} == set(stated["ranks"])


@pytest.mark.parametrize(
    ("name", "scenario", "stated"),
    [
        ("kron", "rank_zero", {"ranks": [3]}),
        ("legacy_expand", "zero_times", {"attrs": {"expand_times": [2]}}),
        ("prod", "negative_dims", {"attrs": {"dims": [0]}}),
        ("cumprod", "exclusive", {"attrs": {"exclusive": False}}),
        ("strided_slice", "negative_stride", {"attrs": {"strides": [1]}}),
        ("cumprod", "long_lines", {"dims": {"cols": 0}}),
        ("slice", "high_rank", {"ranks": [2]}),
    ],
)
def test_a_scenario_whose_point_is_forbidden_has_no_case(name, scenario, stated):
    assert cases_of(name, scenario, **stated) == []


@pytest.mark.parametrize("scenario", ["random", "one_zero", "small_zero_patterns"])
@pytest.mark.parametrize("stated", [{"attrs": {"dims": [0]}}, {"dims": {"cols": [2, 8]}}])
def test_out_stays_the_product_of_x(scenario, stated):
    cases = cases_of("prod_grad", scenario, **stated)
    assert cases
    for case in cases:
        product = values_of(case.inputs["x"]).astype(float).prod(tuple(case.attrs["dims"]))
        np.testing.assert_allclose(values_of(case.inputs["out"]).ravel(), product.ravel(), 1e-6)


def test_the_other_factor_gives_way_to_a_large_x():
    cases = cases_of("kron", "long_y", most=3, dims={"cols": 4096})
    assert max(math.prod(x) * math.prod(y) for x, y in map(shapes_of, cases)) <= 2**22


def test_a_users_product_meets_the_zeros_of_its_family(own_registry):
    @kernel(dtypes=["float32"], family="product")
    def line_product(x: Tensor, *, axis: Axis) -> Formula:
        return Formula(x.shape, lambda i: Product(along(x, axis, i)))

    def right(x, *, axis):
        return np.broadcast_to(x.prod(axis, keepdims=True), x.shape).copy()

    def skips_zeros(x, *, axis):
        return right(np.where(x == 0, 1, x), axis=axis)

    few = {"scenarios": ["random", "one_zero", "negative_dims"], "quick": True, "in_process": True}
    assert opconform.check(line_product, right, **few)
    assert not opconform.check(line_product, skips_zeros, **few)


def test_a_users_repeat_has_the_family_of_tiles(own_registry):
    @kernel(dtypes=["float32"], family="tile")
    def repeat(x: Tensor, *, counts: Ints) -> Formula:
        shape = tuple(n * count for n, count in zip(x.shape, counts, strict=True))
        return Formula(shape, lambda i: x[tuple(a // n for a, n in zip(i, counts, strict=True))])

    assert max(max(case.attrs["counts"]) for case in cases_of(repeat, "long_y", most=3)) > 2**16


@pytest.mark.parametrize("family", ["tile", "slicing"])
def test_other_parameters_than_a_family_takes_are_refused(family, own_registry):
    @kernel(dtypes=["float32"], family=family)
    def same(x: Tensor) -> Formula:
        return Formula(x.shape, lambda i: x[i])

    with pytest.raises(UsageError, match="same needs the parameters of"):
        scenarios_of(same)
