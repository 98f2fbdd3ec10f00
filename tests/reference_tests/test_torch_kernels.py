"""Kernels that are made of torch functions and modules."""

import pytest

torch = pytest.importorskip("torch", reason="torch is not installed. `nox -s torch` runs it")
pytestmark = pytest.mark.torch

import torch.nn.functional as F  # noqa: E402

from opconform import Indices, Mask, UsageError, assert_close, check, from_reference  # noqa: E402

X = torch.randn(5, 12, generator=torch.Generator().manual_seed(0))


def checked(op, function, scenarios="random,empty_axis,large_offset", **more):
    chosen = {"dtypes": "float32", "devices": "cpu", "quick": True, "in_process": True}
    return check(op, function, array="torch", scenarios=scenarios, **chosen | more)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    "extreme", [lambda x: x.max(-1).values, lambda x: (x * 2).min(0).values, lambda x: x.max()]
)
def test_an_empty_axis_that_has_no_extreme_is_left_out(extreme, backward):
    op = from_reference(extreme, x="rows cols", name="extreme")
    checked(op, extreme, "random,empty_axis", backward=backward).raise_for_failures()


def losses(logits, labels):
    return F.cross_entropy(logits, labels, reduction="none")


def test_labels_are_int64_and_some_are_ignored():
    labels = Indices("rows", below="classes", unless=-100)
    op = from_reference(losses, logits="rows classes", labels=labels)
    assert checked(op, losses).ok
    assert not checked(op, lambda logits, labels: losses(logits, labels.clamp(min=0))).ok


def test_a_row_that_is_all_masked_may_be_anything_and_no_other():
    def reference(x, hidden):
        return x.masked_fill(hidden, -torch.inf).softmax(-1)

    op = from_reference(reference, x="... cols", hidden=Mask("... cols"))
    assert checked(op, lambda *inputs: reference(*inputs).nan_to_num(0), "random").ok
    assert not checked(op, lambda x, hidden: x.softmax(-1) * ~hidden, "random").ok


def test_a_nan_that_a_causal_mask_hides_need_not_come_through():
    def attention(x, v):
        return F.scaled_dot_product_attention(x, x, v, is_causal=True)

    v = X.clone()
    v[4] = torch.nan
    skipping = torch.cat([attention(X[:4], X[:4]), v[4:]])
    with pytest.raises(AssertionError, match="inconclusive"):
        assert_close(skipping, attention, X, v)


def test_an_input_takes_the_place_of_a_modules_weight_and_the_others_are_constants():
    layer = torch.nn.Linear(6, 3).requires_grad_(False)
    op = from_reference(layer, x="rows 6", weight="3 6")
    assert checked(op, lambda x, weight: x @ weight.T + layer.bias, "random").ok
    assert not checked(op, lambda x, weight: layer(x), "random").ok


def test_tracing_leaves_a_module_as_it_was():
    norm = torch.nn.BatchNorm1d(12)
    expected = torch.nn.BatchNorm1d(12)(X)
    assert_close(expected, norm, X)
    assert norm.num_batches_tracked == 0 and not norm.running_mean.any()


def test_several_outputs_are_each_judged():
    def reference(x, residual):
        return (total := x + residual).softmax(-1), total

    op = from_reference(reference, x="rows cols", residual="rows cols")
    assert checked(op, reference, "random").ok
    assert "out1[" in str(checked(op, lambda x, r: (reference(x, r)[0], x), "random"))


def test_a_cast_allows_a_rounding_and_only_a_cast_does():
    x, weight = X.bfloat16(), X[0].bfloat16()
    rounded_twice = x.float().exp().bfloat16() * weight
    assert_close(rounded_twice, lambda x, w: x.float().exp().to(x.dtype) * w, x, weight)
    with pytest.raises(AssertionError, match="stepwise"):
        assert_close(rounded_twice, lambda x, w: x.exp() * w, x, weight)


