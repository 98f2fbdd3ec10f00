"""The scenarios that every kernel has produce what their names say."""

import math
from itertools import islice

import numpy as np
import pytest
from planned_trials import WITH_INPUTS, planned

from opconform.backends.numpy_backend import NumpyBackend
from opconform.conformance.cases.layouts import OWN_STORAGE
from opconform.conformance.cases.packed import pack
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.judge.bounds.elements import bound_of
from opconform.conformance.judge.bounds.rounding import Rounding
from opconform.conformance.worker.call import Caller
from opconform.spec.dtypes import FLOAT16, FLOAT32, INT32, INT64
from opconform.spec.formulas.evaluation import Interpreter, bound, evaluate
from opconform.spec.indexing import indices
from opconform.spec.kernels.prod import prod
from opconform.spec.members import flattened
from opconform.spec.registry import all_kernels, kernel_named
from opconform.spec.tensor import Tensor

KERNELS = all_kernels()


def values_of(trial):
    return [value for tensor in flattened(trial.case.inputs) for value in tensor.data]


SOME_VALUE = {
    "signed_zero": lambda v: v == 0,
    "nan": math.isnan,
    "infinity": math.isinf,
    "special_mix": lambda v: not math.isfinite(v),
    "subnormal": lambda v: 0 < abs(v) < 2**-126,
    "tiny": lambda v: 2**-126 <= abs(v) < 2**-40,
    "huge": lambda v: abs(v) > 2**40,
    "tiny_and_huge": lambda v: not 2**-40 < abs(v) < 2**40,
}


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (kernel, name)
        for kernel in WITH_INPUTS
        for name in SOME_VALUE
        if name in scenarios_of(KERNELS[kernel])
    ],
)
def test_every_case_has_such_a_value(kernel, name):
    trials = planned(kernel, name)
    assert len(trials) >= 8
    assert all(any(map(SOME_VALUE[name], values_of(trial))) for trial in trials)


@pytest.mark.parametrize("kernel", ["kron", "prod", "legacy_expand_grad", "strided_slice"])
def test_the_values_of_the_other_families(kernel):
    def values(name, dtype=None):
        return [value for trial in planned(kernel, name, dtype) for value in values_of(trial)]

    assert {"0.0", "-0.0"} <= set(map(repr, values("signed_zero")))
    assert {"nan", "inf", "-inf", "0.0", "-0.0"} <= set(map(repr, values("special_mix")))
    assert {math.frexp(abs(value))[0] for value in values("powers_of_two")} == {0.5}
    last_bits = np.array(values("full_precision"), np.float32).view(np.uint32) & 1
    assert last_bits.mean() > 0.6
    assert all(value.real and value.imag for value in values("non_real"))
    assert 0 in values("integer_zero", INT32)
    assert {-(2**31), 2**31 - 1} <= set(values("integer_extremes", INT32))
    assert any(float(value) != value for value in values("beyond_2_53", INT64))


@pytest.mark.parametrize("kernel", ["legacy_expand", "strided_slice_grad", "partial_sum_grad"])
def test_distinct(kernel):
    for trial in planned(kernel, "distinct", INT32):
        assert len(set(values_of(trial))) == trial.case.size


@pytest.mark.parametrize("dtype", kernel_named("prod_grad.legacy").dtypes, ids=str)
@pytest.mark.parametrize(
    "kernel", ["kron", "kron_grad", "legacy_expand_grad", "partial_sum", "prod"]
)
def test_exact_values_demand_equality(kernel, dtype):
    bounds = [
        (bound_of(element, Rounding(dtype)), evaluate(element, dtype))
        for trial in planned(kernel, "exact", dtype)[:8]
        for formula in flattened(trial.expected)
        for index in islice(indices(formula.shape), 6)
        for element in [
            Interpreter(dtype).written_out(formula.tree().root, bound(formula.tree(), index))
        ]
    ]
    demanding = [".." not in str(allowed) and allowed.admits(value) for allowed, value in bounds]
    # A long product of complex values has too many bits, even when each part is 1.
    assert sum(demanding) >= len(bounds) * (0.8 if dtype.kind == "complex" else 1)


