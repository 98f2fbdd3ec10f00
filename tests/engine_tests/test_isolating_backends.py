"""Whatever a backend does, it is the result of a case, and the run goes on."""

import pytest
from engine_runs import assert_nothing_left, backend, cells_of, command, results_in

from opconform.backends.loading import Target
from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.run.options import Options
from opconform.conformance.run.session import Session
from opconform.spec.errors import UsageError

ONE_CELL = {"kernels": ("kron",), "scenarios": ("random",), "dtypes": ("float32",)}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def only_failure(name, **options):
    (cell,) = cells_of(name, **ONE_CELL | options)
    assert cell.verdict == "fail"
    (failure,) = cell.failures
    return failure


@pytest.mark.parametrize(
    ("name", "message", "signal", "stderr"),
    [
        ("Aborts", "killed by SIGABRT", "SIGABRT", "in kron"),
        ("ExitsAtOnce", "exited with status 0", None, ""),
        ("Exits", "exited with status 0", None, ""),
        ("ExitsWithWords", "exited with status 1", None, "no licence"),
        ("Panics", "exited with status 1", None, "Panic: out of cheese"),
        ("KillsItsGroup", "killed by SIGKILL", "SIGKILL", ""),
        ("ClosesEverything", "exited with status 1", None, "closed the pipe"),
        ("FloodsAndSegfaults", "killed by SIGSEGV", "SIGSEGV", "last words"),
    ],
)
@pytest.mark.usefixtures("start_method")
def test_a_crash_is_confirmed_and_shrunk(name, message, signal, stderr):
    failure = only_failure(name)
    assert (failure.kind, failure.message, failure.signal) == ("crash", message, signal)
    assert failure.repeats
    assert case_from_json(failure.case).size == 3  # the two that it needs, and a y with data
    assert stderr in failure.stderr
    for noise in ("\0", "Extension modules", "calling.py", "serving.py", "runpy"):
        assert noise not in failure.stderr


@pytest.mark.parametrize(
    ("name", "kind", "stderr", "limit"),
    [
        ("StartsChildAndSegfaults", "crash", "last words", []),
        ("StartsChildAndHangs", "hang", "in spin", ["--timeout", "0.5"]),
        ("HangsInC", "hang", "in kron", ["--timeout", "0.5"]),
        ("Allocates", "memory", "in allocate", ["--memory", "0.1"]),
    ],
)
@pytest.mark.usefixtures("start_method")
def test_the_run_goes_on_to_a_complete_report(tmp_path, name, kind, stderr, limit):
    selection = ["--kernel", "kron,flip", "--scenario", "random", "--dtype", "float32"]
    status, output = command(tmp_path, "run", "--backend", backend(name), *selection, *limit)
    assert status == 1, output
    results = results_in(tmp_path)
    cells = {cell.id.kernel: cell for cell in results.cells}
    assert results.footer and cells["flip"].verdict == "pass"
    (failure,) = cells["kron"].failures
    assert failure.kind == kind and failure.repeats
    assert case_from_json(failure.case).size <= 4
    assert stderr in failure.stderr
    assert stderr in (tmp_path / "opconform-out" / "report.html").read_text()
    assert_nothing_left(tmp_path)


@pytest.mark.parametrize("name", ["Floods", "ClosesOutput", "StartsChildren", "Forks"])
@pytest.mark.usefixtures("start_method")
def test_noise_and_children_leave_results_alone(name, capfd):
    (cell,) = cells_of(name, **ONE_CELL)
    assert cell.verdict == "pass"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("name", "kind"), [("CrashesLater", "crash"), ("WrongLater", "value")])
def test_a_failure_that_needs_earlier_calls_is_kept(name, kind):
    failure = only_failure(name)
    assert (failure.kind, failure.repeats) == (kind, True) and failure.case["earlier"]


def test_varying_results_fail_only_out_of_bounds():
    (harmless,) = cells_of("VariesHarmlessly", **ONE_CELL | {"scenarios": ("nan",)})
    assert harmless.verdict == "pass" and harmless.nondeterministic
    (bad,) = cells_of("VariesBadly", **ONE_CELL)
    assert bad.verdict == "fail" and bad.nondeterministic


