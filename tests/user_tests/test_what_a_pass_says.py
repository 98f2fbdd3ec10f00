"""A pass says how much it rests on, and a check that could judge too little is no pass."""

import re
from pathlib import Path

import numpy as np
import pytest

import opconform

NEARLY_CANCELS = """
import numpy as np
import opconform
from opconform import FLOATS, Formula, Tensor, exp, kernel

@kernel(dtypes=FLOATS, family="elementwise")
def nothing_left(x: Tensor):
    return Formula(x.shape, lambda i: exp(x[i]) - exp(x[i]))

def zeros(x):
    return np.zeros_like(x)

if __name__ == "__main__":
    result = opconform.check(
        nothing_left, zeros, scenarios="random", dtypes="float32", quick=True, in_process=True
    )
    print(result.ok, result)
"""


def softmax(x, *, axis):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def test_a_pass_gives_its_elements_and_its_worst_error():
    result = opconform.check(
        "softmax", softmax, scenarios="random", dtypes="float32", quick=True, in_process=True
    )
    said = re.search(r"([\d,]+) elements were judged .* is (\d+)% of its bound, in", str(result))
    assert result.ok and int(said[1].replace(",", "")) > 10 and 0 < int(said[2]) <= 100


def test_a_function_of_which_too_little_is_judged_has_not_passed(user):
    user.write("op.py", NEARLY_CANCELS)
    assert user.python("op.py").out.startswith("False Inconclusive: ")
    options = ["--op", "op.py", "--impl", "op.py:zeros", *user.ONE_CELL, "--quick", "--in-process"]
    ran = user.process("check", "nothing_left", *options, "--junit", "junit.xml")
    assert ran.status == 1
    assert re.search(r"values +1 inconclusive\n", ran.out) and "terms cancel" in ran.out
    assert "1 pass" not in ran.out and 'type="inconclusive"' in Path("junit.xml").read_text()


MARKED = """
import numpy as np
import pytest
from op import nothing_left, zeros

@pytest.mark.opconform(nothing_left, zeros, scenarios="random", dtypes="float32", quick=True)
def test_zeros(opconform_cell):
    opconform_cell.check()

@pytest.mark.opconform("abs", np.abs, scenarios="random", dtypes="float32", quick=True)
def test_abs(opconform_cell):
    opconform_cell.check()
"""


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_pytest_run_of_which_too_little_is_judged_has_not_passed(user, workers):
    user.write("op.py", NEARLY_CANCELS)
    user.write("test_marked.py", MARKED)
    ran = user.python("-m", "pytest", "-q", "-n", workers)
    assert ran.status == 1 and "1 passed, 1 skipped" in ran.out, ran
    assert "test_zeros: too little of nothing_left on zeros/cpu could be judged" in ran.out
    assert "test_abs:" not in ran.out


def test_a_library_is_not_credited_with_what_our_validator_refuses(user):
    ran = user.cli("run", "--backend", "numpy", "--kernel", "flip,sum", "--scenario", "invalid_*")
    assert "owes the rejections of flip to opconform's own check" in ran.out
