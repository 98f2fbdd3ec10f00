"""Preconditions change what is drawn, and leave a scenario its count, variety and point."""

import math
import random
from itertools import islice
from typing import Annotated

import numpy as np
import pytest

from opconform import Formula, Suite, Tensor, kernel, kernel_named
from opconform.conformance.cases.arrays import values_of
from opconform.conformance.cases.choices import Seeded
from opconform.conformance.cases.given_shapes import given_shapes
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.cases.stated import preconditions_from
from opconform.conformance.cases.steering import allowed_length, allowed_lengths
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.cases.to_json import case_to_json
from opconform.spec import registry
from opconform.spec.dtypes import FLOAT16, FLOAT32
from opconform.spec.members import flattened
from opconform.spec.parameters import Floats

SIXTEENS = range(16, 4097, 16)


def cases_of(one, name="random", dtype=FLOAT32, most=None, **stated):
    one = kernel_named(one) if isinstance(one, str) else one
    given = preconditions_from(stated).of(one)
    scenario = given_shapes(one, given.shapes) if given.shapes else scenarios_of(one)[name]
    trials = CaseStream(Recipe(one, scenario, dtype, given), 0).planned()
    return [trial.case for trial in islice(trials, most)]


def shapes_of(case):
    return tuple(tensor.shape for tensor in flattened(case.inputs))


def maker(**dims):
    matmul = kernel_named("matmul")
    given = preconditions_from({"dims": dims})
    scenario = scenarios_of(matmul)["random"]
    return Maker(matmul, scenario, FLOAT32, Seeded(random.Random(0)), 0, given)


def test_lengths_round_up_and_short_ones_spread():
    make = maker(k=SIXTEENS, n=[64, 4096])
    wanted = [1, 2, 3, 32, 65, 1023, 10**6]
    assert [allowed_length(make, "k", n) for n in wanted] == [16, 32, 48, 32, 80, 1024, 4096]
    assert [allowed_length(make, "n", n) for n in (65, 3000)] == [64, 4096]
    assert allowed_length(make, "m", 7) == 7


def test_other_axes_give_way_to_one_that_must_be_long_unless_they_pass_a_grid():
    assert allowed_lengths(maker(k=4096), {"m": 65540, "k": 2}) == {"m": 256, "k": 4096}
    assert allowed_lengths(maker(k="64::64"), {"m": 65540, "k": 2}) == {"m": 65540, "k": 64}


@pytest.mark.parametrize(
    "scenario", ["random", "nan", "one_hot", "large_partial_sums", "long_sums", "after_other_size"]
)
def test_a_product_keeps_its_count_of_varied_cases(scenario):
    cases = cases_of("matmul", scenario, FLOAT16, dims={"k": SIXTEENS})
    assert len(cases) >= len(cases_of("matmul", scenario, FLOAT16))
    calls = [shapes_of(call) for case in cases for call in (case, *case.calls_before())]
    assert all(len(x) == len(y) == 2 and x[1] in SIXTEENS for x, y in calls)
    assert len({x[1] for x, _ in calls}) >= 4
    assert all(shapes_of(case) != shapes_of(one) for case in cases for one in case.earlier)


def in_two_axes(x, *others):
    return len(x) == 2 and x[1] % 8 == 0 and all(other in (x, x[1:], x[:1]) for other in others)


@pytest.mark.parametrize(
    ("name", "scenario"),
    [
        ("add", "random"),
        ("add", "special_pairs"),
        ("where", "random"),
        ("exp", "thresholds"),
        ("layer_norm", "large_offset"),
        ("cross_entropy", "spike"),
        ("sum", "cancelling"),
        ("flip", "random"),
        ("prod", "one_zero"),
    ],
)
def test_naming_an_axis_implies_the_plain_form(name, scenario):
    cases = cases_of(name, scenario, dims={"cols": "8::8"})
    assert len(cases) >= len(cases_of(name, scenario))
    assert all(in_two_axes(*shapes_of(case)) for case in cases)
    assert len(set(map(shapes_of, cases))) > 1


def test_heads_of_one_length_with_fixed_attributes():
    attrs = {"causal": True, "scale": 0.125}
    cases = cases_of("attention", dims={"dim": [64, 128], "kv_heads": 2}, attrs=attrs)
    assert len(cases) == 40 and all(case.attrs == attrs for case in cases)
    found = {(q[3], v[3], k[1], q[1] // k[1]) for q, k, v in map(shapes_of, cases)}
    assert found == {(dim, dim, 2, group) for dim in (64, 128) for group in (1, 2)}


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("matmul", {"ranks": [3]}),
        ("softmax", {"ranks": [6], "attrs": {"axis": 4}}),
        ("prod_grad", {"ranks": [4]}),
        ("topk", {"ranks": [2], "attrs": {"k": 50}}),
        ("conv2d", {"ranks": [4], "attrs": {"stride": [5, 5], "groups": 7}}),
    ],
)
def test_what_a_builder_would_never_draw_is_reached(name, stated):
    cases = cases_of(name, **stated)
    assert len(cases) == scenarios_of(kernel_named(name))["random"].cases
    assert {len(shapes_of(case)[0]) for case in cases} == set(stated["ranks"])
    assert all(case.attrs.items() >= stated.get("attrs", {}).items() for case in cases)


