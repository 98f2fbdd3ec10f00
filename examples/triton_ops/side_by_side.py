"""Each kernel with its bug, under torch.allclose and under opconform, and then mended.

python side_by_side.py [softmax] [rms_norm] [matmul]
"""

import os
import sys
from functools import partial

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
os.environ.setdefault("TRITON_INTERPRET", str(int(DEVICE == "cpu")))  # before Triton is imported

from matmul import matmul  # noqa: E402
from rms_norm import reference, rms_norm  # noqa: E402
from softmax import softmax  # noqa: E402

import opconform  # noqa: E402

randn = partial(torch.randn, device=DEVICE)
close = partial(torch.allclose, rtol=1e-4, atol=1e-4)
# The interpreter is slow, so it gets small cases only.
check = partial(
    opconform.check, array="torch", devices=DEVICE, dtypes="float32", quick=DEVICE == "cpu"
)


def usual_softmax(kernel) -> bool:
    x = randn(64, 1000)
    return close(kernel(x), x.softmax(-1))


def check_softmax(kernel) -> opconform.Result:
    return check("softmax", kernel, ranks=[2], layouts=["contiguous"], attrs={"axis": -1})


def usual_rms_norm(kernel) -> bool:
    inputs, out_grad = (
        [randn(64, 768).requires_grad_(), randn(768).requires_grad_()],
        randn(64, 768),
    )
    ours, theirs = (torch.autograd.grad(f(*inputs), inputs, out_grad) for f in (kernel, reference))
    return all(map(close, ours, theirs))


def check_rms_norm(kernel) -> opconform.Result:
    op = opconform.from_reference(reference, x="rows cols", weight="cols", name="rms")
    return check(op, kernel, backward=True)


def usual_matmul(kernel) -> bool:
    a, b = randn(256, 128), randn(128, 256)
    return close(kernel(a, b, a.new_empty(256, 256)), a @ b)


def check_matmul(kernel) -> opconform.Result:
    op = opconform.from_reference(torch.matmul, a="m k", b="k n", name="product")
    return check(op, kernel, out_arg="out")


EXAMPLES = {
    "softmax": (softmax, usual_softmax, check_softmax),
    "rms_norm": (rms_norm, usual_rms_norm, check_rms_norm),
    "matmul": (matmul, usual_matmul, check_matmul),
}


def shows_the_bug(name: str) -> bool:
    kernel, usual_test, full_check = EXAMPLES[name]
    torch.manual_seed(0)
    is_missed = usual_test(buggy := partial(kernel, bug=True))
    print(f"== {name}, with its bug\ntorch.allclose: {'passes' if is_missed else 'fails'}")
    print(f"opconform: {(found := full_check(buggy))}\n")
    print(f"== {name}, mended\nopconform: {(mended := full_check(kernel))}\n")
    return is_missed and not found.ok and mended.ok


if __name__ == "__main__":
    sys.exit(not all(list(map(shows_the_bug, sys.argv[1:] or EXAMPLES))))
