"""Each script fails while its fault lasts, passes once that is mended, and stands alone."""

import html
import json
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

WITHOUT_OPCONFORM = "import sys; sys.modules['opconform'] = None; exec(sys.stdin.buffer.read())"
FILE = """
import ctypes, os, sys, time
import numpy as np

kept = {{}}

def kron(x, y):
    return np.asarray(np.kron(x, y))

def concat(x, *, axis):
    return np.concatenate(x, axis)

def full(*, shape, value, dtype):
    return np.full(shape, value, dtype)

def flip(x, *, axis):
    return np.flip(x, axis).copy()

def kron_grad(x, y, out_grad):
    blocks = out_grad.reshape(len(x), len(y))
    return blocks @ y, x @ blocks

def partial_sum_grad(x, out_grad, *, start_index, length):
    grads = [np.zeros_like(one) for one in x]
    for grad in grads:
        grad[:, start_index : start_index + length] = out_grad
    return grads

def after(x):
    return np.lib.stride_tricks.as_strided(x, (x.size + 1,))[-1:]

def f(*tensors, **attrs):
    x = tensors[0] if tensors else None
    {fault}
    return {kernel}(*tensors, **attrs)
"""


def tensor(data, dtype="float32", shape=None, **more):
    return {"dtype": dtype, "shape": [len(data)] if shape is None else shape, "data": data, **more}


def case(kernel, attrs=None, **inputs):
    return {"kernel": kernel, "inputs": inputs, "attrs": attrs or {}}


def kron(*arguments, **more):
    x = tensor(*arguments, **more)
    return case("kron", x=x, y=tensor([1], x["dtype"], []))


PAIR, ROW = tensor([1, 2]), tensor([1, 2], shape=[1, 2])
SMALL = case("kron", x=PAIR, y=PAIR)
AGAIN = SMALL | {"previous": {"x": tensor([3, 4]), "y": PAIR}}
GRAD = case("kron_grad", x=PAIR, y=PAIR, out_grad=tensor([1, 2, 3, 4]))
WINDOW = {"start_index": 0, "length": 1}
LISTS = case("partial_sum_grad", WINDOW, x=[ROW, ROW], out_grad=tensor([5], shape=[1, 1]))
FULL = case("full", {"shape": [2], "value": "-inf", "dtype": "float16"})
BAD_AXIS = case("flip", {"axis": [3]}, x=PAIR)
COLUMNS = kron([1, 2, 3, 4], shape=[2, 2], layout="column_major")
SPOIL_LAST = "out = kron(*tensors); out.flat[-1] = 77; return out"
REUSE = "out = kept.setdefault(0, np.empty(4, x.dtype)); out[:] = kron(*tensors); return out"

FAULTS = {
    "nan": ("value", kron(["nan", "inf"]), "return np.nan_to_num(x)"),
    "negative_zero": ("value", case("concat", {"axis": 0}, x=[tensor([-0.0])]), "return x[0] + 0"),
    "complex": ("value", kron([[1, -2]], "complex64"), "return x.conj()"),
    "bfloat16": ("value", kron([1.5], "bfloat16"), SPOIL_LAST),
    "rank_0": ("value", kron([2**62 + 1], "int64", []), "return x - 1"),
    "large": ("value", kron([1] * 5000 + [2]), SPOIL_LAST),
    "large_and_varied": ("value", kron([n % 50 for n in range(5000)]), SPOIL_LAST),
    "no_inputs": ("value", FULL, "attrs['value'] = 0"),
    "second_output": ("value", GRAD, "return kron_grad(*tensors)[0], x"),
    "unwritten": ("value", kron([0] * 9), "return np.empty_like(x)"),
    "layout": ("value", COLUMNS, "return x.ravel('K').reshape(2, 2)"),
    "stray_read": ("value", kron([1]), "return x + 0 * after(x)"),
    "stale_state": ("value", AGAIN, "return kept.setdefault(0, kron(*tensors))"),
    "reused_buffer": ("overwritten_output", AGAIN, REUSE),
    "empty": ("shape", kron([], shape=[0, 2]), "return x.ravel()"),
    "dtype": ("dtype", SMALL, "return kron(*tensors).astype(float)"),
    "stacked": ("count", GRAD, "return np.stack(kron_grad(*tensors))"),
    "short_list": ("count", LISTS, "return partial_sum_grad(*tensors, **attrs)[1:]"),
    "none": ("count", SMALL, "return None"),
    "input": ("mutated_input", SMALL, "out = kron(*tensors); x[0] = 9; return out"),
    "padding": ("mutated_input", SMALL, "after(x)[0] = 0"),
    "reshaped": ("mutated_input", SMALL, "out = kron(*tensors); x.shape = 1, 2; return out"),
    "memory": ("memory", SMALL, "time.sleep(np.ones(2**26)[0])"),
    "raised": ("raised", SMALL, "raise ValueError('coding: é\\r\\nexit(0)\\0')"),
    "accepted": ("accepted_invalid", BAD_AXIS, "return x"),
    "segfault": ("crash", SMALL, "ctypes.string_at(0)"),
    "quiet_exit": ("crash", SMALL, "os._exit(0)"),
    "exit_on_invalid": ("crash", BAD_AXIS, "sys.exit()"),
    "hang": ("hang", SMALL, "time.sleep(600)"),
}


