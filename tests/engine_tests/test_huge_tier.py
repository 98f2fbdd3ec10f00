"""Tensors of more than 2^31 elements."""

import pytest
from engine_runs import backend, cells_of, command, results_in

from opconform.backends.host import free_host_memory


def test_too_little_memory_gives_the_amount():
    (cell,) = cells_of("LittleMemory", kernels=("kron",), scenarios=("beyond_2_31",))
    assert cell.verdict == "not_run"
    assert cell.reason == "it needs 2.6 GiB of memory, and 1.0 are free"


@pytest.mark.slow
@pytest.mark.skipif(free_host_memory() < 5 * 2**30, reason="it needs 5 GiB of free memory")
def test_an_index_that_wraps_is_caught_reported_and_replayed(tmp_path):
    wraps = ["--backend", backend("IndexWraps")]
    selection = ["--kernel", "legacy_expand", "--scenario", "beyond_2_31"]
    status, output = command(tmp_path, "run", *wraps, *selection)
    assert status == 1, output
    ((failure,),) = [cell.failures for cell in results_in(tmp_path).cells]
    assert failure.kind == "value"

    results = "opconform-out/results.jsonl"
    assert command(tmp_path, "report", results, "--html", "huge.html")[0] == 0
    assert "beyond_2_31" in (tmp_path / "huge.html").read_text()
    status, output = command(tmp_path, "replay", results, *wraps)
    assert status == 1 and failure.message in " ".join(output.split())


@pytest.mark.slow
@pytest.mark.skipif(free_host_memory() < 5 * 2**30, reason="it needs 5 GiB of free memory")
def test_a_changed_input_is_caught():
    (cell,) = cells_of("ClearsInput", kernels=("legacy_expand",), scenarios=("beyond_2_31",))
    assert [failure.message for failure in cell.failures] == ["the call changed its input x"]


@pytest.mark.slow
@pytest.mark.skipif(free_host_memory() < 9 * 2**30, reason="it needs 9 GiB of free memory")
def test_zeros_that_were_never_written_are_caught():
    (cell,) = cells_of("KeepsBlocks", kernels=("strided_slice_grad",), scenarios=("beyond_2_31",))
    assert [failure.kind for failure in cell.failures] == ["value"]
