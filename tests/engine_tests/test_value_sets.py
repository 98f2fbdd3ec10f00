"""What a backend that compiles each shape is given, and what its results say of that."""

from collections import Counter

import pytest
from engine_runs import command, results_in

from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.cases.structures import structure_of
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.scenarios.families.sweeps import special_values
from opconform.spec.backward import backward_of
from opconform.spec.dtypes import FLOAT32
from opconform.spec.registry import kernel_named

BACKENDS = """
import numpy as np
import opconform

class Slow(opconform.NumpyArrays):
    name = "slow"
    kernels = {"negative": np.negative}
    max_cases = 2

class Compiling(Slow):
    name = "compiling"
    value_sets = 5
"""


def trials_of(kernel, scenario, max_cases=1, value_sets=8):
    kernel = kernel_named(kernel)
    stream = CaseStream(Recipe(kernel, scenarios_of(kernel)[scenario], FLOAT32), 0)
    return list(stream.limited(max_cases, value_sets))


def values_of(trials, name="x"):
    return [repr(list(trial.case.inputs[name].data)) for trial in trials]


def test_the_first_planned_cases_come_first_and_then_with_other_values():
    first, cases = trials_of("kron", "random", 2, value_sets=1), trials_of("kron", "random", 2)
    assert values_of(cases[:2]) == values_of(first)
    sets = Counter(map(structure_of, cases))
    assert sets.keys() == set(map(structure_of, first))
    assert min(sets.values()) >= 8
    assert len(set(values_of(cases))) >= 12
    assert values_of(cases) == values_of(trials_of("kron", "random", 2))


@pytest.mark.parametrize("value_sets", [1, 8])
@pytest.mark.parametrize("scenario", ["random", "layout_sizes"])
def test_a_backend_that_runs_one_structure_is_asked_for_every_gradient(scenario, value_sets):
    kernel = backward_of(kernel_named("multiply"))
    recipe = Recipe(kernel, scenarios_of(kernel)[scenario], FLOAT32)
    for seed in range(8):
        first = next(CaseStream(recipe, seed).limited(1, value_sets))
        assert first.case.attrs["requires_grad"] == ["x", "y"]
    every = list(CaseStream(recipe, 0).limited(1000, 1))
    assert len(every) == len(list(CaseStream(recipe, 0).planned()))
    assert {len(trial.case.attrs["requires_grad"]) for trial in every} == {1, 2}


def test_later_planned_cases_of_the_same_structure_are_run():
    exponents = set(values_of(trials_of("pow", "special_pairs"), "y"))
    assert len(exponents) == len(special_values(FLOAT32))


def test_each_hazard_meets_the_one_length():
    cases = trials_of("softmax", "blocked_lines")
    assert len(set(map(structure_of, cases))) == 1
    assert any("-inf" in values for values in values_of(cases))


def test_a_large_case_gets_no_other_values():
    assert len(trials_of("sum", "million_terms")) == 1


def test_values_that_change_the_shape_of_an_output_are_left_out():
    assert len({trial.expected["out"].shape for trial in trials_of("nonzero", "random")}) == 1


def test_without_max_cases_the_plan_is_unchanged():
    assert values_of(trials_of("exp", "nan", None)) == values_of(trials_of("exp", "nan", None, 1))


def test_results_say_what_ran_and_max_cases_alone_keeps_its_meaning(tmp_path):
    (tmp_path / "mine.py").write_text(BACKENDS)
    cell = ["--kernel=negative", "--scenario=random", "--dtype=float32"]
    status, output = command(tmp_path, "run", "--backend=mine.py:Slow,mine.py:Compiling", *cell)
    assert status == 0, output
    results = results_in(tmp_path)
    cases = {cell.id.backend: cell.cases for cell in results.cells}
    assert cases["slow"] == 2 and cases["compiling"] >= 10
    assert [column.value_sets for column in results.header.columns] == [1, 5]
    assert output.count("runs at most 2 cases a cell") == 1
    assert output.count("meets at most 2 sets of shapes and attributes a cell") == 1