@pytest.mark.parametrize("layout", OWN_STORAGE[1:])
@pytest.mark.parametrize("kernel", WITH_INPUTS)
def test_layouts_are_drawn_for_each_operand(kernel, layout):
    used = [
        {tensor.layout.partition(":")[0] for tensor in flattened(trial.case.inputs)}
        for trial in planned(kernel, f"layout_{layout}")
    ]
    assert all(layout in layouts for layouts in used)
    assert len(KERNELS[kernel].inputs) == 1 or {layout, "contiguous"} in used


@pytest.mark.parametrize(
    ("layout", "strides"),
    [
        ("contiguous", (12, 4, 1)),
        ("column_major", (1, 2, 6)),
        ("permuted", (1, 8, 2)),
        ("gapped", (24, 8, 2)),
        ("padded_rows", (21, 7, 1)),
        ("offset", (12, 4, 1)),
        ("reversed", (-12, -4, -1)),
        ("reversed_last", (12, 4, -1)),
        ("broadcast", (0, 4, 1)),
        ("channels_last", (12, 1, 3)),
        ("axis_order:1,0,2", (4, 8, 1)),
    ],
)
def test_a_backend_gets_the_layout(layout, strides):
    data = [float(n % 12) for n in range(24)]
    array, storage, _ = Caller(NumpyBackend(), "cpu").place(
        pack(Tensor(FLOAT32, (2, 3, 4), data, layout))
    )
    assert tuple(stride // 4 for stride in array.strides) == strides
    assert array.ravel().tolist() == data
    assert np.isnan(storage[:16]).all() and np.isnan(storage[-16:]).all()
    assert np.isnan(storage[16]) == (layout == "offset")
    assert array.flags.writeable == (layout != "broadcast")


@pytest.mark.parametrize("kernel", WITH_INPUTS)
def test_state_and_medium_sizes(kernel):
    cases = [trial.case for trial in planned(kernel, "same_shapes")]
    for case in cases:
        assert [t.shape for t in flattened(case.previous)] == [
            t.shape for t in flattened(case.inputs)
        ]
    assert sum(case.previous != case.inputs for case in cases) > len(cases) // 2
    tensors = [t for trial in planned(kernel, "medium_sizes") for t in flattened(trial.case.inputs)]
    assert any(max(tensor.shape, default=0) > 16 for tensor in tensors)


@pytest.mark.parametrize("name", ["layout_offset", "same_shapes", "infinity", "exact"])
@pytest.mark.parametrize("kernel", ["kron", "legacy_expand_grad", "prod"])
def test_a_hazard_also_meets_larger_sizes(kernel, name):
    sizes = [trial.case.size for trial in planned(kernel, name)]
    assert sorted(sizes)[len(sizes) // 4] <= 32 < max(sizes)


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_rule_is_broken_by_its_own_scenario(kernel):
    for rule in KERNELS[kernel].rules:
        assert {trial.expected for trial in planned(kernel, f"invalid_{rule.name}")} == {rule}
    assert len(planned(kernel, "random")) >= 30


@pytest.mark.parametrize("name", ["random", "full_precision", "tiny_and_huge", "mixed_zeros"])
@pytest.mark.parametrize("dtype", [FLOAT16, FLOAT32], ids=str)
def test_out_is_the_correctly_rounded_forward_result(name, dtype):
    for trial in planned("prod_grad", name, dtype):
        inputs = trial.case.inputs
        assert inputs["out"] == prod(inputs["x"], **trial.case.attrs)


def test_cases_depend_on_the_seed_alone():
    def cases(seed):
        return [trial.case for trial in planned("strided_slice", "random", seed=seed)]

    assert cases(0) == cases(0) != cases(1)
