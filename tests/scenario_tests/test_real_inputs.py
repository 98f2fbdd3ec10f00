"""Every kernel meets real sizes, every layout, earlier calls and unusual NaNs."""

import json
import math
from itertools import permutations

import numpy as np
import pytest
from planned_trials import WITH_INPUTS, planned, stream_of

from opconform.backends.numpy_backend import NumpyBackend
from opconform.conformance.cases.arrays import ArrayData, values_of
from opconform.conformance.cases.from_json import case_from_json, tensor_from_json
from opconform.conformance.cases.packed import pack
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.cases.to_json import case_to_json
from opconform.conformance.judge.requests import request
from opconform.conformance.worker.call import Caller
from opconform.reports.stored import stored_tensors
from opconform.spec.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from opconform.spec.errors import UsageError
from opconform.spec.members import flattened
from opconform.spec.registry import all_kernels

KERNELS = all_kernels()


def inputs_of(case):
    return flattened(case.inputs)


def shapes_of(trial):
    return [one.shape for one in (*inputs_of(trial.case), *flattened(trial.expected))]


def arrays_given(trial):
    """What a backend receives."""
    given = []

    class Spy(NumpyBackend):
        kernels = {trial.case.kernel.name: lambda *inputs, **_: given.append(inputs)}  # noqa: RUF012

    Caller(Spy(), "cpu").call(request(trial))
    return given[-1]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.slow
def test_every_kernel_meets_real_sizes(kernel):
    def shapes(name):
        return [shape for trial in planned(kernel, name) for shape in shapes_of(trial)]

    assert max(map(math.prod, shapes("large_tensors"))) >= 2**21
    assert any(sum(n > 32 and n % 32 > 0 for n in shape) >= 2 for shape in shapes("large_tiles"))
    grids = [shape for shape in shapes("large_grids") if shape]
    assert any(math.prod(shape[:-1]) > 65535 for shape in grids)
    columns = 2 if KERNELS[kernel].family == "attention" else -1  # the keys, as heads are short
    assert any(shape[columns] > 65535 for shape in grids)
    assert {trial.case.calls for trial in planned(kernel, "races")} == {100}


@pytest.mark.parametrize("kernel", ["sum", "prod", "max", "logsumexp"])
def test_a_reduction_races_on_several_lines_that_blocks_must_share(kernel):
    sizes = [map(math.prod, shapes_of(trial)) for trial in planned(kernel, "races")]
    assert any(lines > 1 and elements // lines > 4096 for elements, lines in sizes)


@pytest.mark.parametrize("kernel", ["flip", "multiply", "softmax"])
def test_no_two_tiles_of_a_large_input_are_alike(kernel):
    for trial in planned(kernel, "large_tiles"):
        values = values_of(max(inputs_of(trial.case), key=lambda one: one.size)).ravel()
        tiles = values[: values.size // 64 * 64].reshape(-1, 64)
        assert len(np.unique(tiles, axis=0)) == len(tiles)


def test_every_axis_order_and_long_strides_reach_the_backend():
    orders = {
        tuple(np.argsort(arrays_given(trial)[0].strides))
        for trial in planned("flip", "layout_every_order")
    }
    assert len(orders) == sum(len(list(permutations(range(rank)))) - 1 for rank in (3, 4, 5))
    arrays = [arrays_given(trial)[0] for trial in planned("flip", "layout_large")]
    assert any(x.strides[0] > 4 * 2**16 for x in arrays)
    assert any(x.strides[-1] > 4 * 2**16 for x in arrays)


def test_an_axis_of_length_one_has_any_stride():
    arrays = [arrays_given(trial)[0] for trial in planned("flip", "layout_unit_strides")]
    strides = {s // 4 for x in arrays for n, s in zip(x.shape, x.strides, strict=True) if n == 1}
    assert {0, 7, 2**16 + 1} <= strides


@pytest.mark.parametrize("kernel", ["multiply", "matmul", "kron"])
def test_operands_are_misaligned_alone_and_share_memory(kernel):
    pairs = [arrays_given(trial) for trial in planned(kernel, "layout_offset")]
    aligned = {tuple(one.ctypes.data % 16 == 0 for one in pair) for pair in pairs}
    assert {(True, False), (False, True)} <= aligned

    trials = [t for seed in range(2) for t in planned(kernel, "layout_shared", seed=seed)]
    pairs = list(map(arrays_given, trials))
    for trial, pair in zip(trials, pairs, strict=True):
        assert [one.ravel().tolist() for one in pair] == [t.data for t in inputs_of(trial.case)]
        assert np.shares_memory(*pair)
    assert any(x is y for x, y in pairs)
    assert any(x.ctypes.data != y.ctypes.data for x, y in pairs)
    assert any(x.ctypes.data == y.ctypes.data and not y.flags.c_contiguous for x, y in pairs)


def facets(case):
    return {
        "size": [one.shape for one in inputs_of(case)],
        "rank": [one.rank for one in inputs_of(case)],
        "layout": [one.layout for one in inputs_of(case)],
        "dtype": case.dtype,
        "attribute": case.attrs,
    }


@pytest.mark.parametrize("what", ["size", "rank", "layout", "dtype", "attribute"])
@pytest.mark.parametrize("kernel", ["softmax", "cumprod", "flip"])
def test_the_call_before_differs_in_one_thing(kernel, what):
    # Another rank is another shape, and has other axes to name.
    may_differ = {what, "size", "attribute"} if what == "rank" else {what}
    trials = planned(kernel, "after_float64" if what == "dtype" else f"after_other_{what}")
    assert len(trials) >= 10
    for case, *_ in trials:
        now, (before,) = facets(case), map(facets, case.earlier)
        differing = {name for name in now if now[name] != before[name]}
        assert what in differing and differing <= may_differ


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16, FLOAT32, FLOAT64], ids=str)
def test_nans_have_both_signs_and_small_payloads(dtype):
    trials = planned("multiply", "nan_payloads", dtype)
    content = b"".join(pack(one).content for trial in trials for one in inputs_of(trial.case))
    bits = set(np.frombuffer(content, f"u{dtype.size}").tolist())
    sign = 1 << 8 * dtype.size - 1
    infinity = sign - (1 << dtype.precision - 1)
    assert {infinity + 1, sign + infinity + 1, sign - 1} <= bits


@pytest.mark.parametrize(
    "name", ["nan_payloads", "layout_shared", "layout_large", "after_int32", "races"]
)
def test_a_case_file_holds_the_very_bytes_in_little_room(name):
    for trial in planned("multiply", name):
        text = json.dumps(case_to_json(trial.case))
        again = trial._replace(case=case_from_json(json.loads(text)))
        assert request(again) == request(trial) and again.case.calls == trial.case.calls
        assert len(text) < 100_000


def test_a_report_shows_the_first_values_of_a_dealt_tensor():
    (case, *_), *_ = planned("flip", "large_tiles")
    (stored,) = stored_tensors(case_to_json(case)["inputs"]).values()
    assert stored.data is None and stored.first_values(8) == list(case.inputs["x"].data[:8])


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ("axis_order:0,0", "each of the 2 axes once"),
        ("shared:1,0", "each of the 2 axes once"),
        ("offset:x", "one number"),
        ("gapped:2", "takes no number"),
    ],
)
def test_a_mistyped_layout_is_refused(layout, cause):
    with pytest.raises(UsageError, match=cause):
        tensor_from_json({"dtype": "int8", "shape": [1, 1], "data": [1], "layout": layout})


