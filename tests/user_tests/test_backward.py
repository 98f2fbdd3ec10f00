"""backward=True, as the author of a fused kernel meets it."""

import runpy
import sys

import numpy as np
import pytest

import opconform
from opconform.spec import registry

NORMS = """
import torch
import opconform

def reference(x, w):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6) * w).to(x.dtype)

op = opconform.from_reference(reference, name="norm", x="rows cols", w="cols")

def fused(read=torch.Tensor.contiguous, afterwards=lambda ctx, g, dx, dw: (dx, dw)):
    class Norm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            scale = torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6)
            ctx.save_for_backward(x, w, scale)
            return (x * scale * w).to(x.dtype)

        @staticmethod
        def backward(ctx, out_grad):
            x, w, scale = ctx.saved_tensors
            g, unit = read(out_grad), x * scale
            weighted, dw = g.float() * w, (g * unit).sum(0)
            dx = g.copy_((weighted - unit * (weighted * unit).mean(-1, keepdim=True)) * scale)
            return afterwards(ctx, g, dx, dw)

    return Norm.apply

def one_past_the_end(ctx, g, dx, dw):
    x = ctx.saved_tensors[0].detach()
    x.as_strided((1,), (1,), x.storage_offset() + x.numel()).zero_()
    return dx, dw

good = fused()
trusts_strides = fused(lambda g: g.as_strided(g.shape, (g.shape[1], 1)).clone())
overwrites_overlaps = fused(lambda g: g)
needs_x_too = fused(afterwards=lambda ctx, g, dx, dw: (dx, dw if ctx.needs_input_grad[0] else None))
overruns = fused(afterwards=one_past_the_end)
"""


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_users", {})


@pytest.fixture
def norms(user):
    user.write("norms.py", NORMS)
    sys.path.insert(0, ".")
    yield __import__("norms")
    del sys.modules["norms"]


def checked(kernel, function, scenarios="random", **more):
    usual = {"array": "torch", "dtypes": "float32", "devices": "cpu", "quick": True}
    return opconform.check(
        kernel, function, scenarios=scenarios, backward=True, in_process=True, **usual | more
    )


def verdicts(result):
    return {"/".join(cell.split("/")[2:4]): one for cell, one in result.verdicts.items()}


@pytest.mark.torch
def test_a_backward_pass_may_overwrite_out_grad(norms):
    result = checked(
        norms.op, norms.good, "random,strided_out_grad,out_grad_of_sum", dtypes="bfloat16"
    )
    assert list(result.verdicts.values()) == ["pass"] * 4, result


@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "scenario", "words"),
    [
        ("trusts_strides", "strided_out_grad", "_grad["),
        ("overwrites_overlaps", "out_grad_of_sum", "more than one element"),
        ("needs_x_too", "random", "requires_grad=['w']"),
        ("overruns", "random", "the memory around x"),
    ],
)
def test_faults_of_the_backward_pass_alone(norms, name, scenario, words):
    result = checked(norms.op, getattr(norms, name), scenario, layouts="contiguous")
    assert [cell for cell, one in verdicts(result).items() if one != "pass"] == [
        f"norm_backward/{scenario}"
    ]
    assert words in str(result)


@pytest.mark.torch
def test_the_inputs_that_require_a_gradient_can_be_fixed(norms):
    result = checked(norms.op, norms.needs_x_too, attrs={"requires_grad": ["x", "w"]})
    assert set(result.verdicts.values()) == {"pass"}
    with pytest.raises(opconform.UsageError, match=r"requires_grad.*'y'"):
        checked(norms.op, norms.good, attrs={"requires_grad": "y"})


@pytest.mark.torch
def test_a_failure_is_replayed_and_reproduced(user, norms):
    def cli(*arguments, impl):
        common = "--op=norms.py", "--array=torch", "--device=cpu", "--in-process"
        return user.cli(*arguments, f"--impl=norms.py:{impl}", *common)

    results, cell = "opconform-out/results.jsonl", "needs_x_too/cpu/norm_backward/random/float32"
    assert cli("check", "norm", "--backward", *user.ONE_CELL, impl="needs_x_too").status == 1
    assert cli("replay", results, impl="needs_x_too").status == 1
    assert cli("replay", results, impl="good").status == 0
    user.write("bug.py", user.cli("repro", results, cell).out)
    with pytest.raises(AssertionError, match=r"w_grad\[0\] should be"):
        runpy.run_path("bug.py")


