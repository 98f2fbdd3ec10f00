"""The Triton examples are compiled for sm_90, down to machine code. Nothing is run."""

import runpy
from pathlib import Path

import pytest

from opconform.backends.loading import Target
from opconform.conformance.run.options import Options
from opconform.conformance.run.session import Session
from opconform.spec.registry import kernel_named

pytestmark = pytest.mark.triton

EXAMPLE = Path(__file__).parents[2] / "examples" / "triton_kernel"
TRITON_TYPES = {"bfloat16": "bf16", "uint8": "u8"}
TRITON_TYPES |= {f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)}
TRITON_TYPES |= {f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)}
DIVIDING = """
import triton
import triton.language as tl

@triton.jit
def plainly(x, y):
    tl.store(x, tl.load(x) / tl.load(y))

@triton.jit
def to_nearest(x, y):
    tl.store(x, tl.div_rn(tl.load(x), tl.load(y)))
"""


@pytest.fixture(autouse=True)
def compiling_afresh(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))


def compiled(kernel, types, **constants):
    import triton
    from triton.backends.compiler import GPUTarget

    signature = dict(zip(kernel.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
    source = triton.compiler.ASTSource(kernel, signature, constants)
    return triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm


def offered_on(device):
    target = Target(f"{EXAMPLE / 'triton_backend.py'}:Triton")
    lacking = Session(Options(in_process=True)).declaration(target, device).unsupported
    return {d.name for d in kernel_named("kron").dtypes if ("kron", d.name) not in lacking}


def test_only_the_interpreter_lacks_bfloat16():
    assert offered_on("cuda") == set(TRITON_TYPES) == offered_on("cpu") | {"bfloat16"}
    assert "bfloat16" not in offered_on("cpu")


@pytest.mark.parametrize(
    ("dtype", "rank"), [*((dtype, 1) for dtype in TRITON_TYPES), ("float32", 4)]
)
def test_kron_compiles(dtype, rank):
    example = runpy.run_path(str(EXAMPLE / "triton_kron.py"))
    types = [f"*{TRITON_TYPES[dtype]}"] * 3 + ["*i64", "i32"]
    code = compiled(example["kron_kernel"], types, RANK=rank, BLOCK=example["BLOCK"])
    assert ".target sm_90" in code["ptx"] and code["cubin"].startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("file", "kernel", "types", "constants"),
    [
        ("softmax", "softmax_kernel", "*fp16 *fp16 i32", {"BUG": False}),
        ("rms_norm", "forward_kernel", "*fp16 *fp16 *fp16 *fp32 i32 fp32", {}),
        ("rms_norm", "backward_kernel", "*fp16 *fp16 *fp32 *fp16 *fp16 *fp32 i32", {}),
        ("matmul", "matmul_kernel", "*fp16 " * 3 + "i32 " * 7, {"GROUP": 4, "BUG": False}),
    ],
)
def test_the_three_kernels_compile(file, kernel, types, constants):
    example = runpy.run_path(str(EXAMPLE.with_name("triton_ops") / f"{file}.py"))
    code = compiled(example[kernel], types.split(), BLOCK=32, **constants)
    assert code["cubin"].startswith(b"\x7fELF")


def test_a_plain_division_is_approximate_as_the_example_declares(tmp_path):
    (tmp_path / "dividing.py").write_text(DIVIDING)
    kernels = runpy.run_path(str(tmp_path / "dividing.py"))
    assert "div.full.f32" in compiled(kernels["plainly"], ["*fp32"] * 2)["ptx"]
    assert "div.rn.f32" in compiled(kernels["to_nearest"], ["*fp32"] * 2)["ptx"]
