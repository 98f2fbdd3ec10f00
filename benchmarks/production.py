"""Judging every element at the shapes of production, beside the usual comparison.

    python benchmarks/production.py [--shrink 8] [--dtype float16] [--result wrong] [KERNEL ...]

The usual comparison computes the op in float64 with torch, and calls torch.testing.assert_close.
Both run on one thread. The judge's time includes making the formulas, measuring how close the
errors come to their bounds, and describing wrong elements. Its memory is the peak of what it
allocates, beyond the inputs and the result.
"""

import argparse
import os
import time
import tracemalloc
from contextlib import suppress
from functools import partial

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

import torch

from opconform.conformance.cases.arrays import ArrayData
from opconform.conformance.cases.packed import Packed
from opconform.conformance.judge.judge import Judge
from opconform.conformance.worker.messages import Reply
from opconform.spec.case import Case
from opconform.spec.dtypes import dtype_named
from opconform.spec.registry import kernel_named
from opconform.spec.tensor import Tensor

attention = torch.nn.functional.scaled_dot_product_attention

# The kernel, the function, its attributes, and the shapes of its inputs at one nth of the size.
CASES = {
    "softmax": (
        "softmax",
        partial(torch.softmax, dim=-1),
        {"axis": -1},
        lambda n: [(4096 // n, 50257)],
    ),
    "matmul": ("matmul", torch.matmul, {}, lambda n: [(4096 // n, 4096), (4096, 4096)]),
    "attention": (
        "attention",
        attention,
        {"scale": 0.125, "causal": False},
        lambda n: [(1, 16 // n, 2048, 64)] * 3,
    ),
    "causal": (
        "attention",
        partial(attention, is_causal=True),
        {"scale": 0.125, "causal": True},
        lambda n: [(1, 16 // n, 2048, 64)] * 3,
    ),
}
ROWS_AT_A_TIME = 512  # of the usual softmax, whose doubles would fill 8 GB


def case_and_reply(name, dtype, shrink, result):
    kernel, function, attrs, shapes = CASES[name]
    torch.manual_seed(0)
    tensors = [torch.randn(shape).to(getattr(torch, dtype)) for shape in shapes(shrink)]
    actual = function(*(one.float() for one in tensors)).to(tensors[0].dtype)
    if result == "wrong":  # all but the first row come from the row before
        actual[..., 1:, :] = actual[..., :-1, :].clone()
    held = [(one.float() if dtype == "bfloat16" else one).numpy().ravel() for one in tensors]
    inputs = [
        Tensor(dtype_named(dtype), tuple(one.shape), ArrayData(values))
        for one, values in zip(tensors, held, strict=True)
    ]
    content = actual.view(torch.uint8).numpy().tobytes()
    case = Case(kernel_named(kernel), kernel_named(kernel).named(inputs), attrs)
    return case, Reply(Packed(dtype, tuple(actual.shape), content)), [actual, *tensors]


def usual(name, tensors):
    parts = [one.split(ROWS_AT_A_TIME) if name == "softmax" else [one] for one in tensors]
    for actual, *inputs in zip(*parts, strict=True):
        expected = CASES[name][1](*(one.double() for one in inputs))
        with suppress(AssertionError):
            torch.testing.assert_close(actual, expected.to(actual.dtype), rtol=1e-2, atol=1e-3)


def measure(name, dtype, shrink, result):
    case, reply, tensors = case_and_reply(name, dtype, shrink, result)
    started = time.process_time()
    usual(name, tensors)
    usual_seconds = time.process_time() - started
    del tensors

    tracemalloc.start()
    started = time.process_time()
    counts = Judge(measures=True).detailed()(case, case.formulas(), reply).counts
    seconds = time.process_time() - started
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert counts.judged + counts.inconclusive == counts.returned
    assert bool(counts.wrong) == (result == "wrong")
    return [
        f"{name} {' x '.join(map(str, reply.returned.shape))}",
        dtype,
        f"{counts.wrong / counts.returned:.1%}",
        f"{counts.judged / counts.returned:.1%}",
        f"{seconds:.1f}",
        f"{peak / 1e6:,.0f}",
        f"{usual_seconds:.1f}",
        f"{seconds / usual_seconds:.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help=", ".join(CASES))
    parser.add_argument("--shrink", type=int, default=1, choices=[1, 2, 4, 8, 16])
    parser.add_argument("--dtype", action="append", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--result", action="append", choices=["right", "wrong"])
    options = parser.parse_args()
    print("| Output | Dtype | Wrong | Conclusive | CPU s | Peak MB | Usual, CPU s | Ratio |")
    print("|---|---|---|---|---|---|---|---|")
    for name in options.kernels or CASES:
        for dtype in options.dtype or ["float32", "bfloat16"]:
            for result in options.result or ["right", "wrong"]:
                row = measure(name, dtype, options.shrink, result)
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
