"""The Paddle backend reaches Paddle's kernels and passes on what they do, right or wrong."""

import json
import math
import signal
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.paddle
paddle = pytest.importorskip("paddle", reason="paddle is not installed. `nox -s paddle` runs it")

from opconform.backends.host import NUMPY_DTYPES  # noqa: E402
from opconform.backends.paddle_backend import (  # noqa: E402
    PaddleArrays,
    PaddleBackend,
    PaddleViewsBackend,
)
from opconform.backends.paddle_backend.routes import RELEASE  # noqa: E402
from opconform.backends.standalone import conversions_and_implementation  # noqa: E402
from opconform.conformance.cases.from_json import case_from_json  # noqa: E402
from opconform.spec.dtypes import DTYPES, FLOAT8  # noqa: E402
from opconform.spec.registry import all_kernels, kernel_named  # noqa: E402
from opconform.spec.tensor import Tensor, tensor  # noqa: E402

BACKEND = PaddleBackend()
IS_PADDLE_2 = paddle.__version__.startswith("2.")
ALL_AXES = {"dims": [], "keep_dim": False, "reduce_all": True}


def cut(**changes):
    first = {"axes": [0], "starts": [0], "ends": [1], "strides": [1]}
    return first | {"infer_flags": [1], "decrease_axis": []} | changes


def stem(name):
    """Without the dialect."""
    return name.partition(".")[0]


def offered(family):
    return next(name for name in BACKEND.kernels if stem(name) == family)


def to_paddle(value):
    if isinstance(value, list):
        return list(map(to_paddle, value))
    host = np.array(value.data, NUMPY_DTYPES[value.dtype.name]).reshape(value.shape)
    return BACKEND.with_lod(BACKEND.from_numpy(host, "cpu"), value.lod)


def to_spec(array):
    if isinstance(array, list | tuple):
        return type(array)(map(to_spec, array))
    host = BACKEND.to_numpy(array)
    flat = tensor(host.ravel().tolist(), host.dtype.name)
    return Tensor(flat.dtype, host.shape, flat.data, lod=BACKEND.lod_of(array))


def call(name, *inputs, **attrs):
    return to_spec(BACKEND.kernels[name](*map(to_paddle, inputs), **attrs))


def example(family, dtype):
    """Inputs and attributes on which every release is right."""
    row, matrix = tensor([1, 1], dtype), tensor([[1, 0], [1, 1]], dtype)
    one, window = tensor(1, dtype), {"start_index": 0, "length": -1}
    with_lod = tensor([1, 0], dtype, lod=((0, 1, 2),))
    image, pair = tensor([[[[1, 0], [1, 1]]]], dtype), [1, 1]
    places, along = tensor([1, 0], "int64"), {"axis": 1}
    labelled, epsilon = {"ignore_index": -100}, {"epsilon": 2.0**-10}
    attending, windows = {"scale": 1.0, "causal": False}, {"stride": pair, "padding": [0, 0]}
    examples = {
        "prod": ([row], ALL_AXES),
        "prod_grad": ([row, one, one], ALL_AXES),
        "legacy_expand": ([matrix], {"expand_times": [1, 2]}),
        "legacy_expand_grad": ([tensor([[0, 0]], dtype), matrix], {"expand_times": [2, 1]}),
        "strided_slice": ([matrix], cut(decrease_axis=[0])),
        "strided_slice_grad": ([row, tensor([1], dtype)], cut()),
        "strided_slice_array": ([[with_lod, matrix]], cut()),
        "strided_slice_array_grad": ([[row, matrix], [with_lod]], cut()),
        "kron": ([row, matrix], {}),
        "kron_grad": ([one, matrix, matrix], {}),
        "partial_sum": ([[matrix, matrix]], window),
        "partial_sum_grad": ([[matrix, matrix], matrix], window),
        "cumprod": ([matrix], {"dim": 0, "exclusive": False, "reverse": False}),
        "flip": ([matrix], {"axis": [-1]}),
        "concat": ([[matrix, matrix]], {"axis": 1}),
        "slice": ([matrix], {k: v for k, v in cut(decrease_axis=[0]).items() if k != "strides"}),
        "reshape": ([matrix], {"shape": [0, 1, -1]}),
        "full": ([], {"shape": [2], "value": 1, "dtype": dtype}),
        "nonzero": ([matrix], {}),
        "where": ([tensor([True, False], "bool"), row, row], {}),
        "astype": ([matrix], {"dtype": "float64"}),
        "permute_dims": ([matrix], {"axes": [1, 0]}),
        "pad": ([matrix], {"before": [1, 0], "after": [0, 2], "value": 1}),
        "tril": ([matrix], {"k": -1}),
        "take": ([matrix, places], along),
        "take_along_axis": ([matrix, tensor([[1], [0]], "int64")], along),
        "index_add": ([matrix, places, matrix], along),
        "var": ([matrix], {"axis": [1], "keepdims": False, "correction": 1}),
        "sort": ([matrix], along | {"descending": False}),
        "topk": ([tensor([[0, 1]], dtype)], along | {"k": 1, "largest": True}),
        "conv2d": ([image, image], windows | {"dilation": pair, "groups": 1}),
        "max_pool2d": ([image], windows | {"size": [1, 2]}),
        "softmax_grad": ([matrix, matrix], along),
        "cross_entropy": ([matrix, places], labelled),
        "cross_entropy_grad": ([matrix, places, row], labelled),
        "layer_norm": ([matrix, row, row], epsilon),
        "layer_norm_grad": ([matrix, row, matrix], epsilon),
        "attention": ([image] * 3, attending),
        "attention_grad": ([image] * 4, attending),
    }
    for families, shared in [
        (("sum", "mean", "max", "min"), ([matrix], {"axis": [1], "keepdims": False})),
        (("argmax", "logsumexp"), ([matrix], along | {"keepdims": False})),
        (("cumsum", "softmax", "log_softmax"), ([matrix], along)),
    ]:
        examples |= dict.fromkeys(families, shared)
    return examples.get(family) or ([row] * len(kernel_named(family).inputs), {})


