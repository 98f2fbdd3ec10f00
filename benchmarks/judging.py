"""The time to judge every element of a large float32 output, beside the usual comparison.

    python benchmarks/judging.py

The usual comparison computes the op in float64 with torch, and calls torch.testing.assert_close.
Both sides start from tensors in memory, run on one thread, and take turns.
"""

import math
import os
import time
import tracemalloc
from functools import partial

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

import numpy as np
import torch

from opconform.conformance.cases.arrays import ArrayData
from opconform.conformance.cases.packed import pack_array
from opconform.conformance.judge.judge import Judge
from opconform.conformance.worker.messages import Reply
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32
from opconform.spec.registry import kernel_named
from opconform.spec.tensor import Tensor

ROUNDS = 9
INNER = 1024  # the length of matmul's sums


def layer_norm(x, weight, bias):
    return torch.nn.functional.layer_norm(x, x.shape[-1:], weight, bias, 1e-5)


# The function, its attributes, and the shapes of its inputs for an output of n x n.
KERNELS = {
    "multiply": (torch.mul, {}, lambda n: [(n, n), (n, n)]),
    "softmax": (partial(torch.softmax, dim=-1), {"axis": -1}, lambda n: [(n, n)]),
    "layer_norm": (layer_norm, {"epsilon": 1e-5}, lambda n: [(n, n), (n,), (n,)]),
    "matmul": (torch.matmul, {}, lambda n: [(n, INNER), (INNER, n)]),
}


def both_sides(name, side):
    function, attrs, shapes = KERNELS[name]
    chance = np.random.default_rng(0)
    arrays = [chance.standard_normal(shape, np.float32) for shape in shapes(side)]
    tensors = list(map(torch.from_numpy, arrays))
    actual = function(*tensors)
    kernel = kernel_named(name)
    inputs = kernel.named([Tensor(FLOAT32, one.shape, ArrayData(one.ravel())) for one in arrays])
    reply = Reply(pack_array(actual.numpy()))

    def usual():
        expected = function(*(tensor.double() for tensor in tensors))
        torch.testing.assert_close(actual, expected.float(), rtol=1e-3, atol=1e-3)

    def ours():
        case = Case(kernel, inputs, attrs)
        judgement = Judge()(case, case.formulas(), reply)
        assert not judgement.symptoms and judgement.counts.judged > 0.95 * side * side

    return usual, ours


def seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def megabytes(function):
    tracemalloc.start()
    function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def main():
    print("| Kernel | Usual, 2^20 | opconform, 2^20 | Ratio | 2^22 | 2^24 | Memory at 2^24 |")
    print("|---|---|---|---|---|---|---|")
    for name in KERNELS:
        sides = both_sides(name, 2**10)
        rounds = [list(map(seconds, sides)) for _ in range(ROUNDS)]
        usual, ours = np.median(rounds, axis=0) * 1000
        larger = []
        for side in (2**11, 2**12):
            _, judge = both_sides(name, side)
            larger.append(f"{min(seconds(judge) for _ in range(2)) * 1000:,.0f} ms")
        ratio = math.ceil(10 * ours / usual) / 10
        row = [
            name,
            f"{usual:.0f} ms",
            f"{ours:.0f} ms",
            ratio,
            *larger,
            f"{megabytes(judge):.0f} MB",
        ]
        print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
