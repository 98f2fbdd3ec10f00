"""Kernels that nobody here wrote: those of Liger-Kernel, in Triton's interpreter.

pip install --no-deps liger-kernel && python benchmarks/liger.py DTYPES [KERNEL ...]

Each is checked with its backward, on small cases, against the torch function that it replaces.
"""

import os
import sys

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import torch
import torch.nn.functional as F
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import interpreter

import opconform


def as_when_compiled(argument, convert=interpreter._implicit_cvt):
    if not isinstance(argument, float):
        return convert(argument)
    return tl.tensor(interpreter.TensorHandle(np.float32([argument]), tl.float32), tl.float32)


# The interpreter has no libdevice, and passes a float as Python's own, which lacks `.to`.
libdevice.rsqrt = lambda x: tl.rsqrt(x)
interpreter._implicit_cvt = as_when_compiled

from liger_kernel import ops  # noqa: E402

EPSILON = 1e-6
ROWS = {"x": "rows cols"}
LABELS = opconform.Indices("rows", below="classes", unless=-100)


def rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + EPSILON)).to(x.dtype)


def cross_entropy(logits, labels):
    # It overwrites the logits with their gradient, as its documentation says.
    arguments = None, -100, 0.0, 0.0, "none"
    return ops.LigerCrossEntropyFunction.apply(logits.clone(), labels, *arguments)[0]


KERNELS = {
    "softmax": (lambda x: x.softmax(-1), lambda x: ops.LigerSoftmaxFunction.apply(x), ROWS),
    "rms_norm": (
        rms_norm,
        lambda x, weight: ops.LigerRMSNormFunction.apply(x, weight, EPSILON),
        ROWS | {"weight": "cols"},
    ),
    "layer_norm": (
        lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias, EPSILON),
        lambda *inputs: ops.LigerLayerNormFunction.apply(*inputs, EPSILON),
        ROWS | {"weight": "cols", "bias": "cols"},
    ),
    "group_norm": (
        lambda x, weight, bias: F.group_norm(x, 2, weight, bias, EPSILON),
        lambda *inputs: ops.LigerGroupNormFunction.apply(*inputs, 4, 2, EPSILON),
        {"x": "batch 4 length", "weight": "4", "bias": "4"},
    ),
    "swiglu": (
        lambda x, up: F.silu(x) * up,
        lambda x, up: ops.LigerSiLUMulFunction.apply(x, up),
        ROWS | {"up": "rows cols"},
    ),
    "relu_squared": (
        lambda x: F.relu(x).square(),
        lambda x: ops.LigerReLUSquaredFunction.apply(x),
        ROWS,
    ),
    "cross_entropy": (
        lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"),
        cross_entropy,
        {"logits": "rows classes", "labels": LABELS},
    ),
}


def main(dtypes: str, *names: str) -> None:
    for name in names or KERNELS:
        reference, kernel, inputs = KERNELS[name]
        op = opconform.from_reference(reference, name=f"liger_{name}", **inputs)
        options = {"array": "torch", "devices": "cpu", "backward": True, "quick": True}
        options["in_process"] = True  # where the stand-ins are
        print(f"== {name}\n{opconform.check(op, kernel, dtypes=dtypes, **options)}\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
