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


MEETING_A_NUMBER = {
    **{name: getattr(torch, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "floor_divide": torch.floor_divide,
    "remainder": torch.remainder,
    "truncated": lambda x, n: torch.div(x, n, rounding_mode="trunc"),
    "rank_0": lambda x, n: torch.tensor(n) > x,
    "maximum": lambda x, n: torch.maximum(x, torch.tensor(n)),
    "min": lambda x, n: torch.min(x, torch.tensor(n)),
    "where": lambda x, n: torch.where(x > 1, x, torch.tensor(n)) > 100,
    "clamp": lambda x, n: x.clamp(max=torch.tensor(n)),
}


@pytest.mark.parametrize("name", MEETING_A_NUMBER)
@pytest.mark.parametrize(
    ("dtype", "number"), [(torch.uint8, -1), (torch.int8, 300), (torch.int32, 2**32 + 44)]
)
def test_a_number_wraps_into_the_dtype_of_the_integers_that_it_meets(name, dtype, number):
    x = torch.tensor([0, 1, 44, 127, -1]).to(dtype)
    assert_right_and_tight(lambda x: MEETING_A_NUMBER[name](x, number), [x])


def test_what_integers_mean_beside_a_number():
    x = torch.tensor([1, 255], dtype=torch.uint8)
    opconform.assert_close(torch.tensor([True, False]), lambda x: x < -1, x)
    opconform.assert_close(torch.tensor([False, False]), lambda x: x < 1 + 1e-9, x)
    opconform.assert_close(torch.tensor([-1.0, -255]), lambda x: x / -1, x)


INDEXING = {
    "index": lambda x, at: x[at],
    "index_put": lambda x, at: x.index_put((at,), x[:2]),
    "index_fill": lambda x, at: x.index_fill(0, at, 7),
    "take": torch.take,
    "gather": lambda x, at: x.gather(0, at),
    "index_select": lambda x, at: x.index_select(0, at),
    "embedding": lambda x, at: torch.nn.functional.embedding(at, x[:, None]),
    "scatter": lambda x, at: x.scatter(0, at, 7),
    "scatter_add": lambda x, at: x.scatter_add(0, at, x),
    "index_add": lambda x, at: x.clone().index_add_(0, at, x[:2]),
    "index_copy": lambda x, at: torch.index_copy(x, dim=0, index=at, source=x[:2]),
    "one_hot": lambda x, at: torch.nn.functional.one_hot(at, 3) * x,
    "cross_entropy": lambda x, at: torch.nn.functional.cross_entropy(x.expand(2, 3), at),
}


@pytest.mark.parametrize("entry", [2, 3, -1, -4, -100])
@pytest.mark.parametrize("name", INDEXING)
def test_an_index_is_refused_where_torch_refuses_it(name, entry):
    reference, x, at = INDEXING[name], torch.tensor([1.0, 2, 3]), torch.tensor([0, entry])
    try:
        out = reference(x, at)
    except (IndexError, RuntimeError):
        with pytest.raises(opconform.UsageError, match=f"IndexError: the index {entry} lies"):
            opconform.assert_close(x, reference, x, at)
    else:
        opconform.assert_close(out, reference, x, at)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_the_inverse_root_of_negative_zero_is_right_eager_and_fused(dtype):
    x = torch.tensor([-0.0, 0, 4, 16], dtype=dtype)
    assert_right_and_tight(lambda x: x**-0.5, [x], 2**-5)
    opconform.assert_close(x.float().rsqrt().to(dtype), lambda x: x**-0.5, x)


def test_the_logsumexp_of_a_wholly_masked_row_is_minus_infinity():
    def reference(x):
        return x.masked_fill(torch.ones(4, 4).triu().bool(), -torch.inf).logsumexp(-1)

    x = torch.arange(16.0).reshape(4, 4)
    opconform.assert_close(out := reference(x), reference, x)
    with pytest.raises(AssertionError, match=r"out\[0\] is nan"):
        opconform.assert_close(out.nan_to_num(neginf=torch.nan), reference, x)


def test_one_over_a_tensor_is_held_to_the_bound_of_a_reciprocal():
    x = torch.linspace(1, 9, 50)
    opconform.assert_close(1 / x, lambda x: 1 / x, x)
    with pytest.raises(AssertionError, match="value"):
        opconform.assert_close((1 / x).nextafter(x + 1), lambda x: 1 / x, x)


def test_another_number_over_a_tensor_may_go_through_a_subnormal_reciprocal():
    x = torch.tensor([-torch.finfo().max / 1.7, 2, 3])
    opconform.assert_close(3 / x, lambda x: 3 / x, x)


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: (x * 3).to(torch.int8).long(),
        lambda x: (x * 3).to(torch.int8) * 0.5,
        lambda x: (x * 3).to(torch.int8) > 5,
        lambda x: (x * 3).long().to(torch.uint8).float(),
        lambda x: ((x * 3).to(torch.uint8) - 1).clamp(0, 100).float(),
        lambda x: (x**5).long().int().long().double(),
        lambda x: (x[:, None] * 3 - torch.arange(700)).abs().argmin(1).to(torch.int8).int(),
    ],
)
def test_only_what_follows_from_an_integer_that_overflowed_is_left_open(reference):
    x = torch.tensor([1.25, 2.25, 3.25, 4.25, 200.25])
    opconform.assert_close(out := reference(x), reference, x)
    out[0] = not out[0]
    with pytest.raises(AssertionError, match=r"out\[0\] is"):
        opconform.assert_close(out, reference, x)


