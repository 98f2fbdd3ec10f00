"""Saying what a kernel takes: in options, keywords, settings and a backend's members."""

import json
from pathlib import Path

import hypothesis
import numpy as np
import pytest

import opconform
from opconform.conformance.cases.stated import preconditions_from
from opconform.conformance.run.options import Options
from opconform.conformance.run.selection import selected_recipes
from opconform.reports.results_file import read_results

RESULTS = Path("opconform-out/results.jsonl")
SIXTEENS = range(16, 4097, 16)
HERE = {"dtypes": "float32", "in_process": True}

BACKEND = """
import numpy as np
import opconform

def matmul(x, y):
    assert x.ndim == y.ndim == 2 and x.shape[1] in (16, 32)
    return x @ y

class Tiled(opconform.Backend):
    name = "tiled"
    kernels = {"matmul": matmul, "negative": np.negative}
    dims = {"k": [16, 32]}
    shapes = [{"m": 33, "k": 32, "n": 17}]
    from_numpy = staticmethod(lambda array, device: array)
    to_numpy = staticmethod(np.asarray)
"""


def verdicts_of(result):
    return {cell.split("/")[3]: verdict for cell, verdict in result.verdicts.items()}


def run(user, *more, kernel="matmul", scenario="random"):
    selection = "--kernel", kernel, "--scenario", scenario, "--dtype", "float32"
    return user.cli("run", *selection, "--in-process", *more)


@pytest.mark.parametrize("narrowed", [{"scenarios": "random"}, {"scenarios": "given*,random"}])
def test_a_shape_that_was_left_out_is_not_said_to_be_checked(narrowed, tmp_path):
    small, large = {"rows": 3, "cols": 5}, {"rows": 4096, "cols": 4096}
    result = opconform.check("abs", np.abs, shapes=[small, large], quick=True, **narrowed, **HERE)
    result.save(tmp_path / "results.jsonl")
    (column,) = read_results(tmp_path / "results.jsonl").header.columns
    has_small = "given_shapes" in verdicts_of(result)
    assert column.preconditions.get("shapes", []) == ["rows=3,cols=5"] * has_small
    (note,) = [line for line in str(result).splitlines() if line.startswith("Not checked")]
    assert "rows=4096,cols=4096" in note and ("rows=3,cols=5" in note) != has_small


def test_leaving_out_a_dtype_adds_no_cell():
    def cells(*dtypes):
        return set(map(str, selected_recipes(Options(kernels=("abs",), dtypes=dtypes))))

    kept = {cell for cell in cells() if "float64" not in cell}
    assert cells("!float64") == kept < cells()


def test_zeros_do_not_pass_for_a_product_in_blocks_of_16():
    def zeros(x, y):
        return np.zeros((len(x), y.shape[1]), x.dtype)

    assert not opconform.check("matmul", zeros, dims={"k": SIXTEENS}, scenarios="random", **HERE)


def test_no_call_leaves_the_preconditions_while_a_failure_shrinks(tmp_path):
    calls = []

    def drops_a_ragged_block(x, y):
        is_plain = all(one.flags.c_contiguous and one.ctypes.data % 16 == 0 for one in (x, y))
        calls.append((x.shape, y.shape, is_plain))
        kept = x.shape[1] // 32 * 32 or 16
        return x[:, :kept] @ y[:kept]

    result = opconform.check(
        "matmul",
        drops_a_ragged_block,
        dims={"k": SIXTEENS, "n": [2, 3]},
        layouts=["contiguous"],
        shapes=[{"m": 40, "k": 80, "n": 3}],
        scenarios=["random", "given_shapes", "layout_offset", "vectors"],
        **HERE,
    )
    assert verdicts_of(result) == {
        "random": "fail",
        "given_shapes": "fail",
        "layout_offset": "unsupported",
        "vectors": "unsupported",
    }
    assert ((40, 80), (80, 3), True) in calls
    assert all(len(x) == 2 and y[0] in SIXTEENS and y[1:] in [(2,), (3,)] for x, y, _ in calls)
    assert all(is_plain for _, _, is_plain in calls)
    result.save(tmp_path / "results.jsonl")
    failures = [f for cell in read_results(tmp_path / "results.jsonl").cells for f in cell.failures]
    assert [failure.case["inputs"]["x"]["shape"] for failure in failures] == [[1, 48]] * 2


def test_a_strategy_keeps_to_them_and_spares_a_function_the_fixed_attributes():
    @hypothesis.settings(max_examples=10, database=None, derandomize=True, deadline=None)
    @hypothesis.given(
        opconform.cases("cumsum", dtypes="int32", scenarios="random", ranks=2, attrs={"axis": 0})
    )
    def along_columns(case):
        assert case.inputs["x"].rank == 2
        case.check(lambda x: x.cumsum(0, x.dtype))

    along_columns()


def test_scenarios_can_be_left_out(user):
    assert run(user, "--quick", kernel="negative", scenario="!layout_*,!vectors").status == 0
    names = {cell.id.scenario for cell in user.cells()}
    assert "random" in names and not any(name.startswith("layout_") for name in names)
    assert "Did you mean" in run(user, scenario="!layuot_mixed").refusal()


def test_settings_state_them_and_results_record_them(user):
    user.write(
        "pyproject.toml",
        """
        [tool.opconform]
        layouts = ["contiguous"]
        rank = 2
        dims = { cols = "8:65:8", rows = [1, 3] }
        attrs = { axis = -1 }
        shapes = [{ rows = 3, cols = 64 }]
        """,
    )
    assert run(user, kernel="softmax", scenario="given_shapes").status == 0
    header = read_results(RESULTS).header
    stated = {
        "layouts": ["contiguous"],
        "ranks": [2],
        "dims": ["cols=8:65:8", "rows=1,3"],
        "attrs": ["axis=-1"],
        "shapes": ["rows=3,cols=64"],
    }
    assert header.selection.items() >= stated.items()
    assert header.columns[0].preconditions == stated