def test_an_unwritten_output_shows():
    assert only_failure("LeavesUnwritten").kind == "value"


@pytest.mark.parametrize("name", ["FatalError", "LateFatalError", "FatalErrorInOwnWords"])
def test_the_worker_is_replaced_after_a_fatal_device_error(name):
    both = {"dtypes": ("float32", "float64"), "devices": ("cuda",)}
    broken, after = cells_of(name, **ONE_CELL | both)
    assert "the device failed" in broken.failures[0].message
    assert after.verdict == "pass"


def test_an_error_that_leaves_the_device_usable_is_no_crash():
    assert only_failure("RefusedLaunch", devices=("cuda",)).kind == "raised"


def test_in_process_nothing_is_called_after_a_fatal_device_error(monkeypatch):
    monkeypatch.setenv("PRETEND_DEVICE", "")  # so that what the backend sets here is undone
    monkeypatch.delenv("PRETEND_DEVICE")
    both = {"dtypes": ("float32", "float64"), "devices": ("cuda",), "in_process": True}
    broken, after = cells_of("FatalError", **ONE_CELL | both)
    (failure,) = broken.failures
    assert (failure.kind, failure.count) == ("crash", 1)
    assert case_from_json(failure.case).inputs["x"].size > 1  # the call that did it
    assert (after.verdict, after.given_up) == ("not_run", True)


@pytest.mark.usefixtures("start_method")
def test_a_result_on_another_device_fails_and_settings_stay_with_their_device():
    on_cpu, on_card = cells_of("WrongDevice", **ONE_CELL)
    assert on_cpu.verdict == "pass"
    assert [failure.kind for failure in on_card.failures] == ["device"]


def test_broken_conversions_are_blamed_on_the_adapter():
    chosen = {"scenarios": ("long_x",), "dtypes": ("float*", "int32")}
    cells = {cell.id.dtype: cell for cell in cells_of("BadConversions", **ONE_CELL | chosen)}
    assert cells["float32"].verdict == "pass"
    for dtype, cause in {"int32": "SIGSEGV", "float64": "float32", "float16": "too long"}.items():
        assert cells[dtype].verdict == "error"
        assert "the backend's conversions fail" in cells[dtype].reason
        assert cause in cells[dtype].reason


def test_a_slow_leak_is_no_call_s_fault():
    (cell,) = cells_of("Leaks", **ONE_CELL, memory=0.08, budget=3)
    assert cell.verdict == "pass"


def test_a_backend_that_crashes_on_everything_is_given_up():
    cells = cells_of("CrashesOnEverything", kernels=("kron", "flip"))
    assert [cell.verdict for cell in cells].count("fail") == 6
    assert {cell.verdict for cell in cells} == {"fail", "not_run"}


def test_a_backend_that_hangs_on_everything_is_given_up():
    cells = cells_of("HangsOnEverything", kernels=("kron", "flip"), timeout=0.1)
    assert [cell.verdict for cell in cells] == ["fail"] * 2 + ["not_run"] * (len(cells) - 2)


@pytest.mark.usefixtures("start_method")
def test_a_crash_on_import_is_one_clear_message(tmp_path):
    (tmp_path / "bad.py").write_text("import ctypes\nctypes.string_at(0)\n")
    status, output = command(tmp_path, "run", "--backend", "bad.py:Backend", "--kernel", "kron")
    assert status == 2
    assert output.count("\n") == 1 and "SIGSEGV" in output and "bad.py" in output


@pytest.mark.usefixtures("start_method")
def test_a_library_that_crashes_the_server_is_a_usage_error(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("import os\nos.abort()\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UsageError, match="SIGABRT"):
        Session(Options()).declaration(Target("torch"))


@pytest.mark.parametrize("name", ["Exits", "Panics"])
def test_in_process_an_exit_is_still_a_failure(name):
    assert only_failure(name, in_process=True).kind == "crash"
