"""The families' hazards are really in their cases, and users' ops keep their own scenarios."""

import math

import numpy as np
import pytest
from planned_trials import planned

from opconform import FLOATS, Formula, Suite, Tensor, kernel, kernel_named
from opconform.conformance.cases.arrays import values_of
from opconform.conformance.cases.packed import pack
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.scenarios.families.sweeps import special_values
from opconform.spec import registry
from opconform.spec.dtypes import BFLOAT16, DTYPES, FLOAT16, FLOAT32, INT64
from opconform.spec.members import flattened


def first_inputs(*cell):
    return [values_of(flattened(trial.case.inputs)[0]) for trial in planned(*cell)]


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
@pytest.mark.parametrize(("name", "left_out"), [("exp", 0), ("round", 0), ("silu", 1)])
def test_every_16_bit_value_is_tried(name, left_out, dtype):
    x = planned(name, "whole_range", dtype)[0].case.inputs["x"]
    assert len(np.unique(np.frombuffer(pack(x).content, np.uint16))) == 2**16 - left_out


def test_wider_floats_meet_every_binade_and_the_edge_of_overflow():
    x = first_inputs("exp", "whole_range")[0]
    assert set(np.frexp(x[np.isfinite(x) & (x < 0)])[1]) == set(range(-148, 129))
    with np.errstate(all="ignore"):
        near = x[abs(x - math.log(FLOAT32.largest)) < 2e-5]
        assert set(np.isinf(np.exp(near))) == {False, True}


@pytest.mark.parametrize("name", ["pow", "divide", "less"])
def test_every_pair_of_special_values_meets(name):
    pairs = {
        repr(pair)
        for trial in planned(name, "special_pairs")
        for pair in zip(*(one.data for one in flattened(trial.case.inputs)), strict=True)
    }
    assert len(pairs) == len(special_values(FLOAT32)) ** 2


def test_a_cast_meets_every_target_its_ties_and_small_nan_payloads():
    cases = {t.case.attrs["dtype"]: t.case.inputs["x"] for t in planned("astype", "every_target")}
    assert cases.keys() == DTYPES.keys()
    bits = set(np.frombuffer(pack(cases["bfloat16"]).content, np.uint32).tolist())
    assert {0x7F800001, 0x3F808000, 0x3F818000} <= bits
    assert max(value for value in cases["float8_e4m3fn"].data if value == value) == 448


@pytest.mark.parametrize("name", ["softmax", "cross_entropy", "logsumexp"])
def test_a_vocabulary_begins_with_whole_blocks_of_masks(name):
    trials = [t for seed in range(4) for t in planned(name, "split_lines", seed=seed)]
    lines = [values_of(flattened(t.case.inputs)[0]).ravel() for t in trials]
    assert max(map(len, lines)) > 2**17
    assert any(np.isneginf(line[:4096]).all() for line in lines)


@pytest.mark.parametrize("dtype", [FLOAT16, INT64], ids=str)
def test_extremes_tie_across_blocks(dtype):
    def spans(x):
        places = np.flatnonzero(x == x.max())
        return 1 < len(places) < 13 and np.ptp(places) > 1024

    lines = [
        x for name in ("blocked", "split") for x in first_inputs("argmax", f"{name}_lines", dtype)
    ]
    assert any(map(spans, lines))


def test_labels_are_ignored_and_ignore_index_may_be_a_class():
    cases = [trial.case for trial in planned("cross_entropy", "random")]
    ignored = [c for c in cases if c.attrs["ignore_index"] in c.inputs["labels"].data]
    assert {0 <= c.attrs["ignore_index"] < c.inputs["logits"].shape[1] for c in ignored} == {0, 1}


def test_attention_meets_groups_wide_heads_and_unequal_lengths():
    def shapes(scenario):
        cases = [t.case for seed in range(3) for t in planned("attention", scenario, seed=seed)]
        return [(c.inputs["q"].shape, c.inputs["k"].shape, c.attrs["causal"]) for c in cases]

    assert any(q[1] > k[1] > 1 for q, k, _ in shapes("grouped_heads"))
    assert max(q[3] for q, _, _ in shapes("head_lengths")) == 256
    orders = {np.sign(q[2] - k[2]) for q, k, causal in shapes("tiles") if causal and q[2] > 128}
    assert orders == {-1, 0, 1}


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_users", {})


def test_an_op_that_only_takes_a_shipped_name_has_no_dialects(own_registry):
    @kernel(dtypes=FLOATS)
    def gelu(x: Tensor) -> Formula:
        return Formula(x.shape, lambda i: x[i])

    assert registry.dialects_of(gelu) == registry.dialects_of(kernel_named("gelu.tanh")) == []


def test_a_users_dialect_has_the_family_of_its_kernel(own_registry):
    @kernel(name="multiply.first", dtypes=FLOATS)
    def first(x: Tensor, y: Tensor) -> Formula:
        return Formula(x.shape, lambda i: x[i])

    assert {"random", "both_stretched"} <= scenarios_of(first).keys()


def test_an_op_with_a_dot_and_its_own_builder_keeps_to_that(own_registry):
    @kernel(name="exp.doubled", dtypes=FLOATS)
    def doubled(x: Tensor) -> Formula:
        return Formula(x.shape, lambda i: x[i] * 2)

    Suite.of(doubled).general(lambda make: make.case(make.tensor((2,))))
    assert "whole_range" not in scenarios_of(doubled)