@pytest.mark.parametrize("beyond", [300, 2.0**63, -1e30, torch.inf, torch.nan])
@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x.to(torch.int8),
        lambda x: x.long(),
        lambda x: x.to(torch.uint8).float(),
        lambda x: x.long().double(),
        lambda x: x.int().to(torch.int8).long(),
        lambda x: x.int() > 2,
        lambda x: x - x.int(),
        lambda x: x.to(torch.int8) // 2,
        lambda x: torch.where(x < 100, x.to(torch.int8), 0) % 3,
        lambda x: x + (torch.arange(5) * 40).float().to(torch.int8),
    ],
)
def test_an_input_that_overflows_its_integer_is_left_open(reference, beyond):
    x = torch.tensor([1.25, 2.25, 3.25, 4.25, beyond])
    opconform.assert_close(out := reference(x), reference, x)
    out[0] = not out[0]
    with pytest.raises(AssertionError, match=r"out\[0\] is"):
        opconform.assert_close(out, reference, x)


@pytest.mark.parametrize(
    "reference",
    [lambda x: torch.where(x.isfinite(), x.int(), 0), lambda x: x.int() * (x < 100)],
)
def test_a_kernel_must_keep_the_guard_against_an_overflow(reference):
    x = torch.tensor([1.25, 2.25, 3.25, torch.inf])
    opconform.assert_close(reference(x), reference, x)
    with pytest.raises(AssertionError, match=r"out\[3\] is"):
        opconform.assert_close(x.int(), reference, x)


def test_a_nan_that_is_cast_loosens_no_other_element():
    x = torch.tensor([1.25, 2.25, 100.5, torch.nan], dtype=torch.bfloat16)
    with pytest.raises(AssertionError, match=r"out\[2\] is"):
        opconform.assert_close(torch.tensor([1, 2, 100.25, 0]), lambda x: x.int().float(), x)


def test_a_cast_that_overflows_may_saturate():
    x = torch.tensor([1.25, 2.25, -3.25, 300])
    opconform.assert_close(x.clamp(max=127).to(torch.int8), lambda x: x.to(torch.int8), x)


def test_a_step_that_needs_an_overflowed_integer_exact_is_inconclusive():
    def reference(x):
        return x.to(torch.int8).sort().values

    x = torch.tensor([1.25, 2.25, 3.25, 300])
    with pytest.raises(AssertionError, match="inconclusive: a value does not fit"):
        opconform.assert_close(reference(x), reference, x)


def test_a_quantiser_must_saturate():
    def reference(x):
        return (x * 40.3).clamp(-128, 127).to(torch.int8).float()

    x = torch.tensor([0.5, 0.7, 1.3, -1.1, 2.2, -2.4, 9, -9])
    opconform.assert_close(reference(x), reference, x)
    with pytest.raises(AssertionError, match=r"out\[6\] is"):
        opconform.assert_close((x * 40.3).int().to(torch.int8).float(), reference, x)


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x.to(torch.int8).int() % 3,
        lambda x: x.long().float().sort().values,
        lambda x: x.topk(3).indices.short().long(),
        lambda x: x.int().float().argmax(),
        lambda x: 1 / x.int().float(),
        lambda x: torch.cat([torch.arange(4) + 2**55, x.long()]),
    ],
)
def test_the_whole_part_of_an_input_stays_exact(reference):
    x = torch.tensor([-0.5, 2.25, 4.25, 4.75])
    opconform.assert_close(reference(x), reference, x)