def test_a_hazard_lies_along_the_fixed_axis():
    for case in cases_of("softmax", "sorted_lines", ranks=[3], attrs={"axis": 1}):
        steps = np.diff(values_of(case.inputs["x"]), axis=1)
        assert (steps >= 0).all() or (steps <= 0).all()


def test_a_sweep_keeps_every_value_in_another_shape():
    (flat,) = cases_of("exp", "whole_range", FLOAT16, most=1)
    (folded,) = cases_of("exp", "whole_range", FLOAT16, most=1, dims={"cols": 96})
    assert folded.inputs["x"].shape[1] == 96
    assert set(map(repr, folded.inputs["x"].data)) == set(map(repr, flat.inputs["x"].data))


@pytest.mark.parametrize("scenario", ["random", "layout_mixed", "layout_sizes"])
def test_only_the_named_layouts_occur(scenario):
    cases = cases_of("take", scenario, most=30, layouts=["column_major", "gapped"])
    layouts = {tensor.layout for case in cases for tensor in flattened(case.inputs)}
    assert layouts == {"column_major", "gapped"}


@pytest.mark.parametrize(
    ("name", "scenario", "stated"),
    [
        ("softmax", "high_rank", {"ranks": [2]}),
        ("softmax", "many_lines", {"ranks": [1]}),
        ("softmax", "after_other_rank", {"ranks": [2]}),
        ("softmax", "after_other_attribute", {"attrs": {"axis": -1}}),
        ("softmax", "invalid_axis_range", {"attrs": {"axis": -1}}),
        ("softmax", "layout_gapped", {"layouts": ["contiguous", "offset"]}),
        ("exp", "rank_zero", {"dims": {"cols": 8}}),
        ("exp", "empty_axis", {"dims": {"rows": "1:", "cols": 8}}),
        ("add", "one_stretched", {"dims": {"cols": 8}}),
        ("sum", "several_axes", {"attrs": {"axis": -1}}),
        ("flip", "no_axes", {"attrs": {"axis": [0]}}),
        ("matmul", "batches", {"dims": {"k": 16}}),
        ("attention", "one_key", {"dims": {"kv_len": SIXTEENS}}),
        ("attention", "grouped_heads", {"dims": {"heads": 4, "kv_heads": 4}}),
    ],
)
def test_a_scenario_whose_point_is_forbidden_has_no_case(name, scenario, stated):
    assert cases_of(name, scenario, **stated) == []


def test_a_users_own_builder_is_steered_too(monkeypatch):
    monkeypatch.setattr(registry, "_users", {})
    Rows = Annotated[Tensor, Floats("tokens width")]

    @kernel(dtypes=["float32"])
    def gated(x: Rows, gate: Annotated[Tensor, Floats("width")]) -> Formula:
        return Formula(x.shape, lambda i: x[i] * gate[i[1]])

    @Suite(gated).general
    def small(make):
        shape = make.shape((2, 2))
        return make.case(make.tensor(shape), make.picked(shape[1:], [0.0, 1.0]))

    cases = cases_of(gated, dims={"width": [64, 128]})
    assert len(cases) == 40 and {shapes_of(case)[1] for case in cases} == {(64,), (128,)}
    assert all(len(set(case.inputs["x"].data)) > 16 for case in cases)
    assert {value for case in cases for value in case.inputs["gate"].data} == {0, 1}
    given = cases_of(gated, shapes={"tokens": 9, "width": 33})
    assert list(map(shapes_of, given)) == [((9, 33), (33,))] * 4


@pytest.mark.parametrize(
    ("name", "shape", "expected"),
    [
        ("softmax", "rows=8,cols=50257", [(8, 50257)]),
        ("matmul", "m=400,k=350,n=500", [(400, 350), (350, 500)]),
        ("attention", "batch=1,heads=16,q_len=130,kv_len=130,dim=64", [(1, 16, 130, 64)] * 3),
    ],
)
def test_given_shapes_have_several_kinds_of_value_and_short_records(name, shape, expected):
    cases = cases_of(name, shapes=shape)
    assert [list(shapes_of(case)) for case in cases] == [expected] * 4
    assert all(case.attrs.get("axis", -1) == -1 for case in cases)
    assert all(len(str(case_to_json(case))) < math.prod(expected[0]) / 4 for case in cases)
    ordinary, whole, spiky, negative = (values_of(flattened(case.inputs)[0]) for case in cases)
    assert (ordinary % 1).any() and not (whole % 1).any()
    assert spiky.max() > 10 * ordinary.max() and negative.max() < 0
