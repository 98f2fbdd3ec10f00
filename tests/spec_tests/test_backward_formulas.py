"""The gradients of every backward pass against central differences of its forward."""

import random
from dataclasses import replace

import numpy as np
import pytest

import opconform
from opconform.conformance.cases.choices import Seeded
from opconform.conformance.cases.preconditions import Preconditions
from opconform.conformance.cases.scenario import Recipe
from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.run.backward import obstacle_to
from opconform.spec import registry
from opconform.spec.backward import backward_of
from opconform.spec.dtypes import FLOAT64
from opconform.spec.formulas.formula import elements_in
from opconform.spec.formulas.reductions import Each
from opconform.spec.members import flattened
from opconform.spec.registry import all_kernels, is_shipped
from opconform.spec.tensor import Tensor

STEP = 2.0**-22
CASES = 3
REFUSED = {
    **dict.fromkeys(["argmax", "equal", "less", "nonzero"], "takes floats and returns one"),
    **dict.fromkeys(["sort", "topk"], "it sorts"),
    "full": "it takes no floats",
    "cumprod": "it multiplies along an axis",
    "strided_slice_array": "it returns a list",
}
FLAT = {"floor", "round", "floor_divide"}
POSITIVE = {"log", "log1p", "sqrt", "rsqrt", "pow"}
SHIPPED = {name: one for name, one in all_kernels().items() if is_shipped(one)}
DIFFERENTIABLE = [n for n, k in SHIPPED.items() if not k.gradient and k.base_name not in REFUSED]

REFERENCES = {
    "softmax": (lambda x: (e := np.exp(x - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True)),
    "gram": lambda x: np.tanh(x @ x.T),
    "diagonal": lambda x: np.einsum("ii->i", x.T @ x),
    "regrouped": lambda x: np.sin(x.reshape(3, 8)[::-1, 1::3]).T.reshape(-1),
    "joined": lambda x: np.concatenate([x[:, 2:], x[:, :3] ** 2], 1),
    "chosen": lambda x: np.where(x * 2 > 1, np.log(abs(x)), np.minimum(x, -x * x)),
    "running": lambda x: np.cumsum(np.exp(x), 1) / x.std(),
    "peak": lambda x: (x * x[::-1] + x).max(1),
    "two": lambda x: (x.mean(0), np.sqrt((x * x).sum(1))),
}


def mapped(inputs, change):
    def one(tensor):
        return change(tensor) if tensor.dtype is FLOAT64 else tensor

    return {n: list(map(one, v)) if isinstance(v, list) else one(v) for n, v in inputs.items()}


def holding(like, values):
    return Tensor(FLOAT64, like.shape, list(map(float, values)))


def inner(first, second):
    return sum(np.vdot(a.data, b.data) for a, b in zip(first, second, strict=True))


def slopes_of(kernel, inputs, attrs, rng):
    """For each input, the slope in one direction: by its gradient, and by central differences."""
    own = {name: value for name, value in attrs.items() if name != "requires_grad"}
    given = {name: value for name, value in inputs.items() if name != "out_grad"}
    out_grads, grads = flattened({"": inputs["out_grad"]}), kernel.evaluate(inputs, attrs)
    assert list(grads) == [f"{name}_grad" for name in attrs["requires_grad"]]
    for name in attrs["requires_grad"]:
        direction = mapped({name: given[name]}, lambda t: holding(t, rng.normal(size=t.size)))
        found = flattened({name: grads[f"{name}_grad"]})
        assert [one.shape for one in found] == [one.shape for one in flattened(direction)]
        ends = []
        for step in (STEP, -STEP):
            shifts = iter([np.multiply(one.data, step) for one in flattened(direction)])
            moved = mapped({name: given[name]}, lambda t, s=shifts: holding(t, t.data + next(s)))
            ends.append(inner(flattened(kernel.forward.evaluate(given | moved, own)), out_grads))
        yield inner(found, flattened(direction)), (ends[0] - ends[1]) / (2 * STEP)


def generated(kernel):
    scenario = replace(scenarios_of(kernel)["random"], layouts=())
    recipe, chance = Recipe(kernel, scenario, FLOAT64), random.Random(kernel.name)
    trials = filter(None, (recipe.trial(Seeded(chance), 0) for _ in range(2000)))
    cases = (one.case for one in trials if 8 <= one.case.size <= 120)
    return (one for one in cases if {t.dtype for t in kernel.data_in(one.inputs)} == {FLOAT64})


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_shipped_kernel_has_the_slopes_of_its_forward(name):
    kernel, rng, pairs = backward_of(SHIPPED[name]), np.random.default_rng(0), []
    shape_values = abs if name in POSITIVE else np.positive
    for _, case in zip(range(CASES), generated(kernel), strict=False):
        inputs = mapped(case.inputs, lambda t: holding(t, shape_values(rng.normal(size=t.size))))
        pairs += slopes_of(kernel, inputs, case.attrs, rng)
    by_gradient, by_differences = zip(*pairs, strict=True)
    assert by_gradient == pytest.approx(by_differences, rel=1e-6, abs=1e-6)
    assert any(by_differences) != (name in FLAT)


@pytest.mark.parametrize("name", REFERENCES)
def test_a_numpy_reference_has_the_slopes_of_its_forward(name, monkeypatch):
    monkeypatch.setattr(registry, "_users", {})
    op = opconform.from_reference(REFERENCES[name], array="numpy", name="differenced", x="4 6")
    kernel, rng = backward_of(op), np.random.default_rng(0)
    case = next(generated(kernel))
    inputs = mapped(case.inputs, lambda t: holding(t, rng.normal(size=t.size)))
    ((by_gradient, by_differences),) = slopes_of(kernel, inputs, case.attrs, rng)
    assert by_differences
    assert by_gradient == pytest.approx(by_differences, rel=1e-6)


@pytest.mark.parametrize(("name", "reason"), [*REFUSED.items(), ("gelu_grad", "a gradient itself")])
def test_what_has_no_gradient_says_why(name, reason):
    assert reason in obstacle_to(backward_of(SHIPPED[name]), Preconditions())


@pytest.mark.parametrize(
    ("name", "shapes", "attrs", "terms"),
    [
        ("reshape", [(60, 70), (42, 100)], {"shape": [42, 100]}, set()),
        ("legacy_expand", [(50, 7), (150, 14)], {"expand_times": [3, 2]}, {6}),
        ("matmul", [(30, 40), (40, 50), (30, 50)], {}, {50}),
        (
            "conv2d",
            [(2, 4, 41, 41), (6, 2, 3, 3), (2, 6, 21, 21)],
            {"stride": [2, 2], "padding": [1, 1], "dilation": [1, 1], "groups": 2},
            {3 * 3 * 3},
        ),
    ],
)
def test_a_gradient_adds_up_only_over_the_places_that_read_it(name, shapes, attrs, terms):
    kernel = backward_of(SHIPPED[name])
    inputs = kernel.named([Tensor(FLOAT64, one, [1.0] * np.prod(one)) for one in shapes])
    (gradient,) = kernel.formulas(inputs, attrs | {"requires_grad": ["x"]}).values()
    assert {one.length for one in elements_in(gradient.tree().root) if type(one) is Each} == terms