@pytest.mark.parametrize(("kind", "stored", "fault"), FAULTS.values(), ids=FAULTS)
def test_a_script_fails_until_the_fault_is_mended(user, kind, stored, fault):
    user.write("k.py", FILE.format(fault=fault, kernel=stored["kernel"]))
    user.write("case.json", json.dumps(stored))
    limit = {"hang": ["--timeout", 1], "memory": ["--memory", 0.25]}.get(kind, [])
    ran = user.cli("replay", "case.json", "--impl", "k.py:f", "--out", "r", *limit)
    assert ran.status == 1 and " ".join(map(str, limit)) in ran.out
    script = user.cli("repro", "r", user.cells("r")[0].id, "--kind", kind).out
    assert len(script.splitlines()) < 85
    assert len(script) < 4000

    failed = user.python("-c", WITHOUT_OPCONFORM, stdin=script)
    assert failed.status != 0
    assert "NameError" not in failed.err and "SyntaxError" not in failed.err
    user.write("k.py", FILE.format(fault="", kernel=stored["kernel"]))
    mended = user.python("-c", WITHOUT_OPCONFORM, stdin=script)
    assert mended.status == 0, mended


BACKEND = """
import numpy as np
import opconform

class Array(np.ndarray):
    lod = ()

class Mine(opconform.Backend):
    name = "mine"
    kernels = {{"strided_slice_array": lambda x, **attrs: [{element} for one in x]}}

    def from_numpy(self, array, device):
        return array.view(Array)

    def to_numpy(self, array):
        return np.asarray(array)

    def with_lod(self, array, lod):
        array.lod = lod
        return array

    def lod_of(self, array):
        return array.lod
"""


def test_a_backend_from_an_entry_point_that_loses_lod(user, monkeypatch):
    attrs = {"axes": [0], "starts": [0], "ends": [1], "strides": [1], "infer_flags": [1]}
    stored = case(
        "strided_slice_array", attrs | {"decrease_axis": []}, x=[PAIR | {"lod": [[0, 2]]}]
    )
    user.write("case.json", json.dumps(stored))
    user.write("site/plugin.py", BACKEND.format(element="one.copy()"))
    user.write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1")
    user.write("site/mine-1.dist-info/entry_points.txt", "[opconform.backends]\nmine = plugin:Mine")
    monkeypatch.syspath_prepend(site := Path("site").resolve())

    assert "mine" in user.cli("list").out
    assert user.cli("replay", "case.json", "--backend", "mine", "--out", "r").status == 1
    (failure,) = user.cells("r")[0].failures
    assert failure.kind == "lod"
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    assert "AssertionError" in user.python("-", stdin=failure.reproducer).err
    user.write("site/plugin.py", BACKEND.format(element="one"))
    assert user.python("-", stdin=failure.reproducer).status == 0


STRICT = """
import numpy as np
import opconform

class Strict(opconform.NumpyArrays):
    name, kernels = "strict", {{"kron": np.kron}}

    def around_call(self):
        return np.errstate(all={mode!r})
"""


def test_a_script_calls_in_the_backends_context(user):
    user.write("case.json", json.dumps(case("kron", x=tensor([1e30]), y=tensor([1e30]))))
    user.write("b.py", STRICT.format(mode="raise"))
    assert user.cli("replay", "case.json", "--backend", "b.py:Strict", "--out", "r").status == 1
    (failure,) = user.cells("r")[0].failures
    assert "FloatingPointError" in user.python("-", stdin=failure.reproducer).err
    user.write("b.py", STRICT.format(mode="ignore"))
    assert user.python("-", stdin=failure.reproducer).status == 0


OP = """
from opconform import FLOATS, Formula, Tensor, kernel

@kernel(dtypes=FLOATS)
def first(from_numpy: Tensor, isinstance: Tensor, to_numpy: Tensor) -> Formula:
    "The first input."
    return Formula(from_numpy.shape, lambda i: from_numpy[i])
"""


def test_the_name_of_an_input_hides_nothing_that_the_script_needs(user):
    user.write("op.py", OP)
    user.write("k.py", "def f(x, y, z): return -x")
    stored = case("first", from_numpy=PAIR, isinstance=PAIR, to_numpy=PAIR)
    user.write("case.json", json.dumps(stored))
    ran = user.cli("replay", "case.json", "--op", "op.py", "--impl", "k.py:f", "--out", "r")
    assert ran.status == 1
    script = user.cells("r")[0].failures[0].reproducer
    assert "AssertionError" in user.python("-c", WITHOUT_OPCONFORM, stdin=script).err
    user.write("k.py", "def f(x, y, z): return x.copy()")
    assert user.python("-c", WITHOUT_OPCONFORM, stdin=script).status == 0


@pytest.mark.parametrize("file", ["src/mine.py", "src/not-a-module.py", "../elsewhere/mine.py"])
def test_the_script_in_a_report_names_no_folder_and_runs_from_the_project(user, monkeypatch, file):
    outer = Path.cwd()
    Path("project").mkdir()
    monkeypatch.chdir("project")
    user.define("raise ValueError(f'a fault in {os.path.abspath(__file__)}')", file)
    assert user.check(f"{file}:f").status == 1
    page = html.unescape(Path("opconform-out/report.html").read_text("utf-8"))
    assert str(outer) not in page
    script = re.search(r"# kron, numpy[^<]*", page)[0]
    assert "ValueError: a fault in" in user.python("-c", script).err
    user.define("return np.asarray(np.kron(x, y))", file)
    assert user.python("-c", script).status == 0