@pytest.mark.parametrize("kernel", WITH_INPUTS)
def test_quick_cases_are_small(kernel):
    small = [name for name, one in scenarios_of(KERNELS[kernel]).items() if one.is_small]
    assert "layout_offset" in small and "large_tiles" not in small
    whole, quick = (planned(kernel, "layout_offset", quick=quick) for quick in (False, True))
    assert len(quick) == 8 < len(whole)
    assert all(any(one.case == other.case for other in whole) for one in quick)


def test_further_cases_are_steered_toward_the_largest_error():
    def mean_reach(weight):
        """The error that is reported grows with the decisions, if it has any weight."""
        reached = []

        def judging(trials):
            reached.append(sum(next(trials).choices.steps))
            return weight * reached[-1] if len(reached) < 195 else None

        stream_of("strided_slice", "random").further(judging)
        return np.mean(reached[100:])

    assert mean_reach(1.0) > 1.5 * mean_reach(0.0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kernel", "rule", "attribute"),
    [
        ("cumsum", "axis_range", "axis"),
        ("sum", "axis_range", "axis"),
        ("take", "axis_range", "axis"),
        ("concat", "axis_range", "axis"),
        ("flip", "axis_range", "axis"),
        ("prod_grad", "dim_range", "dims"),
        ("strided_slice", "axis_range", "axes"),
        ("strided_slice", "decrease_range", "decrease_axis"),
    ],
)
def test_a_missing_axis_is_near_and_at_each_extreme(kernel, rule, attribute, seed):
    trials = planned(kernel, f"invalid_{rule}", seed=seed, quick=True)
    axes = {max(np.ravel(one.case.attrs[attribute]).tolist(), key=abs) for one in trials}
    assert axes >= {2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32, -(2**32), 2**63 - 1, -(2**63)}
    assert min(map(abs, axes)) < 9


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_extremes_of_an_array_are_those_of_its_values(dtype):
    values = [-math.inf, -3.0, -(2.0**-24), -0.0, 0.5, 7.0, math.inf, math.nan, -math.nan]
    for chosen in permutations(values, 3):
        numbers = [value for value in chosen if value == value]
        found = ArrayData(np.array(chosen, dtype)).extremes()
        assert found[-2:] == [min(numbers), max(numbers)]
        assert math.isnan(found[0]) == (len(numbers) < 3)
