"""Checking again after an edit: -x, the order of cells, imports, warnings and slow first calls."""

import os
import sys
from functools import partial
from pathlib import Path

import pytest

from opconform.conformance.run.variants import named_variants
from opconform.reports.results_file import read_results

SOME = "--scenario=random,nan,empty_axis", "--dtype=float32,int32"
WRONG_IN_INT32 = "open('calls', 'a').write('.')\nreturn np.kron(x, y) + (x.dtype == 'int32')"


def written():
    return read_results(Path("opconform-out/results.jsonl"))


def calls_of(user, *options):
    log = user.write("calls", "")
    return user.quick(*options, selection=SOME).status, len(log.read_text())


def test_a_check_starts_with_what_failed_and_x_stops_there(user):
    user.define(WRONG_IN_INT32)
    assert user.quick("-x", selection=SOME).status == 1
    *passed, failed = user.cells()
    assert passed and failed.verdict == "fail" and written().footer.stopped_early

    status, calls = calls_of(user, "-x")
    assert status == 1 and calls == 2  # the shrunk case, and its confirmation
    assert [cell.id for cell in user.cells()] == [failed.id]

    assert user.quick(selection=SOME).status == 1
    assert user.cells()[0].id == failed.id and len(user.cells()) == written().header.planned

    user.define("return np.kron(x, y)")
    assert user.quick("-x", selection=SOME).status == 0
    assert user.cells()[0].cases == failed.cases and not written().footer.stopped_early


def test_a_stored_case_is_not_put_to_another_selection(user):
    user.define(WRONG_IN_INT32)
    user.quick("-x", selection=SOME)
    assert calls_of(user, "-x", "--seed=1")[1] > 2


REFERENCE = """
import numpy as np
import opconform

op = opconform.from_reference(np.abs, name="size", x=opconform.Floats("n", low={low}))

def f(x):
    return x
"""
SIZE = "check", "size", "--op=op.py", "--impl=op.py:f", "--scenario=random", "--dtype=float32", "-x"


@pytest.mark.slow
def test_a_stored_case_is_put_to_a_reference_only_while_it_is_valid(user):
    user.write("op.py", REFERENCE.format(low=-9))
    assert user.process(*SIZE).status == 1 and user.cells()[0].cases > 1
    assert user.process(*SIZE).status == 1 and user.cells()[0].cases == 1
    user.write("op.py", REFERENCE.format(low=1))
    assert user.process(*SIZE).status == 0


@pytest.mark.slow
def test_x_still_tries_an_op_whose_stored_case_does_not_answer(user):
    user.write("op.py", REFERENCE.format(low=-9))
    user.process(*SIZE)
    breaks_later = "lambda x: x if x.shape == (8,) else 1 / 0"
    user.write("op.py", REFERENCE.format(low=1).replace("np.abs", breaks_later))
    assert "scenario random of size" in user.process(*SIZE).refusal()


@pytest.mark.triton
def test_a_reference_leaves_nothing_on_stderr_beside_triton(user):
    source = REFERENCE.format(low=1).replace("numpy as np", "torch as np, triton")
    user.write("op.py", source)
    assert user.process(*SIZE, "--array=torch")[::2] == (0, "")


@pytest.mark.slow
def test_a_worker_imports_its_library_under_the_variables_that_an_op_sets(user):
    user.write("op.py", "import os\nos.environ['SET_BY_OP'] = '1'")
    user.write("site/sitecustomize.py", "import os\nAT_START = dict(os.environ)")
    user.define("import sitecustomize\nsitecustomize.AT_START['SET_BY_OP']\nreturn np.kron(x, y)")
    command = "check", "kron", "--impl=mine.py:f", "--op=op.py", "--scenario=rank_zero"
    path = os.pathsep.join(["site", *sys.path])
    assert user.process(*command, "--dtype=int32", PYTHONPATH=path).status == 0


def test_x_stops_several_jobs(user):
    command = "check", "kron", "--impl=my.py:swapped", "-x", "--jobs=2", *SOME
    assert user.cli(*command).status == 1
    assert [cell.verdict for cell in user.cells()].count("fail") == 1
    assert user.cli(*command).status == 1 and user.cells()[0].cases == 1  # the stored one


def test_an_exception_shows_the_users_line(user):
    user.define("half = len(x.shape) // 2\nreturn x.shape[half + 9]")
    assert "at mine.py:6 in f: return x.shape[half + 9]" in user.quick().out


COUNTED = """
import threading, time
import numpy as np

with open("imports", "a") as file:
    file.write(".")
{at_import}
called = []

def f(x, y):
    assert {invariant}
    return np.kron(y, x)
"""
THREAD = "helper = threading.Thread(target=time.sleep, args=[99], daemon=True); helper.start()"


@pytest.mark.parametrize(
    ("at_import", "invariant", "is_once"),
    [("", "True", True), (THREAD, "helper.is_alive()", False)],
    ids=["inert", "thread"],
)
def test_a_file_is_imported_again_only_if_it_starts_something(user, at_import, invariant, is_once):
    user.write("k.py", COUNTED.format(at_import=at_import, invariant=invariant))
    user.cli("check", "kron", "--impl=k.py:f", "--scenario=random", "--dtype=float32,int32")
    assert {one.kind for cell in user.cells() for one in cell.failures} == {"value"}
    assert (Path("imports").read_text() == "..") == is_once


@pytest.mark.parametrize("where", ["--in-process", "--jobs=2"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_warning_is_kept_once(user, where):
    warns = "import warnings\nwarnings.warn(f'{x.size} is slow')\nreturn np.kron(x, y)"
    user.define(warns, "warns.py")
    ran = user.cli("check", "kron", "--impl=warns.py:f", where, *SOME)
    assert ran.status == 0 and ran.out.count("is slow") == 1
    (text,) = [text for cell in user.cells() for text in cell.warnings]
    assert text.startswith("UserWarning: ") and text.endswith("is slow (at warns.py:6)")


@pytest.mark.parametrize(("slow_calls", "status"), [("(2,)", 0), ("range(2, 999)", 1)])
def test_a_first_call_has_time_to_compile(user, slow_calls, status):
    counts = "f.calls = getattr(f, 'calls', 0) + 1"
    user.define(f"{counts}\ntime.sleep(0.6 * (f.calls in {slow_calls}))\nreturn np.kron(x, y)")
    ran = user.check("mine.py:f", "--timeout=0.4")
    assert ran.status == status and ("longer with --timeout" in ran.out) == bool(status)


def blocked(x, *, block=1, warps=4):
    return x


def closure(block):
    return lambda x: blocked(x, block=block)


@pytest.mark.parametrize(
    ("functions", "names"),
    [
        ([partial(blocked, block=n) for n in (8, 16)], ["blocked-block=8", "blocked-block=16"]),
        ([closure(8), closure(16)], ["lambda-block=8", "lambda-block=16"]),
        ([closure([8]), closure([16])], ["lambda-1", "lambda-2"]),
        ({"a b/c": blocked, 16: blocked}, ["a_b_c", "16"]),
    ],
)
def test_variants_get_names_that_differ(functions, names):
    assert list(named_variants(functions)) == names


def test_a_reproducer_asks_for_the_interpreter_that_the_run_had(user, monkeypatch):
    user.define("return np.kron(x, y) + ('TRITON_INTERPRET' in os.environ)")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    user.quick()
    monkeypatch.delenv("TRITON_INTERPRET")
    assert "AssertionError" in user.python("-", stdin=user.cells()[0].failures[0].reproducer).err
