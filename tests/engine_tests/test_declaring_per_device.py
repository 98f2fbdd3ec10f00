"""What a backend declares for each device. No test here needs a GPU, or says anything of one."""

import pytest
from engine_runs import backend, command, results_in

import opconform
from opconform.backends.loading import Target, load
from opconform.backends.per_device import point_at
from opconform.conformance.run.options import Options
from opconform.conformance.run.session import Session

JAX_AT_THE_TOP = """
import os
import jax, jax.numpy as jnp

ONE = jnp.ones(())
AT_START = os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"), jax.config.jax_platforms

def kron(x, y):
    assert AT_START == ("false", "cpu"), AT_START
    return jnp.kron(x, y)
"""


def test_each_column_is_judged_by_its_own_declarations(tmp_path):
    selection = ["--kernel", "divide", "--scenario", "random", "--dtype", "float32,float64"]
    _, output = command(tmp_path, "run", "--backend", backend("DividesRoughly"), *selection)
    results = results_in(tmp_path)
    cells = {(cell.id.device, cell.id.dtype): cell for cell in results.cells}
    assert cells["cuda", "float32"].verdict == "pass"
    assert [failure.precision for failure in cells["cpu", "float32"].failures] == ["fast_math"]
    assert cells["cpu", "float64"].verdict == "unsupported" and cells["cuda", "float64"].cases
    assert [(c.precision, c.flushes_subnormals, c.settings) for c in results.header.columns] == [
        ("standard", ["float32"], {"rough": "False"}),
        ("fast_math", [], {"rough": "True"}),
    ]
    assert "rough=True" in output


def test_a_card_s_number_does_not_matter_and_an_assignment_wins():
    class Mine(opconform.Backend):
        precision = opconform.per_device(cpu="standard", cuda="fast_math")

    mine = Mine()
    point_at(mine, "cuda:1")
    assert (mine.precision, Mine.precision) == ("fast_math", "standard")
    mine.precision = "stepwise"
    assert mine.precision == "stepwise"


def on_both_devices(name):
    session = Session(Options(in_process=True))
    return [session.declaration(Target(name), device) for device in ("cpu", "cuda")]


@pytest.mark.jax
def test_jax_flushes_on_the_cpu_and_divides_roughly_on_cuda():
    cpu, cuda = on_both_devices("jax")
    assert "float32" in cpu.flushes_subnormals and not cuda.flushes_subnormals
    assert (cpu.precision, cuda.precision) == ("standard", "fast_math")


@pytest.mark.jax
@pytest.mark.parametrize("jobs", [1, 2])
def test_xla_is_set_up_before_a_user_s_file_starts_it(tmp_path, monkeypatch, jobs):
    for name in ("XLA_PYTHON_CLIENT_PREALLOCATE", "JAX_PLATFORMS"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "mine.py").write_text(JAX_AT_THE_TOP)
    check = ["check", "kron", "--impl", "mine.py:kron", "--array", "jax", "--device", "cpu"]
    status, output = command(tmp_path, *check, "--scenario", "rank_zero", "--jobs", jobs)
    assert status == 0, output


@pytest.mark.torch
def test_torch_on_cuda_lacks_integer_matmul_and_needs_no_excuse_for_softmax():
    cpu, cuda = on_both_devices("torch")
    assert {kernel for kernel, _ in cuda.unsupported.keys() - cpu.unsupported.keys()} == {"matmul"}
    assert ("matmul", "float16") not in cuda.unsupported
    assert (cpu.precisions["softmax"], cuda.precisions.get("softmax")) == ("stepwise", None)


@pytest.mark.torch
def test_only_torch_s_own_backend_turns_off_narrow_sums(monkeypatch):
    import torch

    from opconform.backends.torch_backend.tensors import ACTIVE

    monkeypatch.setattr(torch.cuda, "set_device", lambda card: None)
    monkeypatch.setitem(ACTIVE, "device", "cpu")
    switches = [f"allow_{kind}_reduced_precision_reduction" for kind in ("fp16", "bf16")]
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    for switch in switches:
        setattr(torch.backends.cuda.matmul, switch, True)  # torch's default, which no CPU reads
    for tested, recorded in ((opconform.TorchArrays(), "True"), (load(Target("torch")), "False")):
        point_at(tested, "cuda")
        tested.activate("cuda")
        assert [tested.library_settings()[f"matmul.{switch}"] for switch in switches] == [
            recorded
        ] * 2
        assert tested.library_settings()["cudnn.allow_tf32"] == recorded
