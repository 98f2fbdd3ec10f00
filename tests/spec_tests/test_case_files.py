"""Case files as people write and save them."""

import json
import math
import time

import pytest

from opconform.conformance.cases.files import read_cases
from opconform.conformance.cases.from_json import tensor_from_json
from opconform.conformance.cases.to_json import case_to_json, tensor_to_json
from opconform.spec.dtypes import FLOAT32
from opconform.spec.errors import UsageError
from opconform.spec.tensor import tensor


def tiling(times=(2,), **x):
    x = {"dtype": "float32", "shape": [2], "data": [1, 2]} | x
    return {"kernel": "legacy_expand", "inputs": {"x": x}, "attrs": {"expand_times": list(times)}}


def filling(value, dtype, shape=(1,)):
    attrs = {"shape": list(shape), "value": value, "dtype": dtype}
    return {"kernel": "full", "inputs": {}, "attrs": attrs}


LINE = json.dumps(tiling())


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8", **options):
        path = tmp_path / "cases.jsonl"
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_bytes(text.encode(encoding))
        return read_cases(path, **options)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_line_ends_and_blank_lines(read, encoding, line_end):
    text = line_end.join(["", LINE, " \t", "", LINE, ""])
    assert [case.inputs["x"] for case in read(text, encoding)] == [tensor([1, 2])] * 2
    with pytest.raises(UsageError, match=r"cases\.jsonl:6: not valid JSON"):
        read(text + "oops", encoding)


def test_files_with_byte_order_marks_joined_by_cat(read):
    assert len(read(f"\ufeff{LINE}\n\ufeff{LINE}\n")) == 2


def test_pretty_printed_json(read):
    assert len(read(json.dumps([tiling(), tiling()], indent=2))) == 2
    assert len(read(json.dumps(tiling(), indent=2) * 3)) == 3


def test_a_fault_in_an_array_is_placed_at_its_item(read):
    with pytest.raises(UsageError, match=r"cases\.jsonl:4: inputs: x: unknown dtype"):
        read(f"[\n{LINE},\n\n{json.dumps(tiling(dtype='real'))}\n]")


@pytest.mark.parametrize(
    "data", ["NaN, Infinity, -Infinity", '"nan", "inf", "-inf"', '"NaN", "Infinity", "-Inf"']
)
def test_non_finite_values(read, data):
    (case,) = read(json.dumps(tiling(shape=[3], data=["?"])).replace('"?"', data))
    assert case.inputs["x"] == tensor([math.nan, math.inf, -math.inf])


@pytest.mark.parametrize("name", ["fp32", "Float32", "torch.float32", "np.float32", " f32 "])
def test_dtype_spellings(read, name):
    assert read(tiling(dtype=name))[0].dtype is FLOAT32
    assert read(filling(1, name))[0].attrs["dtype"] == "float32"


