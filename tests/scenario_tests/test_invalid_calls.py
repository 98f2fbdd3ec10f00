"""A rule of a typed parameter is broken in each of the ways that a lax check would miss."""

import pytest
from planned_trials import planned

import opconform
from opconform.backends.numpy_backend import NumpyBackend

SEEDS = pytest.mark.parametrize("seed", [0, 1, 2])


def cases(*cell, seed):
    return [trial.case for trial in planned(*cell, seed=seed)]


@SEEDS
def test_an_axis_is_repeated_under_either_number(seed):
    lists = [case.attrs["axis"] for case in cases("sum", "invalid_axis_distinct", seed=seed)]
    assert {len(set(axes)) == len(axes) for axes in lists} == {False, True}


@SEEDS
def test_a_missing_axis_need_not_be_the_first(seed):
    found = cases("sum", "invalid_axis_range", seed=seed)
    assert any(0 <= case.attrs["axis"][0] < case.inputs["x"].rank for case in found)


@SEEDS
def test_an_index_lies_just_past_either_end_or_fits_only_in_its_low_bits(seed):
    beyond, entries = set(), set()
    for case in cases("take", "invalid_index_range", seed=seed):
        length, indices = case.inputs["x"].shape[case.attrs["axis"]], case.inputs["indices"].data
        beyond |= {index - length if index > 0 else index + length for index in indices}
        entries |= set(indices)
    assert beyond >= {0, -1}
    assert entries >= {2**16, 2**32, -(2**32)}


@SEEDS
def test_shapes_differ_on_a_leading_axis_too(seed):
    found = cases("rms_norm_grad", "invalid_shapes", seed=seed)
    assert any(len({tensor.shape[-1] for tensor in case.inputs.values()}) == 1 for case in found)


def test_an_empty_tensor_cannot_be_lengthened():
    function = NumpyBackend.kernels["rms_norm"]
    options = {"scenarios": "invalid_shapes", "invalid": True, "in_process": True}
    with pytest.raises(opconform.UsageError, match="no case of it meets the preconditions"):
        opconform.check("rms_norm", function, array="numpy", dims={"cols": 0}, **options)
