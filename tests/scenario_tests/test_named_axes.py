"""What the annotations of a user's kernel say of its axes and its labels."""

from typing import Annotated

import numpy as np
import pytest

import opconform
from opconform import Formula, Tensor, kernel
from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.cases.stated import preconditions_from
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.scenarios.families.calls import builds, typed_call
from opconform.spec import registry
from opconform.spec.dtypes import FLOAT32
from opconform.spec.formulas.nodes import where
from opconform.spec.parameters import Floats, Indices
from opconform.spec.rules import InvalidInput, Unspecified
from opconform.spec.tensor import tensor


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_users", {})


def cases_of(one, scenario="random", **stated):
    recipe = Recipe(one, scenarios_of(one)[scenario], FLOAT32, preconditions_from(stated).of(one))
    return [trial.case for trial in CaseStream(recipe, 0).planned()]


def define_brighten(family):
    @kernel(dtypes=["float32"], family=family)
    def brighten(
        x: Annotated[Tensor, Floats("batch 3 height width")], gain: Annotated[Tensor, Floats("")]
    ) -> Formula:
        return Formula(x.shape, lambda i: x[i] * gain[()])

    return brighten


@pytest.mark.parametrize(
    ("family", "scenario"),
    [("move", "random"), ("normalise", "spike"), ("elementwise", "thresholds")],
)
@pytest.mark.parametrize("dims", [{}, {"width": range(8, 99, 8)}])
def test_a_number_is_a_fixed_length_and_no_axes_are_rank_zero(family, scenario, dims):
    brighten = define_brighten(family)
    assert brighten.plain_form == "x[batch, 3, height, width], gain[]"
    cases = cases_of(brighten, scenario, dims=dims)
    assert len(cases) == scenarios_of(brighten)[scenario].cases
    assert {(case.inputs["x"].shape[1], case.inputs["gain"].shape) for case in cases} == {(3, ())}
    assert len({case.inputs["x"].shape for case in cases}) > 2


def test_another_length_than_the_fixed_one_is_unspecified():
    with pytest.raises(Unspecified):
        define_brighten("move")(tensor([[[[1]], [[2]]]]), tensor(2))


def test_labels_may_have_the_value_that_is_ignored():
    @kernel(dtypes=["float32"], family="normalise")
    def pick(
        x: Annotated[Tensor, Floats("rows classes")],
        labels: Annotated[Tensor, Indices("rows", below="classes", unless=-100)],
    ) -> Formula:
        return Formula(labels.shape, lambda i: where(labels[i] < 0, 0, x[i[0], labels[i]]))

    labels = [label for case in cases_of(pick) for label in case.inputs["labels"].data]
    assert 0 < labels.count(-100) < len(labels) / 2
    with pytest.raises(InvalidInput):
        pick(tensor([[1]]), tensor([-99], "int64"))


def scaling_by(factor):
    @kernel(dtypes=["float32"], family="elementwise")
    def scaled(x: Tensor) -> Formula:
        return Formula(x.shape, lambda i: x[i] * factor)

    return scaled


def test_a_users_kernel_can_complete_the_plans_of_its_family():
    @builds(scaled := scaling_by(2))
    def in_pairs(make, plan):
        plan.shape = (*plan.shape, 2)
        return typed_call(make, plan)

    assert {case.inputs["x"].shape[-1] for case in cases_of(scaled)} == {2}
    assert len({case.inputs["x"].shape[-1] for case in cases_of(scaling_by(3))}) > 1


def test_a_kernel_whose_name_was_taken_is_still_the_one_that_is_checked():
    doubled, tripled = scaling_by(2), scaling_by(3)
    few = {"scenarios": "random", "quick": True, "in_process": True}
    assert opconform.check(doubled, lambda x: x * np.float32(2), **few)
    assert not opconform.check(doubled, lambda x: x * np.float32(3), **few)
    assert opconform.kernel_named("scaled") is tripled


def test_a_kernel_does_not_get_the_scenarios_of_an_earlier_one_of_its_name():
    assert "whole_range" in scenarios_of(scaling_by(2))

    @kernel(dtypes=["float32"], family="move")
    def scaled(x: Tensor) -> Formula:
        return Formula(x.shape, lambda i: x[i])

    assert "whole_range" not in scenarios_of(scaled)
