import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from opconform.conformance.cases.files import read_cases
from opconform.conformance.cli.commands import app
from opconform.reports.results_file import read_results
from opconform.spec.errors import UsageError

CASES = Path("cases")
FIRST = CASES / "random-float32-000"
FEW = "--dtype float32 --scenario random --cases 6"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def opconform(command: str) -> int:
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).exit_code


def cells():
    return read_results(Path("opconform-out/results.jsonl")).cells


def only_failure():
    (failure,) = [failure for cell in cells() for failure in cell.failures]
    return failure


def answer_kron(function=np.kron) -> None:
    for folder in CASES.glob("*/"):
        np.save(folder / "out.npy", function(np.load(folder / "x.npy"), np.load(folder / "y.npy")))


def answer_from_the_reference() -> None:
    for folder in CASES.glob("*/"):
        (case,) = read_cases(folder / "case.json")
        for name, output in case.kernel.evaluate(case.inputs, case.attrs).items():
            is_list = isinstance(output, list)
            for number, one in enumerate(output if is_list else [output]):
                array = np.array(one.data, one.dtype.name).reshape(one.shape)
                np.save(folder / (f"{name}.{number}.npy" if is_list else f"{name}.npy"), array)


def test_a_right_program_passes() -> None:
    assert opconform("export kron cases --dtype fp32,int8 --cases 1") == 0
    assert {path.name for path in FIRST.iterdir()} == {"case.json", "x.npy", "y.npy"}
    with np.errstate(all="ignore"):
        answer_kron()
    assert opconform("verify cases --name board") == 0
    assert {(cell.id.backend, cell.verdict, cell.cases) for cell in cells()} == {
        ("board", "pass", 1)
    }
    assert not [c for c in cells() if c.id.scenario.startswith(("layout", "same_sh", "invalid"))]
    assert Path("opconform-out/report.html").exists()


def test_case_files_are_ordinary_and_follow_the_seed() -> None:
    for folder, seed in (("cases", 0), ("same", 0), ("other", 1)):
        opconform(f"export prod {folder} {FEW} --seed {seed}")
    first, same, other = (Path(f, "export.json").read_text() for f in ("cases", "same", "other"))
    assert first == same
    assert json.loads(first)["checksums"] != json.loads(other)["checksums"]
    assert list(json.loads((FIRST / "case.json").read_text())) == ["kernel", "attrs", "inputs"]
    assert opconform(f"eval {FIRST}/case.json") == 0


def test_the_smallest_failure_is_named_and_can_be_known() -> None:
    opconform(f"export kron cases {FEW}")
    answer_kron(lambda x, y: np.kron(x, y) + 100)
    assert opconform("verify cases --write-known known.toml") == 1
    failure = only_failure()
    named = Path(failure.message.partition(":")[0])
    sizes = {folder: read_cases(folder / "case.json")[0].size for folder in CASES.glob("*/")}
    assert (failure.kind, failure.count, named.name) == ("value", 6, "out.npy")
    assert sizes[named.parent] == min(sizes.values())
    assert opconform("verify cases --known known.toml --strict") == 0
    assert cells()[0].verdict == "known"
    answer_kron()
    assert opconform("verify cases --known known.toml") == 0
    assert opconform("verify cases --known known.toml --strict") == 1


@pytest.mark.parametrize(
    ("kernel", "file"), [("kron_grad", "y_grad.npy"), ("partial_sum_grad", "x_grad.0.npy")]
)
def test_a_missing_output_fails_by_name(kernel: str, file: str) -> None:
    opconform(f"export {kernel} cases {FEW}")
    answer_from_the_reference()
    assert opconform("verify cases") == 0
    (FIRST / file).unlink()
    assert opconform("verify cases") == 1
    failure = only_failure()
    assert (failure.kind, failure.message) == ("missing_output", f"{FIRST / file} is missing")


def test_an_extra_member_fails() -> None:
    opconform(f"export partial_sum_grad cases {FEW}")
    answer_from_the_reference()
    shutil.copy(FIRST / "x_grad.0.npy", FIRST / "x_grad.9.npy")
    assert opconform("verify cases") == 1
    assert only_failure().kind == "count"
    assert "x_grad.9.npy" in only_failure().message


def test_empty_lists_pass_only_if_the_program_ran() -> None:
    opconform("export strided_slice_array cases --dtype float32 --scenario *empty*,random")
    assert opconform("verify cases") == 1
    assert not any(cell.verdict == "pass" for cell in cells())
    answer_from_the_reference()
    assert any(not list(folder.glob("out*")) for folder in CASES.glob("*/"))
    assert opconform("verify cases") == 0
    assert sum(cell.cases for cell in cells()) == len(list(CASES.glob("*/")))


def test_flushing_can_be_declared() -> None:
    def flushed(array: np.ndarray) -> np.ndarray:
        return array * (abs(array) >= np.finfo(np.float32).tiny)

    opconform("export kron cases --dtype float32 --scenario subnormal")
    answer_kron(lambda x, y: flushed(np.kron(flushed(x), flushed(y))))
    assert opconform("verify cases") == 1
    assert opconform("verify cases --flushes-subnormals fp32") == 0


def test_nothing_is_overwritten() -> None:
    CASES.mkdir()
    opconform(f"export kron cases {FEW}")
    answer_kron()
    before = {path: path.read_bytes() for path in CASES.rglob("*.*")}
    for taken in (CASES, FIRST / "out.npy"):
        with pytest.raises(UsageError, match="not an empty folder"):
            opconform(f"export prod {taken}")
    assert before == {path: path.read_bytes() for path in CASES.rglob("*.*")}


@pytest.mark.parametrize("scenario", ["layout_*", "random,same_shapes", "invalid_out_grad_shape"])
def test_what_files_cannot_express_is_refused(scenario: str) -> None:
    with pytest.raises(UsageError, match="files cannot express"):
        opconform(f"export kron_grad cases --scenario {scenario}")
    assert not CASES.exists()


def test_lost_and_changed_cases_are_noticed() -> None:
    opconform(f"export kron cases {FEW}")
    answer_kron()
    case = FIRST / "case.json"
    reformatted = json.dumps(json.loads(case.read_text()), indent=2)
    case.write_text(reformatted, encoding="utf-8-sig", newline="\r\n")
    assert opconform("verify cases") == 0
    shutil.copytree(CASES / "random-float32-001", FIRST, dirs_exist_ok=True)
    with pytest.raises(UsageError, match=r"000.case\.json was changed"):
        opconform("verify cases")
    shutil.rmtree(FIRST)
    with pytest.raises(UsageError, match="random-float32-000 is missing"):
        opconform("verify cases")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "not an export"),
        ("{", "not valid JSON"),
        ("[]", "did not write"),
        ('{"format": 2}', "format 2"),
        ('{"format": 1}', "kernel"),
    ],
)
def test_a_folder_that_is_no_export(manifest: str | None, message: str) -> None:
    CASES.mkdir()
    if manifest:
        (CASES / "export.json").write_text(manifest)
    with pytest.raises(UsageError, match=message):
        opconform("verify cases")