@pytest.mark.parametrize(
    "written",
    [
        tiling(data=[-0.0, "nan"], layout="column_major", lod=[[0, 2]]),
        tiling(dtype="float64", data=[5e-324, 0.1]),
        tiling(dtype="int64", data=[-(2**63), 2**63 - 1]),
        tiling(dtype="bool", data=[True, False]),
        tiling(dtype="complex64", data=[[-0.0, "inf"], [1.5, -0.0]]),
        filling(2**63 - 1, "int64"),
        filling(-0.0, "float16"),
        filling([1.0, "-inf"], "complex64"),
        filling(True, "bool"),
    ],
)
def test_a_round_trip_is_exact(read, written):
    assert json.dumps(case_to_json(read(written)[0])) == json.dumps(written)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LINE[:-5], "not valid JSON"),
        (LINE.replace('"', "'"), "not valid JSON"),
        ("7", "expected `object`, got `int`"),
        (LINE.replace('"attrs"', '"atrs"'), "unknown key 'atrs'. Did you mean 'attrs'"),
        (LINE.replace("expand_times", "expand_time"), "attrs: .*Did you mean 'expand_times'"),
        (LINE.replace('"attrs"', '"kernel": "kron", "attrs"'), "'kernel' is given twice"),
        (LINE.replace("[1, 2]", "[1, 1e999]"), "too large"),
        (LINE.replace("[1, 2]", f"[1, {'9' * 5000}]"), "too many digits"),
        ("[" * 100_000, "nested more than"),
        (tiling() | {"kernel": "legacy_expnd"}, "Did you mean 'legacy_expand'"),
        (tiling() | {"attrs": {}}, "missing 'expand_times'"),
        (tiling() | {"accumulate": "float64"}, "only float32"),
        (tiling(dtype="float"), "unknown dtype 'float'"),
        (tiling(layout="colum_major"), "Did you mean 'column_major'"),
        (tiling(strides=[1]), "inputs: x: unknown key 'strides'"),
        (tiling(shape=[3]), "needs a flat list of 3 values"),
        (tiling(shape=[2, 2], data=[[1, 2], [3, 4]]), "needs a flat list of 4 values"),
        (tiling(shape=[-2]), "shape: lengths lie in"),
        (tiling(shape=[0, 2**40, 2**40], data=[], times=[1, 1, 1]), r"multiply to more than 2\^58"),
        (tiling(data=[1, None]), "expected a number"),
        (tiling(data=[1, 1e39]), "too large for float32"),
        (tiling(dtype="float8_e4m3fn", data=[1, "inf"]), "which has no infinity"),
        (tiling(data=[1, "1e999"]), "too large"),
        (tiling(dtype="int8", data=[1, 128]), "outside the range of int8"),
        (tiling(dtype="int32", data=[1, 1.5]), "expected an integer"),
        (tiling(dtype="bool", data=[1, 2]), "expected true or false"),
        (tiling(dtype="complex64", data=[1, [1, 2, 3]]), r"\[re, im\]"),
        (tiling(times=[2**63]), "outside the range of int64"),
        (tiling(times=[True]), "expected an integer"),
        (filling("one", "float32"), "value: expected a number"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_line_is_named_by_file_and_line(read, line, message):
    text = line if isinstance(line, str) else json.dumps(line)
    with pytest.raises(UsageError, match=rf"cases\.jsonl:3: .*{message}"):
        read(f"{LINE}\n\n{text}\n{LINE}\n")


def test_files_that_hold_no_cases(read, tmp_path):
    for text in ("", "\n\n", "[]"):
        with pytest.raises(UsageError, match="no cases"):
            read(text)
    with pytest.raises(UsageError, match=r"cases\.jsonl:2: this is not UTF-8"):
        read(f'{LINE}\n{{"note": "café"}}', "latin-1")
    with pytest.raises(UsageError, match=r"cases\.jsonl:1: this is not UTF-8 text. Save it as"):
        read(LINE, "utf-16")
    for path in (tmp_path / "absent.jsonl", tmp_path):
        with pytest.raises(UsageError, match=path.name):
            read_cases(path)


def over(kernel, shape, **attrs):
    x = {"dtype": "float32", "shape": shape, "data": [1] * math.prod(shape)}
    return {"kernel": kernel, "inputs": {"x": x}, "attrs": attrs}


@pytest.mark.parametrize(
    "case",
    [
        tiling(times=[10**12]),
        tiling(shape=[1] * 33, data=[1]),
        filling(1, "int8", [10**6, 10**6]),
        over("prod", [0, 10**12], dims=[0], keep_dim=False, reduce_all=False),
        over("cumprod", [50_000], dim=0, exclusive=False, reverse=False),
        over("cumprod", [50_000], dim=0, exclusive=False, reverse=True),
    ],
)
def test_endless_work_is_refused_at_once(read, case):
    started = time.process_time()
    with pytest.raises(UsageError, match="the limit is"):
        read(case, evaluated_whole=True)
    assert time.process_time() - started < 1


@pytest.mark.parametrize(
    "written",
    [
        tiling(times=[10**12], shape=[0], data=[]),
        over("prod", [10**12, 0], dims=[], keep_dim=False, reduce_all=True),
        over("nonzero", [10**12, 0]),
    ],
)
def test_huge_axes_of_an_empty_tensor_cost_nothing(read, written):
    (case,) = read(written, evaluated_whole=True)
    assert case.kernel.evaluate(case.inputs, case.attrs)["out"].size <= 1


@pytest.mark.parametrize(
    ("dtype", "first", "other"),
    [("float32", -0.0, 0.0), ("bfloat16", "-nan:0x41", "nan"), ("complex128", [1, 2], [1, 3])],
)
def test_runs_of_one_value_survive_a_round_trip(dtype, first, other):
    written = {"dtype": dtype, "shape": [2, 600], "runs": [[first, 1], [other, 1198], [first, 1]]}
    again = tensor_to_json(tensor_from_json(written), is_input=True)
    assert again == written


@pytest.mark.parametrize("runs", [[[1, 3]], [[1, 5], [2, -1]], [[1, 10**30]], [[1]], []])
def test_runs_must_fill_the_shape(runs):
    with pytest.raises(UsageError, match="runs"):
        tensor_from_json({"dtype": "float32", "shape": [4], "runs": runs})
