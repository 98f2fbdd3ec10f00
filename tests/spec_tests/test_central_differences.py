"""Each gradient of a smooth kernel against central differences of that kernel."""

import math
import random

import numpy as np
import pytest

from opconform import kernel_named
from opconform.spec.dtypes import FLOAT64
from opconform.spec.formulas.digits import function_value
from opconform.spec.formulas.evaluation import evaluate
from opconform.spec.formulas.functions import Function
from opconform.spec.formulas.slopes import passed_on
from opconform.spec.tensor import tensor

STEP = 2.0**-20


def call(name, *arrays, **attrs):
    outputs = kernel_named(name)(*(tensor(a.tolist(), a.dtype.name) for a in arrays), **attrs)
    outputs = outputs if isinstance(outputs, tuple) else [outputs]
    return [np.reshape(out.data, out.shape) for out in outputs]


def normal(rng, *shape):
    return np.reshape([rng.gauss(0, 1.5) for _ in range(math.prod(shape))], shape)


def some(rng):
    return normal(rng, *(rng.randint(2, 4) for _ in range(rng.randint(1, 3))))


def activation(rng):
    return [some(rng)], {}


def softmax(rng):
    x = some(rng)
    return [x], {"axis": rng.randrange(-x.ndim, x.ndim)}


def norm(rng, vectors):
    x = some(rng)
    inputs = [x, *(normal(rng, x.shape[-1]) for _ in range(vectors))]
    return inputs, {"epsilon": rng.choice([1e-5, 0.5])}


def cross_entropy(rng):
    ignored = rng.choice([-100, 1])
    labels = np.array([0, ignored, rng.randrange(3), 2])
    return [normal(rng, 4, 3), labels], {"ignore_index": ignored}


def attention(rng):
    batch, kv_heads, group, dim, v_dim = (rng.randint(1, 2) for _ in range(5))
    q = normal(rng, batch, kv_heads * group, rng.randint(2, 3), dim)
    k = normal(rng, batch, kv_heads, rng.randint(2, 3), dim)
    v = normal(rng, *k.shape[:3], v_dim)
    return [q, k, v], {"scale": rng.choice([0.3, 0.7]), "causal": rng.random() < 0.5}


def take(rng):
    (x,), attrs = softmax(rng)
    return [x, np.array(rng.choices(range(x.shape[attrs["axis"]]), k=5))], attrs


# From a kernel to a maker of its arguments, its gradient, and the inputs of that before out_grad.
GRADIENTS = {
    "gelu": (activation, "gelu_grad", lambda out, x: [x]),
    "silu": (activation, "silu_grad", lambda out, x: [x]),
    "softmax": (softmax, "softmax_grad", lambda out, x: [out]),
    "layer_norm": (lambda rng: norm(rng, 2), "layer_norm_grad", lambda out, x, w, bias: [x, w]),
    "rms_norm": (lambda rng: norm(rng, 1), "rms_norm_grad", lambda out, *inputs: inputs),
    "cross_entropy": (cross_entropy, "cross_entropy_grad", lambda out, *inputs: inputs),
    "attention": (attention, "attention_grad", lambda out, *inputs: inputs),
    "take": (take, "index_add", lambda out, x, indices: [0 * x, indices]),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_a_gradient_gives_the_slope_in_a_random_direction(name):
    rng, (arguments, gradient, saved) = random.Random(name), GRADIENTS[name]
    slopes = []
    for _ in range(8):
        inputs, attrs = arguments(rng)
        (out,) = call(name, *inputs, **attrs)
        out_grad = normal(rng, *out.shape)
        grads = call(gradient, *saved(out, *inputs), out_grad, **attrs)
        assert [grad.shape for grad in grads] == [x.shape for x in inputs if x.dtype.kind == "f"]
        for n, grad in enumerate(grads):
            direction = normal(rng, *grad.shape)
            (above,), (below,) = (
                call(name, *inputs[:n], inputs[n] + step * direction, *inputs[n + 1 :], **attrs)
                for step in (STEP, -STEP)
            )
            slopes.append(np.vdot(above - below, out_grad) / (2 * STEP))
            assert np.vdot(grad, direction) == pytest.approx(slopes[-1], rel=1e-7, abs=1e-7)
    assert np.median(np.abs(slopes)) > 0.05


@pytest.mark.parametrize("name", ["sinh", "erfc", "log_sigmoid"])
def test_the_slope_of_a_step_that_only_references_have(name):
    for x in (-2.5, -0.1, 0.7, 3.0):
        slope = evaluate(passed_on(Function(name, x), 0, 1.0), FLOAT64)
        rise = function_value(name, x + STEP) - function_value(name, x - STEP)
        assert slope == pytest.approx(rise / (2 * STEP), rel=1e-8)