def test_numbers_that_the_reference_puts_on_its_inputs_device_are_kept():
    def reference(x):
        factors = torch.tensor([2.0, 3.0], device=x.device) * x.new_tensor(0.5)
        return x[:, [1, 4]] * factors * torch.tensor(3.0).item()

    assert_close(reference(X), reference, X)


def test_a_constant_that_was_written_to_is_no_longer_known():
    def reference(x):
        scale = torch.tensor([1.0])
        scale[0] = x[0, 0]
        return x * scale.item()

    with pytest.raises(UsageError, match="hands a value to Python"):
        assert_close(reference(X), reference, X)


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        (lambda x: x.atan(), r"test_torch_kernels.py:\d+: the reference's aten.atan cannot"),
        (lambda x: torch.fft.fft(x).real, "cannot be traced"),
        (lambda x: F.dropout(x, 0.5), "it is random"),
        (lambda x: x if x.sum() > 0 else -x, "Use torch.where"),
        (lambda x: x[x > 0], "depends on values"),
        (lambda x: x.nonzero(), "aten.nonzero .* depends on values"),
        (lambda x: x.view(torch.int32), "bits of one dtype"),
        (lambda x: x.softmax(-1).topk(2), "aten.topk .* no arithmetic that rounds"),
        (lambda x: x @ x, r"py:\d+: the reference, given x: float32\[5, 12\], raised RuntimeError"),
    ],
)
def test_what_cannot_be_traced_is_named(reference, said):
    with pytest.raises(UsageError, match=said):
        assert_close(X, reference, X)


def test_a_long_chain_of_steps_is_judged_or_refused():
    def chain(x, steps):
        for _ in range(steps):
            x = x.sin()
        return x

    assert_close(chain(X, 100), chain, X, 100)
    with pytest.raises(UsageError, match=r"test_torch_kernels.py:\d+: .*nests too deeply"):
        assert_close(chain(X, 2000), chain, X, 2000)


@pytest.mark.parametrize(
    ("function", "cancelling"),
    [
        (torch.erfc, lambda x: 1 - x.erf()),
        (torch.sinh, lambda x: (x.exp() - (-x).exp()) / 2),
        (F.logsigmoid, lambda x: x.sigmoid().log()),
    ],
)
def test_a_function_that_is_the_whole_reference_is_held_to_relative_error(function, cancelling):
    x = torch.cat([torch.logspace(-9, 0.9, 200), -torch.logspace(-9, 0.9, 200)])
    assert_close(function(x), function, x)
    with pytest.raises(AssertionError, match="wrong"):
        assert_close(cancelling(x), function, x)
    assert_close(cancelling(x) * 3, lambda x: function(x) * 3, x)


def test_the_gradient_of_a_product_is_that_of_the_other_factors():
    op = from_reference(lambda x: x.prod(-1), x="rows cols", name="row_product")

    class Dividing(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.prod(-1)

        @staticmethod
        def backward(context, out_grad):
            (x,) = context.saved_tensors
            return (out_grad * x.prod(-1))[..., None] / x

    assert checked(op, lambda x: x.prod(-1), "random,signed_zero", backward=True).ok
    assert not checked(op, Dividing.apply, "random,signed_zero", backward=True).ok


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_erfc_within_a_formula_may_be_of_an_erf_in_16_bits(dtype):
    x = torch.linspace(-4, 2, 601).to(dtype)
    assert_close(3 * (1 - x.erf()), lambda x: 3 * x.erfc(), x, precision="stepwise")


def test_cases_with_a_computed_index_are_judged_one_by_one():
    def last_kept(x, keep):
        return x.gather(1, keep.cumsum(1).clamp(max=x.shape[1] - 1))

    op = from_reference(last_kept, x="rows cols", keep=Mask("rows cols"))
    checked(op, last_kept, "random", budget=0.5).raise_for_failures()
