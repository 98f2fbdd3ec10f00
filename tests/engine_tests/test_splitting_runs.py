"""Jobs and shards give what a serial run gives, and each keeps to the budget."""

import pytest
from engine_runs import (
    MIXED,
    MIXED_OPTIONS,
    backend,
    cells_of,
    command,
    outcomes,
    results_in,
    serial_outcomes,
)

from opconform.backends.loading import Target
from opconform.conformance.run import chunks as scheduling
from opconform.conformance.run.executors import Executor
from opconform.conformance.run.options import Options
from opconform.conformance.run.plan import plan

pytestmark = pytest.mark.slow


def test_the_serial_run_has_every_kind_of_outcome():
    assert {verdict for _, verdict, _, _ in serial_outcomes()} == {"pass", "fail", "not_run"}


def test_jobs(tmp_path):
    status, output = command(tmp_path, "run", "--backend", backend("Mixed"), *MIXED, "--jobs", 3)
    assert status == 1, output
    assert outcomes(results_in(tmp_path).cells) == serial_outcomes()


def test_shards():
    shards = [cells_of("Mixed", **MIXED_OPTIONS, shard=(number, 3)) for number in (1, 2, 3)]
    assert outcomes(cell for shard in shards for cell in shard) == serial_outcomes()


class PretendExecutor(Executor):
    """Cells take exactly the seconds that they are given, on a clock of its own."""

    cells_per_call = 12

    def __init__(self, widths):
        self.widths, self.now, self.ends, self.given = widths, 0.0, {}, []

    def monotonic(self):
        return self.now

    def width_on(self, device):
        return self.widths[device]

    def submit(self, device, function, subject, ids, seconds):
        self.given.append(seconds)
        assert sum(on == device for on, _ in self.ends) < self.widths[device]
        future = device, len(self.given)
        self.ends[future] = self.now + seconds * len(ids)
        return future

    def first_results(self, pending):
        first = min(pending, key=self.ends.get)
        self.now = self.ends.pop(first)
        return {first: []}


@pytest.mark.parametrize("widths", [(1, 1), (2, 2), (16, 1)])
def test_the_budget_is_shared_out(monkeypatch, widths):
    options = Options((Target(backend("PretendCard")),), kernels=("kron",))
    planner = Executor(options)
    planned = plan(options, planner)
    planner.close()
    executor = PretendExecutor(dict(zip(("cpu", "cuda"), widths, strict=True)))
    monkeypatch.setattr(scheduling, "time", executor)
    chunks = []
    for subject in planned.subjects:
        ids = [cell_id for owner, cell_id in planned.cells if owner is subject]
        chunks += scheduling.chunks_of(subject, ids, executor)
    list(scheduling.run_chunks(chunks, executor, 100))
    assert executor.now == pytest.approx(100, rel=0.01)
    assert max(executor.given) < 30 * min(executor.given)