def assert_close(actual, expected):
    if isinstance(expected, list | tuple):
        assert type(actual) is type(expected)
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)
    else:
        form = attrgetter("dtype", "shape", "lod")
        assert form(actual) == form(expected)
        np.testing.assert_allclose(actual.data, expected.data, rtol=0.01, atol=1e-4)


@pytest.mark.parametrize("name", BACKEND.kernels)
def test_a_dtype_runs_exactly_when_it_is_declared(name):
    kernel = kernel_named(name)
    for dtype in kernel.dtypes:
        if IS_PADDLE_2 and dtype in FLOAT8:
            continue  # It has no such tensors.
        inputs, attrs = example(stem(name), dtype.name)
        if BACKEND.unsupported(name, dtype.name):
            with pytest.raises(Exception, match=r"(?i)kernel"):
                call(name, *inputs, **attrs)
        else:
            assert_close(call(name, *inputs, **attrs), kernel(*inputs, **attrs))


def test_what_paddle_has_is_offered_in_the_slicing_dialect_of_the_release():
    shipped = [k for k in all_kernels().values() if k.definition.__module__.startswith("opconform")]
    lacking = {"rms_norm", "rms_norm_grad", "rope"}  # Paddle has these only for GPUs.
    lacking |= {"attention", "attention_grad"} if RELEASE < (3, 3) else set()
    lacking |= {"swiglu"} if IS_PADDLE_2 else set()
    assert set(map(stem, BACKEND.kernels)) == {stem(kernel.name) for kernel in shipped} - lacking
    slices = [name for name in BACKEND.kernels if name.startswith("strided_slice")]
    assert [name.endswith(".python") for name in slices] == [not IS_PADDLE_2] * 4
    assert not PaddleArrays().kernels


@pytest.mark.skipif(paddle.__version__ not in ("2.6.2", "3.3.1"), reason="none was recorded")
def test_vectors_recorded_from_this_release_repeat():
    lines = (Path(__file__).parents[1] / "vectors" / "recorded.jsonl").read_text().splitlines()
    vectors = [v for v in map(json.loads, lines) if paddle.__version__ in v["source"]]
    cases = [
        case_from_json(v) for v in vectors if "outputs" in v and v["kernel"] in BACKEND.kernels
    ]
    assert cases
    for case in cases:
        expected = case.kernel(*case.inputs.values(), **case.attrs)
        actual = call(case.kernel.name, *case.inputs.values(), **case.attrs)
        pairs = (
            [(actual, expected)]
            if isinstance(actual, Tensor)
            else zip(actual, expected, strict=True)
        )
        for got, wanted in pairs:
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_array_equal(got.data, wanted.data)


