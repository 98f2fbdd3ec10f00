"""A traced reference means what torch computes, and its bounds are tight."""

import pytest

torch = pytest.importorskip("torch", reason="torch is not installed. `nox -s torch` runs it")
pytestmark = pytest.mark.torch

from torch_references import DIFFERENTIABLE, OTHERS  # noqa: E402

import opconform  # noqa: E402
from opconform.conformance.references import torch_calls  # noqa: E402
from opconform.conformance.references.assert_close import _case_of  # noqa: E402

EVERY = DIFFERENTIABLE | OTHERS


def drawn(shapes, dtype):
    chance = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=chance).to(dtype) for shape in shapes]


def listed(returned):
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def assert_right_and_tight(reference, inputs, share=2**-8):
    outputs = [one.detach() for one in listed(reference(*inputs))]
    opconform.assert_close(outputs, reference, *inputs)
    for number, output in enumerate(outputs):
        wrong = output * (1 + share) if output.is_floating_point() else output.logical_not()
        changed = [*outputs[:number], wrong.to(output.dtype), *outputs[number + 1 :]]
        with pytest.raises(AssertionError, match="assert_close: value"):
            opconform.assert_close(changed, reference, *inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", EVERY)
def test_eager_passes_and_a_small_error_fails(name, dtype):
    reference, *shapes = EVERY[name]
    assert_right_and_tight(reference, drawn(shapes, dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", sorted(DIFFERENTIABLE.keys() - {"pools_3d"}))
def test_a_fused_16_bit_kernel_passes(name, dtype):
    reference, *shapes = EVERY[name]
    inputs = drawn(shapes, dtype)
    fused = reference(*[one.float() for one in inputs]).to(reference(*inputs).dtype)
    opconform.assert_close(fused, reference, *inputs)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_autograd_passes_and_a_small_error_fails(name):
    reference, *shapes = EVERY[name]
    inputs = drawn(shapes, torch.float32)

    def gradients(*tensors):
        return torch_calls.gradients(reference, [True] * len(inputs), *map(torch.detach, tensors))

    assert_right_and_tight(gradients, [*inputs, torch.rand(reference(*inputs).shape) + 1], 2**-6)


@pytest.mark.parametrize("name", EVERY)
def test_the_exact_interpreter_agrees_with_torch(name):
    reference, *shapes = EVERY[name]
    inputs = drawn(shapes, torch.float64)
    case = _case_of(reference, inputs)
    exact = case.kernel.evaluate(case.inputs, {}).values()
    for ours, theirs in zip(exact, listed(reference(*inputs)), strict=True):
        found = torch.tensor(ours.tolist(), dtype=theirs.dtype)
        torch.testing.assert_close(found, theirs, rtol=1e-5, atol=1e-6)


def test_a_row_that_a_constant_mask_hides_may_be_zero():
    def reference(q, k, v):
        mask = torch.ones(6, 6, dtype=torch.bool).tril(-1)
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)

    assert_right_and_tight(reference, drawn([(1, 6, 8)] * 3, torch.float32))


def test_a_score_that_outweighs_its_mask_counts():
    scores, mask = torch.tensor([[0.0, 50000], [1, 2]]), torch.tensor([0.0, -40000])
    assert_right_and_tight(lambda x, mask: (x + mask).softmax(-1), [scores, mask])


def test_a_value_is_handed_to_python_only_while_it_is_constant():
    def reference(x):
        scale = torch.ones(3)
        scale[1] = x[0]
        return x * scale.sum().item()

    (x,) = drawn([(3,)], torch.float32)
    with pytest.raises(opconform.UsageError, match="hands a value to Python"):
        opconform.assert_close(x, reference, x)


def test_autocast_is_refused_where_it_would_change_a_product():
    (x,) = drawn([(4, 4)], torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        opconform.assert_close(x @ x, torch.matmul, x.bfloat16(), x.bfloat16())
        with pytest.raises(opconform.UsageError, match="autocast would change it"):
            opconform.assert_close(x @ x, torch.matmul, x, x)


@pytest.mark.parametrize(
    ("descending", "right", "unstable"),
    [(False, [2, 0, 1, 3, 4], [2, 1, 0, 3, 4]), (True, [4, 0, 1, 3, 2], [4, 3, 1, 0, 2])],
)
def test_a_stable_sort_must_keep_the_order_of_equal_values(descending, right, unstable):
    x, right, unstable = map(torch.tensor, ([1, 1, 0, 1, torch.nan], right, unstable))

    def stable(x):
        return x.argsort(descending=descending, stable=True)

    opconform.assert_close(right, stable, x)
    opconform.assert_close(right + 1, lambda x: torch.arange(1, 6)[stable(x)], x)
    opconform.assert_close(unstable, lambda x: x.argsort(descending=descending), x)
    with pytest.raises(AssertionError, match="2 of 5 elements"):
        opconform.assert_close(unstable, stable, x)