@pytest.mark.torch
def test_a_custom_op_that_reads_its_saved_output():
    import torch

    @torch.library.custom_op("opconform_tests::softmax", mutates_args=())
    def softmax(x: torch.Tensor) -> torch.Tensor:
        return x.float().softmax(-1).to(x.dtype)

    def gradient(ctx, out_grad):
        out, g = ctx.saved_tensors[0].float(), out_grad.float()
        return out * (g - share * (out * g).sum(-1, keepdim=True))

    softmax.register_autograd(
        gradient, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(output)
    )

    def by_numpy(x):
        weights = np.exp(x - x.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    ops = [
        opconform.from_reference(by_numpy, array="numpy", x="rows cols"),
        opconform.from_reference(
            lambda x: x.float().softmax(-1).to(x.dtype), array="torch", x="rows cols"
        ),
    ]
    for kernel, attrs in [("softmax", {"axis": -1}), (ops[0], {}), (ops[1], {})]:
        for share, verdict in ((1, "pass"), (0.98, "fail")):  # noqa: B007
            options = {"attrs": attrs, "dtypes": "float16", "quick": False}
            result = checked(kernel, lambda x: softmax(x), "exact", **options)
            assert list(result.verdicts.values()) == ["pass", verdict], result


@pytest.mark.torch
@pytest.mark.parametrize(("share", "verdict"), [(1, "pass"), (0.5, "fail")])
def test_a_power_of_a_constant_has_a_gradient(share, verdict):
    op = opconform.from_reference(lambda x: 2**x, array="numpy", x="rows")
    result = checked(op, lambda x: share * 2**x + (1 - share) * 2 ** x.detach())
    assert list(result.verdicts.values()) == ["pass", verdict], result


@pytest.mark.torch
def test_a_torch_reference_says_which_input_gets_the_gradient_of_a_maximum():
    op = opconform.from_reference(lambda x: x.amax(-1), array="torch", x="rows cols")
    for function, verdict in ((lambda x: x.amax(-1), "pass"), (lambda x: x.max(-1)[0], "fail")):
        result = checked(op, function, "constant_lines", dtypes="float16")
        assert list(result.verdicts.values()) == ["pass", verdict], result


@pytest.mark.torch
@pytest.mark.parametrize(
    ("slope", "verdict"), [(0, "pass"), (0.5, "pass"), (1, "pass"), (3, "fail")]
)
def test_any_subgradient_will_do_at_a_kink(slope, verdict):
    import torch

    def relu(x):
        return torch.where(x == 0, x * slope, x.relu())

    assert verdicts(checked("relu", relu, "signed_zero"))["relu_backward/signed_zero"] == verdict


@pytest.mark.torch
def test_a_function_that_autograd_cannot_see_fails():
    result = checked("exp", lambda x: x.detach().exp())
    assert verdicts(result) == {"exp/random": "pass", "exp_backward/random": "fail"}
    assert "autograd does not reach the result" in str(result)


@pytest.mark.torch
def test_a_backend_speaks_of_its_forward_kernels_alone(user):
    user.write(
        "ours.py",
        """
        import torch, opconform

        class Ours(opconform.TorchArrays):
            name, devices = "ours", ["cpu"]
            kernels = {"add": torch.add, "less": torch.less}

            def unsupported(self, kernel, dtype):
                return "too wide" if (kernel, dtype) == ("add", "float64") else None

            def excludes(self, kernel, shapes, attrs):
                assert kernel in self.kernels and len(shapes) == 2 and not attrs
        """,
    )
    selection = "--kernel=ad?,les?", "--scenario=random", "--dtype=float32,float64", "--quick"
    ran = user.cli("run", "--backend=ours.py:Ours", "--backward", "--in-process", *selection)
    assert ran.status == 0, ran
    cells = {(cell.id.kernel, cell.id.dtype): cell for cell in user.cells()}
    assert cells["add_backward", "float32"].verdict == "pass"
    assert cells["add_backward", "float64"].reason == "too wide"
    assert "less cannot be differentiated" in cells["less_backward", "float32"].reason


@pytest.mark.jax
@pytest.mark.parametrize(("factor", "verdict"), [(2, "pass"), (1, "fail")])
def test_a_jax_function_against_a_numpy_reference(factor, verdict):
    import jax

    @jax.custom_vjp
    def scaled_squares(x, w):
        return (x * x * w).sum(-1)

    def backward(saved, g):
        x, w = saved
        return factor * g[:, None] * x * w, (g[:, None] * x * x).sum(0)

    scaled_squares.defvjp(lambda x, w: (scaled_squares(x, w), (x, w)), backward)
    op = opconform.from_reference(
        lambda x, w: np.sum(x * x * w, -1), name="squares", array="numpy", x="3 4", w="4"
    )
    found = verdicts(checked(op, scaled_squares, array="jax", attrs={"requires_grad": ["x", "w"]}))
    assert found == {"squares/random": "pass", "squares_backward/random": verdict}


@pytest.mark.parametrize(
    ("kernel", "more", "words"),
    [
        ("kron", [], "have no autograd"),
        ("sort", [], "sort cannot be differentiated: it sorts"),
        ("equal", [], "equal cannot be differentiated"),
        ("kron", ["--dtype=int32"], "no cell of kron_backward"),
        ("kron", ["--scenario=nan"], "no cell of kron_backward"),
    ],
)
def test_the_forward_never_passes_for_both(user, kernel, more, words):
    ran = user.cli("check", kernel, "--impl=my.py:kron", "--backward", "--in-process", *more)
    assert words in ran.refusal()


@pytest.mark.torch
def test_a_backward_pass_of_which_nothing_was_compared_is_no_pass():
    import torch

    with pytest.raises(opconform.UsageError, match="nothing of abs_backward was compared"):
        checked("abs", torch.abs, "nan,layout_reversed")