@pytest.mark.parametrize("last", [0, torch.inf])
def test_softplus_as_a_whole_reference_is_held_to_relative_error(last):
    softplus, x = torch.nn.functional.softplus, torch.tensor([-20.0, -1, 3, 30, last])
    opconform.assert_close(softplus(x), softplus, x)
    with pytest.raises(AssertionError, match=r"out\[0\] is 0.0"):
        opconform.assert_close((1 + x.exp()).log(), softplus, x)


@pytest.mark.parametrize("options", [{"beta": 2}, {"beta": 0.3, "threshold": 2}, {"threshold": 50}])
def test_softplus_follows_its_options(options):
    def reference(x):
        return torch.nn.functional.softplus(x, **options)

    x = torch.linspace(-3, 30, 50)
    opconform.assert_close(reference(x), reference, x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("other", [torch.tensor(0.1, dtype=torch.float64), torch.tensor(2049)])
@pytest.mark.parametrize(
    "reference",
    [lambda x, t: x >= t, lambda x, t: x % t, lambda x, t: x // t, lambda x, t: t.clamp(max=x)],
)
def test_a_tensor_of_rank_0_takes_the_dtype_that_it_meets(reference, other, dtype):
    x = torch.tensor([0.1, 1.25, 2.55, 5.1, -2.5, 3.33, 2048], dtype=dtype)
    opconform.assert_close(reference(x, other), reference, x, other)


def test_integers_meet_a_float_in_float32():
    x = torch.arange(1, 50)
    opconform.assert_close(x % 0.1, lambda x: x % 0.1, x)


def test_a_reference_with_a_mask_can_be_searched():
    def masked(x, keep):
        return torch.where(keep, x, 0)

    op = opconform.from_reference(masked, x="n", keep=opconform.Mask("n"), array="torch")
    options = {"dtypes": "float32", "scenarios": ["random"], "in_process": True}
    opconform.check(op, masked, array="torch", budget=1, **options).raise_for_failures()


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: torch.nn.functional.mse_loss(x.double(), x.exp()),
        lambda x: torch.addcmul(x.double(), x, x + 9),
        lambda x: x.maximum(torch.tensor(0.15, dtype=torch.float64)).double() * 3,
        lambda x: x.double() * torch.tensor([2**24 + 1] * 3).float(),
    ],
)
def test_a_hidden_step_in_float32_loosens_a_float64_result(reference):
    x = torch.tensor([0.1, 0.2, 0.3])
    opconform.assert_close(reference(x), reference, x)


@pytest.mark.parametrize("last", [1e308, torch.nan])
def test_a_lone_division_by_a_number_must_give_its_infinity_or_nan(last):
    x = torch.tensor([1, 2, 3, torch.inf, last], dtype=torch.float64)
    opconform.assert_close(out := x / 0.1, lambda x: x / 0.1, x)
    out[-1] = 0
    with pytest.raises(AssertionError, match=r"out\[4\] is"):
        opconform.assert_close(out, lambda x: x / 0.1, x)


def test_integers_are_rounded_to_the_floats_that_they_are_compared_with():
    x, n = torch.tensor([1, 5, 3, 256]).bfloat16(), torch.tensor([2, 2, 9, 257])
    opconform.assert_close(x >= n, torch.ge, x, n)


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x < 1e5,
        lambda x: x < torch.tensor(1e5),
        lambda x: torch.where(x > 2, x, torch.tensor(-1e9)).softmax(0),
    ],
)
def test_a_number_beyond_float16_leaves_the_result_conclusive(reference):
    x = torch.arange(1, 5).half()
    opconform.assert_close(reference(x), reference, x)


def test_a_threshold_is_not_rounded_to_an_input_that_was_widened():
    x = torch.tensor([256, 256, 1, 300]).bfloat16()
    with pytest.raises(AssertionError, match=r"out\[0\] is"):
        opconform.assert_close(x >= 257, lambda x: x.float() >= 257, x)


@pytest.mark.parametrize(
    "reference",
    [lambda x, n: x.clamp(min=torch.tensor(0.15)).float(), lambda x, n: x.maximum(n).float() * 3],
)
def test_a_limit_is_rounded_to_16_bit_data(reference):
    x, n = torch.tensor([0.1, 0.2, -3, 3]).bfloat16(), torch.tensor([2, 257, 515, 9])
    opconform.assert_close(reference(x, n), reference, x, n)


def test_an_infinity_over_a_number_beyond_float32_may_be_nan_or_infinite():
    x = torch.tensor([1, -2, 3, torch.inf])

    def reference(x):
        return x / 1e39

    opconform.assert_close((x.double() / 1e39).float(), reference, x)
    opconform.assert_close(reference(x), reference, x)
