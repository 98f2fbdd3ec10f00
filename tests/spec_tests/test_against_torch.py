"""The kernels of neural networks against torch, on random input that is valid, and spoiled."""

import contextlib
import math
import random
import warnings
from functools import partial

import numpy as np
import pytest

from opconform import kernel_named
from opconform.spec.dtypes import ALL, BOOL, COMPLEX128, FLOAT64, INTEGERS, dtype_named
from opconform.spec.registry import all_kernels, is_shipped
from opconform.spec.rules import InvalidInput, Unspecified
from opconform.spec.tensor import Tensor

SPECIAL = [math.nan, math.inf, -math.inf, -math.inf, 0.0, -0.0]
REJECTIONS = (RuntimeError, ValueError, IndexError, TypeError)
CASES, SPOILED = 60, 200  # for each kernel


class Draw(random.Random):
    """The arguments of one call. Each public method gives its inputs and its attributes."""

    def __init__(self, name, number):
        super().__init__(f"{name} {number}")
        dtypes = [FLOAT64, FLOAT64, *INTEGERS, COMPLEX128, BOOL]
        self.dtype = self.choice([one for one in dtypes if one in kernel_named(name).dtypes])
        self._special = self.choice([0, 0, 0.05, 0.3])

    def _flag(self):
        return self.random() < 0.5

    def _length(self):
        return self.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4])

    def _shape(self, lowest_rank=0):
        return [self._length() for _ in range(self.randint(lowest_rank, 3))]

    def _value(self, dtype):
        if dtype is COMPLEX128:
            return complex(self.gauss(0, 2), self.gauss(0, 2))
        if dtype is BOOL:
            return self._flag()
        if dtype in INTEGERS:
            ends = [dtype.lowest, dtype.largest, self.randint(dtype.lowest, dtype.largest)]
            return dtype.cast(self.choice(ends) if self.random() < 0.3 else self.randint(-4, 4))
        if self.random() < self._special:
            return self.choice(SPECIAL)
        return self.gauss(0, 2) if self._flag() else self.randint(-5, 5) / 2

    def _data(self, *shape, dtype=None):
        dtype = dtype or self.dtype
        return np.array([self._value(dtype) for _ in range(math.prod(shape))], dtype.name).reshape(
            shape
        )

    def _picks(self, pool, *shape):
        picks = self.choices(pool or [0], k=math.prod(shape))
        return np.array(picks, self.choice(["int32", "int64"])).reshape(shape)

    def _axes(self, x, count):
        return [axis - x.ndim * self._flag() for axis in self.sample(range(x.ndim), count)]

    def _pair(self, low, high):
        return [self.randint(low, high), self.randint(low, high)]

    def _broadcastable(self, shape):
        return [self.choice([n, n, 1]) for n in shape[self.choice([0, 0, 1, 2]) :]]

    def unary(self):
        return [self._data(*self._shape())], {}

    def alike(self):
        shape = self._shape()
        return [self._data(*shape), self._data(*shape)], {}

    def binary(self):
        shape = self._shape()
        return [self._data(*self._broadcastable(shape)) for _ in "xy"], {}

    def where(self):
        shape = self._shape()
        dtypes = BOOL, self.dtype, self.dtype
        return [self._data(*self._broadcastable(shape), dtype=one) for one in dtypes], {}

    def astype(self):
        return self.unary()[0], {"dtype": self.choice(ALL).name}

    def along(self):
        x = self._data(*self._shape(1))
        return [x], {"axis": self._axes(x, 1)[0]}

    def one_axis(self):
        inputs, attrs = self.along()
        return inputs, attrs | {"keepdims": self._flag()}

    def axes(self):
        x = self._data(*self._shape(1))
        return [x], {"axis": self._axes(x, self.randint(1, x.ndim)), "keepdims": self._flag()}

    def var(self):
        inputs, attrs = self.axes()
        return inputs, attrs | {"correction": self.choice([0, 1, 1, 2, 0.5])}

    def matmul(self):
        batch, (m, k, n) = self._shape()[:2], [self._length() for _ in "mkn"]
        shapes = [[*self._broadcastable(batch), *last] for last in ([m, k], [k, n])]
        return [self._data(*self.choice([shape, shape, [k]])) for shape in shapes], {}

    def conv2d(self):
        groups, depth, filters = (self.randint(1, 2) for _ in range(3))
        x = self._data(self.choice([0, 1, 1, 2]), groups * depth, *self._pair(2, 4))
        attrs = {"stride": self._pair(1, 3), "padding": self._pair(0, 2), "groups": groups}
        weight = self._data(groups * filters, depth, *self._pair(1, 3))
        return [x, weight], attrs | {"dilation": self._pair(1, 2)}

    def max_pool2d(self):
        x, size = (
            self._data(self._length(), self.randint(1, 2), *self._pair(1, 5)),
            self._pair(1, 4),
        )
        padding = [self.randint(0, n // 2) for n in size]
        return [x], {"size": size, "stride": self._pair(1, 3), "padding": padding}

    def take(self):
        (x,), attrs = self.along()
        n = x.shape[attrs["axis"]]
        return [x, self._picks(range(-n, n), self._length())], attrs

    def _pointers(self, x, axis):
        shape = list(x.shape)
        shape[axis] = self._length() if shape[axis] else 0
        return range(x.shape[axis]), shape

    def take_along_axis(self):
        (x,), attrs = self.along()
        pool, shape = self._pointers(x, **attrs)
        return [x, self._picks(pool, *shape)], attrs

    def index_add(self):
        (x,), attrs = self.along()
        pool, shape = self._pointers(x, **attrs)
        return [x, self._picks(pool, shape[attrs["axis"]]), self._data(*shape)], attrs

    def permute_dims(self):
        x = self._data(*self._shape())
        return [x], {"axes": self._axes(x, x.ndim)}

    def pad(self):
        x = self._data(*self._shape(1))
        counts = {side: [self.randint(0, 2) for _ in x.shape] for side in ("before", "after")}
        values = [0, 1, 7, -2.5, math.nan, -math.inf] if self.dtype.is_inexact else [0, 1]
        return [x], counts | {"value": self.choice(values)}

    def tril(self):
        return [self._data(*self._shape(2))], {"k": self.randint(-4, 4)}

    def sort(self):
        inputs, attrs = self.along()
        return inputs, attrs | {"descending": self._flag()}

    def topk(self):
        (x,), attrs = self.along()
        return [x], attrs | {"k": self.randint(0, x.shape[attrs["axis"]]), "largest": self._flag()}

    def softmax_grad(self):
        (x,), attrs = self.along()
        return [x, self._data(*x.shape)], attrs

    def rms_norm(self):
        x = self._data(*self._shape(1))
        return [x, self._data(x.shape[-1])], {"epsilon": self.choice([1e-5, 0.5])}

    def layer_norm(self):
        (x, weight), attrs = self.rms_norm()
        vectors = weight, self._data(*weight.shape)
        return [x, *(self.choice([one, one, None]) for one in vectors)], attrs

    def norm_grad(self):
        (x, weight), attrs = self.rms_norm()
        return [x, weight, self._data(*x.shape)], attrs

    def rope(self):
        heads, length, pairs = self._pair(1, 2), self._length(), self._length()
        tables = [self._data(length, pairs) for _ in range(2)]
        return [self._data(*heads, length, 2 * pairs), *tables], {}

    def cross_entropy(self):
        rows, classes, ignored = self._length(), self.randint(1, 4), self.choice([-100, 0, 1])
        labels = self._picks([*range(classes), ignored], rows)
        return [self._data(rows, classes), labels], {"ignore_index": ignored}

    def cross_entropy_grad(self):
        (logits, labels), attrs = self.cross_entropy()
        return [logits, labels, self._data(*labels.shape)], attrs

    def attention(self):
        self._special /= 10
        batch, (kv_heads, group) = self.choice([0, 1, 1, 1, 1, 2, 2]), self._pair(1, 2)
        (q_len, kv_len), (dim, v_dim) = self._pair(1, 3), self._pair(1, 2)
        heads = kv_heads * group + (self.random() < 0.2)  # which may leave a group short
        q = self._data(batch, heads, self.choice([0, *[q_len] * 9]), dim)
        k, v = (self._data(batch, kv_heads, kv_len, last) for last in (dim, v_dim))
        return [q, k, v], {"scale": self.choice([0.3, 1.0]), "causal": self._flag()}

    def attention_grad(self):
        (q, k, v), attrs = self.attention()
        return [q, k, v, self._data(*q.shape[:3], v.shape[3])], attrs

    def spoiled(self, inputs, attrs):
        """With another value for one attribute or index, or another shape for one input."""
        inputs, attrs = list(inputs), dict(attrs)
        names = [name for name, value in attrs.items() if type(value) in (int, list)]
        if names and self.random() < 0.4:
            name, number = self.choice(names), self.randint(-4, 5)
            old = attrs[name]
            attrs[name] = number if type(old) is int else [*old[self._flag() :], number]
            return inputs, attrs
        n = self.choice([n for n, x in enumerate(inputs) if x is not None])
        x, shape = inputs[n], list(inputs[n].shape)
        if n and x.size and x.dtype.kind == "i" and self._flag():
            inputs[n] = x + self.choice([-9, -1, 1, 4])
            return inputs, attrs
        place = self.randint(0, len(shape))
        shape[place : place + 1] = [self._length()] * (self.random() < 0.8)
        inputs[n] = np.resize(x, shape)
        return inputs, attrs


UNARY = "exp expm1 log log1p sqrt rsqrt sin cos tanh erf sigmoid abs negative floor round relu"
BINARY = "add subtract maximum minimum less floor_divide remainder pow"
OWN = (
    "where astype var matmul conv2d max_pool2d take take_along_axis index_add permute_dims pad "
    "tril sort topk softmax_grad layer_norm rms_norm rope cross_entropy cross_entropy_grad "
    "attention attention_grad"
)
SHARED = {
    Draw.unary: f"{UNARY} softplus silu gelu gelu.tanh",
    Draw.binary: BINARY,
    Draw.alike: "swiglu gelu_grad silu_grad",
    Draw.axes: "sum mean max min",
    Draw.one_axis: "argmax logsumexp",
    Draw.along: "cumsum softmax log_softmax",
    Draw.norm_grad: "layer_norm_grad rms_norm_grad",
    Draw.rope: "rope.interleaved",
    Draw.attention: "attention.bottom_right",
}
ARGUMENTS = {name: getattr(Draw, name) for name in OWN.split()}
ARGUMENTS |= {name: method for method, names in SHARED.items() for name in names.split()}

IN_NUMPY = {
    **{name: getattr(np, name) for name in BINARY.replace("pow", "where").split()},
    **{
        name: getattr(np, name)
        for name in ["argmax", "cumsum", "matmul", "take", "take_along_axis"]
    },
    **{
        name: lambda x, axis, name=name, **_: getattr(np, name)(x, tuple(axis))
        for name in ("sum", "mean", "max", "min", "var")
    },
    "pow": np.power,
    "permute_dims": np.transpose,
    "sort": lambda x, axis, descending: np.sort(x, axis),
}


@pytest.fixture(scope="module")
def torch():
    """Imported late and kept to one thread, since other tests fork this process."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield torch
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def in_torch(torch):
    """Calls torch's form of a kernel on arrays."""
    F = torch.nn.functional

    def gradient(forward):
        def backward(*inputs, **attrs):
            leaves = [x.requires_grad_() for x in inputs[:-1] if x.is_floating_point()]
            return torch.autograd.grad(forward(*inputs[:-1], **attrs), leaves, inputs[-1])

        return backward

    def layer_norm(x, weight, bias, epsilon):
        return F.layer_norm(x, x.shape[-1:], weight, bias, epsilon)

    def rms_norm(x, weight, epsilon):
        return F.rms_norm(x, x.shape[-1:], weight, epsilon)

    def cross_entropy(logits, labels, ignore_index):
        return F.cross_entropy(logits, labels.long(), ignore_index=ignore_index, reduction="none")

    def attention(q, k, v, scale, causal, mask=None):
        has_heads = k.shape[-3] > 0 and v.shape[-3] > 0  # or torch dies of a division by zero
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return F.scaled_dot_product_attention(
                q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=has_heads
            )

    def bottom_right(q, k, v, scale, causal):
        q_len, kv_len = q.shape[-2], k.shape[-2]
        mask = torch.ones(q_len, kv_len, dtype=bool).tril(kv_len - q_len)
        return attention(q, k, v, scale, False, mask if causal else None)

    def rope(x, cos, sin, axis):
        a, b = x.unflatten(-1, (2, x.shape[-1] // 2)[:: 1 if axis == -2 else -1]).unbind(axis)
        return torch.stack([a * cos - b * sin, b * cos + a * sin], axis).flatten(-2)

    def take(x, indices, axis):
        return x.index_select(axis, indices + (indices < 0) * x.shape[axis])

    def pad(x, before, after, value):
        counts = [n for pair in zip(before[::-1], after[::-1], strict=True) for n in pair]
        return F.pad(x, counts, value=value)

    table = {
        **{name: getattr(torch, name) for name in f"{UNARY} {BINARY} where matmul".split()},
        **{name: getattr(torch, name) for name in ("mean", "var", "argmax", "logsumexp", "topk")},
        **{name: getattr(F, name) for name in ("softplus", "silu", "gelu", "conv2d")},
        "gelu.tanh": partial(F.gelu, approximate="tanh"),
        "swiglu": lambda gate, up: F.silu(gate) * up,
        "gelu_grad": gradient(F.gelu),
        "silu_grad": gradient(F.silu),
        "astype": lambda x, dtype: x.to(getattr(torch, dtype)),
        "sum": lambda x, axis, keepdims: x.sum(axis, keepdims, dtype=x.dtype),
        "max": torch.amax,
        "min": torch.amin,
        "cumsum": lambda x, axis: x.cumsum(axis, dtype=x.dtype),
        "max_pool2d": lambda x, size, **attrs: F.max_pool2d(x, size, **attrs),
        "take": take,
        "take_along_axis": lambda x, indices, axis: x.gather(axis, indices.long()),
        "index_add": lambda x, indices, source, axis: x.index_add(axis, indices, source),
        "permute_dims": lambda x, axes: x.permute(axes),
        "pad": pad,
        "tril": lambda x, k: x.tril(k),
        "sort": lambda x, axis, descending: x.sort(axis, descending).values,
        "softmax": lambda x, axis: x.softmax(axis),
        "log_softmax": lambda x, axis: x.log_softmax(axis),
        "softmax_grad": lambda out, g, axis: torch._softmax_backward_data(g, out, axis, g.dtype),
        "layer_norm": layer_norm,
        "layer_norm_grad": lambda x, weight, out_grad, epsilon: gradient(layer_norm)(
            x, weight, torch.zeros_like(weight), out_grad, epsilon=epsilon
        ),
        "rms_norm": rms_norm,
        "rms_norm_grad": gradient(rms_norm),
        "rope": partial(rope, axis=-2),
        "rope.interleaved": partial(rope, axis=-1),
        "cross_entropy": cross_entropy,
        "cross_entropy_grad": gradient(cross_entropy),
        "attention": attention,
        "attention.bottom_right": bottom_right,
        "attention_grad": gradient(attention),
    }

    def call(name, inputs, attrs):
        with warnings.catch_warnings(action="ignore"):
            outputs = table[name](*(x if x is None else torch.tensor(x) for x in inputs), **attrs)
        return outputs if isinstance(outputs, tuple) else [outputs]

    return call


def in_spec(name, inputs, attrs, values=True):
    kernel = kernel_named(name)
    tensors = [
        x if x is None else Tensor(dtype_named(x.dtype.name), x.shape, x.ravel().tolist())
        for x in inputs
    ]
    return (kernel.evaluate if values else kernel.formulas)(kernel.named(tensors), attrs)


def test_no_kernel_is_left_out():
    of_paddle = ("equal", "multiply", "divide", "flip", "reshape", "nonzero", "full", "concat")
    of_paddle += ("kron", "legacy_expand", "partial_sum", "prod", "cumprod", "slice", "strided_")
    shipped = [k.name for k in all_kernels().values() if is_shipped(k)]
    assert set(ARGUMENTS) == {name for name in shipped if not name.startswith(of_paddle)}
    assert len(ARGUMENTS) == 66


def assert_places_hold_values(x, outputs, axis):
    """Which of equal elements topk picks is free."""
    values, places = (np.array(out.data, out.dtype.name).reshape(out.shape) for out in outputs)
    np.testing.assert_array_equal(np.take_along_axis(x, places, axis), values)
    assert np.diff(np.sort(places, axis), axis=axis).all()


@pytest.mark.torch
@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_kernel_agrees_with_torch(name, in_torch):
    informative = 0
    for number in range(CASES):
        inputs, attrs = case = ARGUMENTS[name](Draw(name, number))
        try:
            outputs = in_spec(name, *case)
        except (InvalidInput, Unspecified):
            continue
        for (role, out), wanted in zip(outputs.items(), in_torch(name, *case), strict=True):
            assert (f"torch.{out.dtype}", out.shape) == (str(wanted.dtype), wanted.shape), case
            wanted = wanted.flatten().tolist()
            if role == "indices":
                assert_places_hold_values(inputs[0], outputs.values(), attrs["axis"])
            elif out.dtype.is_inexact:
                np.testing.assert_allclose(out.data, wanted, 1e-11, 1e-12, err_msg=str(case))
            else:
                assert out.data == wanted, case
        informative += out.size > 0
    assert informative >= CASES // 4


def accepts(function, *arguments, **attrs):
    with contextlib.suppress(*REJECTIONS), warnings.catch_warnings(action="ignore"):
        function(*arguments, **attrs)
        return True
    return False


@pytest.mark.torch
@pytest.mark.parametrize("name", [name for name in ARGUMENTS if kernel_named(name).rules])
def test_the_libraries_reject_what_breaks_each_rule(name, in_torch):
    broken, accepted = set(), []
    for number in range(SPOILED):
        draw = Draw(name, number)
        inputs, attrs = case = draw.spoiled(*ARGUMENTS[name](draw))
        try:
            in_spec(name, *case, values=False)
        except Unspecified:
            continue
        except InvalidInput as error:
            broken.add(error.rule)
            by = ["torch"] * accepts(in_torch, name, *case)
            by += ["NumPy"] * (name in IN_NUMPY and accepts(IN_NUMPY[name], *inputs, **attrs))
            if by:
                shapes = [np.shape(x) for x in inputs]
                accepted.append(f"{by} took {shapes}, {attrs}, which breaks {error.rule.name}")
    assert not accepted, "\n".join(accepted)
    assert broken == set(kernel_named(name).rules)