def test_a_backend_declares_them_and_an_option_adds_to_that(user):
    user.write("tiled.py", BACKEND)
    ran = run(user, "--backend=tiled.py:Tiled", "--dim=m=33", kernel="*", scenario="random,given*")
    assert ran.status == 0, ran
    compared = {cell.id[2:4]: cell.cases for cell in user.cells() if cell.cases}
    assert compared == {
        ("matmul", "random"): 40,
        ("matmul", "given_shapes"): 4,
        ("negative", "random"): 40,
    }
    assert read_results(RESULTS).header.columns[0].preconditions["dims"] == ["k=16,32", "m=33"]


def test_a_kernel_that_cannot_meet_them_is_unsupported_beside_one_that_can(user):
    assert run(user, "--rank=2", kernel="attention,exp").status == 0
    assert [cell.verdict for cell in user.cells()] == ["unsupported", "pass"]


def test_a_run_is_resumed_only_under_the_same_ones(user):
    assert run(user, "--dim=k=16").status == 0
    assert "its dims was ['k=16']" in run(user, "--resume", "--dim=k=32").refusal()
    assert run(user, "--dim=k=16").status == 0
    assert "its dims was ['k=16']" in run(user, "--resume").refusal()


def test_a_replay_has_those_of_its_run(user):
    user.write("rows.py", "def f(x):\n    return x")
    impl = "--impl=rows.py:f", "--in-process"
    assert user.cli("check", "cumsum", *impl, *user.ONE_CELL, "--attr=axis=-1").status == 1
    ran = user.cli("replay", RESULTS, *impl)
    assert ran.status == 1 and "wrong values" in ran.out, ran


def test_an_export_claims_no_shape_that_it_left_out(user):
    options = "--dtype=float32", "--scenario=random", "--cases=1", "--shape=rows=3,cols=5"
    assert user.cli("export", "abs", "cases", *options).status == 0
    assert json.loads(Path("cases/export.json").read_text())["preconditions"] == {}


def test_an_export_keeps_to_them(user):
    options = "--dim=k=16:65:16", "--shape=m=3,k=64,n=5", "--scenario=random,given_shapes"
    assert user.cli("export", "matmul", "cases", "--dtype=float32", *options).status == 0
    for folder in Path("cases").glob("*-float32-*"):
        x, y = np.load(folder / "x.npy"), np.load(folder / "y.npy")
        assert x.shape[1] in (16, 32, 48, 64)
        np.save(folder / "out.npy", x @ y)
    assert user.cli("verify", "cases").status == 0
    assert sorted(cell.cases for cell in user.cells()) == [4, 40]
    assert read_results(RESULTS).header.selection["dims"] == ["k=16:65:16"]


def test_explain_shows_the_named_axes(user):
    assert "x[m, k], y[k, n]" in user.cli("explain", "matmul").out


@pytest.mark.parametrize(
    ("kernel", "options", "cause"),
    [
        ("matmul", "--dim=kk=16", "unknown axis 'kk'. Did you mean 'k'?"),
        ("full", "--dim=k=16", "no named axis"),
        ("matmul", "--dim=k", "such as k=16:4097:16"),
        ("matmul", "--dim=k=16:8", "allows no length"),
        ("matmul", "--dim=k=1:9:0", "step"),
        ("matmul", "--dim=k=-1", "whole number"),
        ("matmul", "--dim=k=1 --dim=k=2", "k is given twice"),
        ("matmul", "--dim=k=1,2:999999999", "the limit is 65,536"),
        ("matmul", "--dim=k=16 --rank=3", "plain form: x[m, k], y[k, n]"),
        ("matmul", "--shape=k=17 --dim=k=16", "outside --dim k=16"),
        ("matmul", "--shape=m=99999,k=99999", "the limit is 268,435,456"),
        ("matmul", "--shape=m=2 --rank=3", "--rank forbids the plain form"),
        ("matmul", "--shape=rows=2", "unknown axis 'rows'"),
        ("matmul", "--scenario=given_shapes", "needs a --shape"),
        ("matmul", "--layout=contigous", "Did you mean 'contiguous'?"),
        ("matmul", "--rank=two", "whole number"),
        ("matmul", "--attr=axis=1", "no attribute"),
        ("softmax", "--attr=axis=last", "expected an integer"),
        ("rms_norm", "--attr=epsilon=1e999", "1e999 is too large for a float"),
        ("full", "--attr=dtype=3", "unknown dtype"),
        ("softmax", "--attr=axis=2 --rank=2", "no valid call of softmax"),
        ("attention", "--rank=2", "no valid call of attention"),
        ("attention", "--scenario=given* --shape=heads=3,kv_heads=2", "heads=3,kv_heads=2"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(user, kernel, options, cause):
    assert cause in run(user, *options.split(), kernel=kernel).refusal()


def test_what_is_recorded_reads_back_as_the_same():
    stated = preconditions_from(
        {
            "layouts": "gapped,contiguous",
            "ranks": np.arange(1, 3),
            "dims": {"k": range(64, 0, -16), "m": "1:", "n": {5, 3}},
            "attrs": {"axes": (0, 1), "dtype": np.float16, "scale": np.float32(0.5), "on": "True"},
            "shapes": {"m": np.int64(2)},
        }
    )
    assert list(stated.dims["k"]) == [16, 32, 48, 64] and stated.dims["n"] == (3, 5)
    assert stated.attrs == {"axes": [0, 1], "dtype": "float16", "scale": 0.5, "on": True}
    assert preconditions_from(json.loads(json.dumps(stated.written()))) == stated
