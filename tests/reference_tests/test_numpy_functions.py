"""A traced NumPy reference means what NumPy computes, and its bounds are tight."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

import opconform
from opconform import UsageError, assert_close

X, V, W = (5, 12), (12,), (12, 7)
LABELS = np.array([3, 0, 11, 3, -1])


def softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def layer_norm(x, weight):
    return (x - np.mean(x, 1)[:, None]) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * weight


def written_in_place(x, y):
    out = np.empty_like(x)
    out[:, ::-2] = x[:, 1::2] * 2
    out[:, ::2] = np.sin(y[:, :6])
    out[1] += y[0]
    out[out < 0.1] = 0
    out[np.arange(5), LABELS] = 7
    return out


def running(x):
    state = np.zeros_like(x[0])
    return np.stack([state := state * 0.5 + row for row in x], axis=-1)


def written_through_views(x):
    out = x.copy()
    for view in (out[:, :4].reshape(5, 2, 2), np.flip(out, 0)[0], np.expand_dims(out[:, 0], 1)):
        view += 1
    out.T.ravel()[0] = 5  # which is a copy
    out.astype(x.dtype, copy=False)[1:2] = x[None, :1]
    out[2, :2] = [1, 2]
    return out


def with_scalars(x):
    out, ones = x.copy(), np.ones(12, x.dtype)
    out[0, 0], out[0, 1] = out[0, 1], out[0, 0]
    first = total = out[1, 1]
    total += 1
    scaled = out * ones
    ones[:] = 2
    return scaled + ones * first + total


def as_integers(x):
    small = (x > 0).astype(np.uint8) * 200
    return ((small + small >> 4 & 7) - 5) * x, (x * 5).sum(1, dtype=np.int32)


def with_lists(x):
    pair = x[:, :2]
    return (
        np.where([True, False], pair, 0),
        np.where(pair > 0, pair, (1.0, 2.0)),
        np.clip(pair, [0, -1], a_max=[1, 0.5]),
        np.full_like(pair, fill_value=[1, 2], shape=(3, 2)),
        np.dot(pair, [1, 2]) + np.einsum("ij,j", pair, [3, 4]),
        np.outer(x[0], [1, 2]),
        np.concatenate([x[0], [1.0]]),
        np.stack([pair[0], [1.0, 2.0]]),
        np.concatenate(pair),
    )


REFERENCES = {
    "lists": (with_lists, X),
    "limits": (lambda x: (x.clip(0), x.clip(0, max=1), np.pad(x, 1, constant_values=x.min())), X),
    "views": (written_through_views, X),
    "scalars": (with_scalars, X),
    "integers": (as_integers, X),
    "numbers": (lambda x: (x % 0.7, np.full_like(x, 2.7, dtype=int) * x, x[0, :2] * [1, 2]), X),
    "flattened": (lambda x: (np.sort(x, None), np.concatenate([x, x], None), np.roll(x, 7)), X),
    "rolled": (lambda x: np.roll(x, (1, 2), (0, -1)).clip(max=0.5)[(0, 1), (1, 2)], X),
    "softmax": (softmax, X),
    "layer_norm": (layer_norm, X, V),
    "in_place": (written_in_place, X, X),
    "loop": (running, X),
    "functions": (lambda x, y: np.logaddexp(x, y) * np.tanh(x) ** 2 + 2**-y / 3, X, X),
    "choices": (lambda x, y: np.where((x > 0) & ~(y > 0), x.clip(0.1, 1), np.maximum(x, y)), X, V),
    "products": (lambda x, w, v: (x @ w, v.dot(w), np.outer(v, v), x.T @ x), X, W, V),
    "einsum": (lambda a, b: np.einsum("...ij,kj->...ki", a, b), (2, 3, 4), (5, 4)),
    "trace": (lambda a: np.einsum("ii", a), (4, 4)),
    "reductions": (lambda x: (x.sum(), x.std((0, 2), ddof=1), x.min(1), x.prod(0)), (3, 4, 5)),
    "norms": (lambda x: (np.linalg.norm(x), np.linalg.norm(x, 1, axis=0)), X),
    "order": (lambda x: (x.argmax(), (x * 2).argmin(1), np.sort(x), np.argsort(x, 0)), X),
    "scans": (lambda x: (np.cumsum(x * x, 1), x.cumsum(), (x > 0).any(0), (x > 0).sum(1)), X),
    "shapes": (lambda x: np.moveaxis(x, 0, 2).reshape(10, -1)[None, 1::3].squeeze(), (3, 4, 5)),
    "joins": (lambda x: np.concatenate(np.split(np.pad(x, 1), 2, -1)[::-1]).repeat(2, 0), X),
    "triangles": (lambda x: np.tril(x, 1) - np.triu(np.flip(x), 3), X),
    "picks": (lambda x: (x[np.arange(5), LABELS], x[:, LABELS], x.take(LABELS, 1), x[1, [2]]), X),
    "tile": (lambda x, v: (np.tile(x, 2), np.tile(v * 2, (2, 1, 3)), np.tile(x, (3, 1))), X, V),
    "along": (lambda x, y: np.take_along_axis(y, x.argmax(1)[:, None], 1), X, X),
    "casts": (lambda x: (np.rint(x * 9).astype(np.int32), x.astype(np.float16).astype(x.dtype)), X),
}


def drawn(shapes, dtype=np.float32):
    chance = np.random.default_rng(0)
    return [chance.standard_normal(shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", REFERENCES)
def test_numpy_passes_and_a_small_error_fails(name, dtype):
    reference, *shapes = REFERENCES[name]
    inputs = drawn(shapes, dtype)
    returned = reference(*inputs)
    outputs = list(returned) if isinstance(returned, tuple) else [returned]
    assert_close(outputs, reference, *inputs)
    for number, output in enumerate(outputs):
        wrong = output * (1 + 2**-8) if output.dtype.kind == "f" else np.logical_not(output)
        changed = [*outputs[:number], wrong.astype(output.dtype), *outputs[number + 1 :]]
        with pytest.raises(AssertionError, match="assert_close: value"):
            assert_close(changed, reference, *inputs)


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
@given(st.data())
def test_any_view_is_read_and_written_where_numpy_has_it(data):
    shape = data.draw(array_shapes(min_dims=1, max_dims=3, max_side=5))
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    others = [(-1,), shape, shape[::-1], (shape[0], -1), (-1, shape[-1])]
    reshaped = x.reshape(data.draw(st.sampled_from(others)))
    order = data.draw(st.permutations(range(reshaped.ndim)))
    key = data.draw(basic_indices(reshaped.transpose(order).shape, allow_newaxis=True))

    def reference(x):
        out = x.copy()
        view = out.reshape(reshaped.shape).transpose(order)
        view[key] = -view[key]
        return out, view[key]

    assert_close(reference(x), reference, x)


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        (lambda x: np.arctan(x), r"test_numpy_functions.py:\d+: the reference's numpy.arctan "),
        (lambda x: x[None][:, [0], ..., [1]], "ellipsis"),
        (lambda x: np.median(x), "numpy.median cannot be traced"),
        (lambda x: x if x.sum() > 0 else -x, "Use numpy.where"),
        (lambda x: x[x > 0], "depends on values"),
        (lambda x: np.roll(x, np.array(1)), "numpy.roll cannot be traced: its shift"),
        (lambda x: np.pad(x, np.array([1, 2])), "numpy.pad cannot be traced: its widths"),
        (lambda x: np.pad(x, 1, constant_values=np.ones(2)), "not one number"),
        (lambda x: x.ravel("F"), "only the order C"),
        (lambda x: x.sum(where=x > 0), "option"),
        (lambda x: np.sort(x * x + 1), "no arithmetic that rounds"),
        (lambda x: np.argsort(x) + 1, "ties leave open"),
        (lambda x: x @ x, r"py:\d+: the reference, given x: float32\[5, 12\], raised ValueError"),
        (lambda x: None, "must return a tensor"),
    ],
)
def test_what_cannot_be_traced_is_named(reference, said):
    (x,) = drawn([X])
    with pytest.raises(UsageError, match=said):
        assert_close(x, reference, x)


def test_a_failure_counts_the_wrong_elements_and_places_the_first():
    (x,) = drawn([(40, 50)])
    wrong = softmax(x)
    wrong[:, 43:] = 0
    with pytest.raises(AssertionError, match=r"(?s)out\[0, 43\] is 0.*280"):
        assert_close(wrong, softmax, x)


def test_a_failure_names_the_precision_that_accepts_it():
    x, weight = drawn([(40, 50), (50,)], np.float16)

    def reference(x, weight):
        return np.exp(x) * weight + x

    with pytest.raises(AssertionError, match='It would pass with precision="stepwise"'):
        assert_close(reference(x, weight), reference, x, weight)
    assert_close(reference(x, weight), reference, x, weight, precision="stepwise")


def test_a_result_that_cannot_be_judged_is_no_pass():
    x, w = drawn([(4, 256), (256, 256)])

    def reference(x, w):
        return x @ w @ w @ w @ w

    with pytest.raises(AssertionError, match=r"inconclusive.*4 matrix products"):
        assert_close(reference(x, w), reference, x, w)


def test_inputs_may_differ_in_dtype_and_need_not_be_arrays():
    x, weight = drawn([X, V])

    def reference(x, weight, scale, bias):
        return x * weight * scale + (bias or 0)

    inputs = x.astype(np.float16), weight, 0.3, None
    assert_close(reference(*inputs), reference, *inputs)


@pytest.mark.parametrize("change", [np.transpose, np.float64, lambda x: x[:, :1]])
def test_another_shape_or_dtype_fails(change):
    (x,) = drawn([X])
    with pytest.raises(AssertionError, match=r"shape|dtype"):
        assert_close(change(softmax(x)), softmax, x)


def test_an_expected_tensor_in_the_place_of_the_reference_is_explained():
    (x,) = drawn([X])
    with pytest.raises(UsageError, match="takes the reference itself"):
        assert_close(x, x)


def test_a_kernel_is_checked_against_its_reference():
    op = opconform.from_reference(softmax, x="rows cols")
    assert opconform.kernel_named("softmax") is not op

    def without_the_maximum(x):
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    chosen = {"dtypes": "float32", "scenarios": "random,large_values", "in_process": True}
    assert opconform.check(op, softmax, **chosen).ok
    failed = opconform.check(op, without_the_maximum, **chosen)
    assert not failed.ok
    assert "float32[1, 1]" in str(failed)


def test_every_axis_gets_long_and_no_case_unaffordable():
    op = opconform.from_reference(lambda q, k, v: softmax(q @ k.T) @ v, q="s d", k="s d", v="s e")
    shapes = []

    def attention(q, k, v):
        shapes.append((*q.shape, v.shape[1]))
        return softmax(q @ k.T) @ v

    chosen = {"dtypes": "float32", "scenarios": "long_axis,many_lines", "in_process": True}
    assert opconform.check(op, attention, **chosen).ok
    longest = np.max(shapes, 0)
    assert 1000 < longest[0] <= 2048
    assert min(longest[1:]) > 1000


def test_a_reference_that_takes_only_some_lengths_says_so_and_can_be_steered():
    def pairs(x):
        return x.reshape(len(x), -1, 2).sum(-1)

    op = opconform.from_reference(pairs, x="rows cols", name="pair_sums")
    chosen = {"dtypes": "float32", "scenarios": "random", "in_process": True}
    with pytest.raises(UsageError, match=r"functions.py:\d+: the reference, given x: .*dims="):
        opconform.check(op, pairs, **chosen)
    assert opconform.check(op, pairs, dims={"cols": range(2, 99, 2)}, **chosen).ok


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({}, "float inputs"),
        ({"x": "rows, cols"}, "the input x: .* not a list of axes"),
        ({"x": "rows", "eps": 1e-5}, "the input eps: .*Bind a number"),
        ({"x": "rows", "array": "jax"}, "unknown library"),
        ({"x": "rows", "at": opconform.Indices("rows", below="cols")}, "no named axis"),
    ],
)
def test_a_mistake_in_the_inputs_is_named(inputs, said):
    with pytest.raises(UsageError, match=said):
        opconform.from_reference(softmax, **inputs)


def test_the_sign_of_nan_is_nan():
    x = np.float32([np.nan, -2, 0, np.inf])
    assert_close(np.float32([np.nan, -1, 0, 1]), np.sign, x)
    with pytest.raises(AssertionError, match=r"out\[0\] is 0.0; expected nan"):
        assert_close(np.float32([0, -1, 0, 1]), np.sign, x)


def test_a_limit_of_a_wider_dtype_widens_what_it_clips():
    small, limits = np.uint8([1, 200]), np.int64([300, 0])
    assert_close(np.int64([300, 200]), lambda x, low: np.clip(x, low, None), small, limits)
    assert_close(np.float64([0.25, 0.5]), lambda x: np.clip(x > 1, 0.25, 0.5), small)


def test_the_lowest_integer_is_the_least():
    assert_close(np.int64(1), np.argmin, np.int64([0, -(2**63), 3]))


def test_an_empty_array_that_numpy_refuses_is_left_out():
    op = opconform.from_reference(softmax, x="rows cols", name="softmax_of_rows")
    assert opconform.check(
        op, softmax, dtypes="float32", scenarios="empty_axis", in_process=True
    ).ok


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_inverse_root_of_negative_zero_is_that_of_pow(dtype):
    x = np.array([-0.0, 0, 4, -1], dtype)
    assert_close(np.array([np.inf, np.inf, 0.5, np.nan], dtype), lambda x: x**-0.5, x)
    for place, value in enumerate([-np.inf, -np.inf, 0.51, 1]):
        wrong = np.array([np.inf, np.inf, 0.5, np.nan], dtype)
        wrong[place] = value
        with pytest.raises(AssertionError, match=rf"value: out\[{place}\]"):
            assert_close(wrong, lambda x: x**-0.5, x)


@pytest.mark.parametrize("number", [-1, 300, 2**63, -(2**70)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_a_number_outside_the_dtype_is_compared_as_it_is(dtype, number):
    x = np.array([0, 44, 255], dtype)
    assert_close(np.array([one < number for one in x.tolist()]), lambda x: x < number, x)


def assigned(x, at):
    out = x.copy()
    out[at] = 7
    return out


@pytest.mark.parametrize(
    "reference",
    [
        lambda x, at: x[at],
        lambda x, at: x[at * 2 - at],
        lambda x, at: np.take(x, at),
        lambda x, at: np.take_along_axis(x, at, 0),
        assigned,
    ],
)
def test_an_index_outside_its_axis_is_the_error_of_the_reference(reference):
    x, inside = np.float32([1, 2, 3]), np.int64([-3, 2])
    assert_close(out := reference(x, inside), reference, x, inside)
    for entry in (3, -4):
        with pytest.raises(UsageError, match=rf"py:\d+: .* IndexError: the index {entry} lies"):
            assert_close(out, reference, x, np.int64([0, entry]))


def test_an_index_outside_its_axis_stops_a_check():
    at = opconform.Indices("count", below="rows")
    op = opconform.from_reference(lambda x, at: x[at + 1], x="rows", at=at)
    chosen = {"dtypes": "float32", "scenarios": "random", "in_process": True}
    with pytest.raises(UsageError, match="lies outside an axis"):
        opconform.check(op, lambda x, at: x[(at + 1) % len(x)], **chosen)


def assert_judged(right, wrong, reference, *inputs):
    assert_close(right, reference, *inputs)
    with pytest.raises(AssertionError, match="value"):
        assert_close(wrong, reference, *inputs)


@pytest.mark.parametrize("peak", [-np.inf, np.inf])
def test_logaddexp_of_equal_infinities_is_that_infinity(peak):
    x, out = np.float32([peak, 0, 0]), np.float32([peak, np.log(2), np.log(2)])
    assert_judged(out, np.float32([np.nan, *out[1:]]), lambda x, y: np.logaddexp(x, y), x, x.copy())


@pytest.mark.parametrize("find", [np.argmax, np.argmin])
def test_a_computed_nan_is_found_before_any_number(find):
    x = np.float32([[3, -1, 2], [1, 2, -5]])
    assert_judged(np.int64([1, 2]), np.int64([0, 2]), lambda x: find(np.log(x), 1), x)


@pytest.mark.parametrize("step", [np.multiply, np.divide, np.add])
@pytest.mark.parametrize("constant", [3072**0.5, 65536.0])
def test_a_constant_is_not_rounded_to_the_16_bits_of_the_data(step, constant):
    x = np.linspace(-0.99, -0.5, 200).astype(np.float16) * (64 if step is np.add else 1)
    with np.errstate(over="ignore"):
        right, wrong = step(np.float32(x), constant), step(x, np.float16(constant))
    assert_judged(np.float16(right), wrong, lambda x: step(x, constant), x)


def test_one_step_with_a_constant_keeps_a_nan_beside_an_infinity():
    x = np.float32([np.nan, np.inf, 1, 2])
    assert_judged(x * 0.1, np.float32([0, *x[1:] * 0.1]), lambda x: x * 0.1, x)


@pytest.mark.parametrize("wrong", [-1, 0, 2, 4, 5])
@pytest.mark.parametrize(
    "then", [lambda at: at, lambda at: at.astype(np.int32), lambda at: at[::-1].reshape(3, 1)]
)
def test_an_argmax_of_computed_values_must_pick_one_of_those_that_tie(then, wrong):
    x = np.float32([[0, 7, 1, 7], [9, 1, 2, 3], [1, 2, 9, 3]])

    def reference(x):
        return then((x / 3).argmax(1))

    for right in (1, 3):
        assert_judged(then(np.int64([right, 0, 2])), then(np.int64([wrong, 0, 2])), reference, x)


@pytest.mark.parametrize(
    ("reference", "has_narrow_step"),
    [
        (lambda x, s: np.exp(x), False),
        (lambda x, s: np.exp(x) * s, False),
        (lambda x, s: s * np.exp(x), False),
        (lambda x, s: x * np.maximum(s, 0), False),
        (lambda x, s: x * s.max(), False),
        (lambda x, s: np.cumsum(s, dtype=np.float64), False),
        (lambda x, s: x * np.exp(s), True),
        (lambda x, s: x * np.maximum(s * 2 - 3.5, 0), True),
        (lambda x, s: np.exp(x) * (s * 3 > 1), True),
    ],
)
def test_only_a_step_in_float32_loosens_a_float64_result(reference, has_narrow_step):
    x, s = np.linspace(0.1, 2, 50), np.linspace(1, 2, 50, dtype=np.float32)
    out = reference(x, s)
    rounded = out.astype(np.float32).astype(np.float64)
    if has_narrow_step:
        assert_close(rounded, reference, x, s)
    else:
        assert_judged(out, rounded, reference, x, s)


def test_a_sum_that_is_asked_for_in_float64_may_not_be_taken_in_float32():
    x = np.float32([2**24, 1])
    right, wrong = x.sum(dtype=np.float64), np.float64(x.sum())
    assert_judged(right, wrong, lambda x: x.sum(dtype=np.float64), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("divisor", [3, 255, 0.1, 0.001])
def test_a_division_by_a_number_may_be_exact_or_a_product(dtype, divisor):
    x = np.arange(1, 257, dtype=dtype)
    wrong = x / divisor * (1 + 6 * np.finfo(dtype).eps)
    for right in (x / divisor, x * (1 / divisor)):
        assert_judged(right, wrong, lambda x: x / divisor, x)


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x % np.float64(0.1),
        lambda x: x // np.float64(0.1),
        lambda x: np.less(x, x + 1, dtype=bool),
        lambda x: np.outer(x, 2),
        lambda x: np.maximum(x, 0.3).sum(dtype=np.float64),
    ],
)
def test_scalars_and_dtypes_mean_what_they_do_in_numpy(reference):
    x = np.float32([0.1, 1, 7])
    assert_close(reference(x), reference, x)


def test_reshaped_places_of_equal_values_do_not_pass_unseen():
    def reference(x):
        return np.argsort(x).reshape(2, 3)

    distinct = np.float32([5, 3, 1, 0, 2, 4])
    assert_judged(reference(distinct), reference(distinct)[::-1], reference, distinct)
    with pytest.raises(AssertionError, match=r"(?i)inconclusive"):
        assert_close(np.zeros((2, 3), np.int64), reference, np.ones(6, np.float32))


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: np.cumsum(x.sum(), 0),
        lambda x: np.repeat(x.sum(), 2, 0),
        lambda x: np.tril(x),
        lambda x: np.triu(x, 1),
    ],
)
def test_scalars_and_vectors_stand_in_where_numpy_lets_them(reference):
    x = np.float32([1, 2, 4])
    assert_judged(reference(x), reference(x) + 1, reference, x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("function", [np.prod, np.cumprod])
def test_a_product_within_a_formula_may_be_taken_in_any_order(function, dtype):
    def reference(x):
        return function(x * 1.1, axis=1) * 3

    chance, limits = np.random.default_rng(0), np.finfo(dtype)
    spreads = chance.choice([1, 1, limits.maxexp // 3, limits.maxexp - 3], (3000, 1))
    exponents = chance.uniform(-1, 1, (3000, 6)) * spreads
    x = (2**exponents * chance.choice([-1, 1], exponents.shape)).astype(dtype)
    x.flat[::97] = np.resize([0, np.inf, -np.inf, np.nan], x.flat[::97].size)
    with np.errstate(all="ignore"):
        for order in np.sort, lambda a: np.sort(a)[:, ::-1], lambda a: chance.permuted(a, axis=1):
            prefixes = [order(x[:, :n] * 1.1).cumprod(1)[:, -1] * 3 for n in range(1, 7)]
            result = prefixes[-1] if function is np.prod else np.stack(prefixes, 1)
            assert_close(result, reference, x)
        with pytest.raises(AssertionError, match="wrong"):
            assert_close(result * (1 + 64 * limits.eps), reference, x)


def test_a_product_of_small_integers_within_a_formula_is_exact():
    x = np.array([[3, 5, 7, 2, 11]], "float32")
    assert_close(x.cumprod(1) + 1, lambda x: x.cumprod(1) + 1, x)
    with pytest.raises(AssertionError, match="wrong"):
        assert_close(np.nextafter(x.cumprod(1) + 1, np.inf), lambda x: x.cumprod(1) + 1, x)


def test_sinh_may_overflow_where_its_exponential_does():
    x = np.array([1, 2, 3, 89, -89, 100], "float32")
    with np.errstate(over="ignore"):
        for result in np.sinh(x), (np.exp(x) - np.exp(-x)) / 2:
            assert_close(result, np.sinh, x)
        with pytest.raises(AssertionError, match="wrong"):
            assert_close(np.sinh(np.minimum(x, 89)), np.sinh, x)


def test_a_product_in_16_bits_may_pass_through_subnormals():
    x = np.array([[1e-3, 1.1e-3, 1000], [1, 2, 3], [2, 3, 4]], "float16")
    y = x * np.float16(1.5)
    assert_close(y[:, 0] * y[:, 1] * y[:, 2], lambda x: (x * 1.5).prod(1), x, precision="stepwise")


@pytest.mark.parametrize("line", [[1e30, 1e30, 1], [1e30, np.nan, 1e30]])
def test_a_product_that_no_order_keeps_finite_is_not_finite(line):
    def reference(x):
        return (x * 1.1).prod(1)

    x = np.array([line, [1, 2, 3], [2, 3, 4]], "float32")
    with np.errstate(all="ignore"):
        result = reference(x)
    assert_close(result, reference, x)
    result[0] = -5
    with pytest.raises(AssertionError, match="wrong"):
        assert_close(result, reference, x)


def test_an_infinity_may_meet_a_product_before_it_underflows():
    x = np.array([[1e-200, 1e-200, np.inf], [1, 2, 3], [2, 3, 4]])
    assert_close(x[:, ::-1].prod(1) * 2, lambda x: x.prod(1) * 2, x)


def test_a_product_that_is_wrong_only_in_long_lines_is_caught():
    op = opconform.from_reference(lambda x: np.prod(x, 1) * 2, x="rows cols", name="doubled")
    options = {"scenarios": "long_products", "dtypes": "float32", "in_process": True}
    assert opconform.check(op, lambda x: x.prod(1) * 2, **options).ok
    wrong = opconform.check(op, lambda x: x[:, :512].prod(1) * 2, **options)
    assert set(wrong.verdicts.values()) == {"fail"}