@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "bool"])
def test_conversions_keep_every_bit(dtype):
    if IS_PADDLE_2 and DTYPES[dtype] in FLOAT8:
        pytest.skip("Paddle 2 has no float8")
    host = np.frombuffer(np.random.default_rng(0).bytes(4096), NUMPY_DTYPES[dtype]).copy()
    back = BACKEND.to_numpy(BACKEND.from_numpy(host, "cpu"))
    assert (back.dtype, back.tobytes()) == (host.dtype, host.tobytes())


def test_only_a_tensor_converts_back():
    with pytest.raises(TypeError, match="ndarray"):
        BACKEND.to_numpy(np.zeros(1))


def test_a_view_counts_in_elements():
    arrays = PaddleArrays()
    storage = arrays.from_numpy(np.arange(10.0), "cpu")
    assert arrays.to_numpy(arrays.view(storage, (2, 2), (-1, 3), 4)).tolist() == [[4, 7], [3, 6]]


@pytest.mark.parametrize("flag", [1, -1])
def test_bounds_past_32_bits_reach_the_kernel(flag):
    x, attrs = tensor([1, 2, 3]), cut(starts=[-(2**40)], ends=[2**40], infer_flags=[flag])
    assert call(offered("strided_slice"), x, **attrs) == x
    assert call(offered("strided_slice_grad"), x, x, **attrs) == x


def test_a_slice_is_computed_not_viewed():
    x = to_paddle(tensor([1, 2, 3]))
    assert BACKEND.kernels[offered("strided_slice")](x, **cut()).data_ptr() != x.data_ptr()
    assert paddle.get_flags("FLAGS_use_stride_kernel") == {"FLAGS_use_stride_kernel": True}


def test_only_what_cannot_be_passed_is_excluded():
    assert BACKEND.excludes("legacy_expand", [(0,)], {"expand_times": [2**31]})
    assert not BACKEND.excludes("legacy_expand", [(1,)], {"expand_times": [-1]})
    assert not BACKEND.excludes(offered("strided_slice"), [(1,)], cut(ends=[2**62]))
    reverse = {"dim": 0, "exclusive": False, "reverse": True}
    assert bool(BACKEND.excludes("cumprod", [(1,)], reverse)) == IS_PADDLE_2


def test_a_wrong_value_is_passed_on():
    x_grad = call("prod_grad", tensor([0, 2, 3]), tensor(0), tensor(1), **ALL_AXES)
    assert x_grad == tensor([math.nan, 0, 0])


def test_a_wrong_shape_is_passed_on():
    slice_ = BACKEND.kernels[offered("strided_slice")]
    assert list(slice_(to_paddle(tensor([[], []])), **cut(decrease_axis=[0])).shape) == [1]


def test_a_crash_ends_the_process_with_its_own_signal():
    script = f"""
import numpy as np
from opconform.backends.paddle_backend import PaddleBackend
backend = PaddleBackend()
backend.activate("cpu")
inputs = [backend.from_numpy(np.array(v, "int32"), "cpu") for v in ([0, 3], 0, 1)]
backend.kernels["prod_grad"](*inputs, **{ALL_AXES})
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert ended.returncode == -signal.SIGFPE
    assert b"C++ Traceback" not in ended.stderr


@pytest.mark.parametrize("name", BACKEND.kernels)
def test_the_source_for_a_reproducer_stands_alone(name):
    source = conversions_and_implementation(BACKEND, name)
    assert "opconform" not in source
    script = {}
    exec(source, script)
    kernel = kernel_named(name)
    inputs, attrs = example(stem(name), "float32")
    actual = to_spec(script["kernel"](*map(to_paddle, inputs), **attrs))
    assert_close(actual, kernel(*inputs, **attrs))
    assert script["to_numpy"](script["from_numpy"](np.ones(1), "cpu")).tolist() == [1]


@pytest.mark.parametrize(("backend", "is_view"), [(BACKEND, False), (PaddleViewsBackend(), True)])
def test_one_backend_reaches_the_kernels_that_copy_and_the_other_the_views(backend, is_view):
    x, attrs = paddle.ones([2, 3]), cut()
    results = [
        backend.kernels[offered("strided_slice")](x, **attrs),
        backend.kernels["slice"](x, **attrs),
        backend.kernels["permute_dims"](x, axes=[1, 0]),
    ]
    assert [one.data_ptr() == x.data_ptr() for one in results] == [is_view] * 3
