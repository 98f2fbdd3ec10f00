"""Triton's interpreter is slow on large cases, and that is no hang. An endless loop still is."""

import pytest

from opconform.backends.loading import Calling, Target
from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.run.cell import run_cell
from opconform.conformance.run.options import Options
from opconform.conformance.run.session import Session
from opconform.conformance.worker.interpreter_pace import ADVICE, TOO_SLOW
from opconform.reports.records import CellId
from opconform.spec.case import expectation_of

pytestmark = pytest.mark.triton

SOURCE = """
import torch, triton, triton.language as tl

@triton.jit
def one_element(x, out):
    value = tl.load(x + tl.program_id(0))
    while value == 12345:
        pass
    tl.store(out + tl.program_id(0), tl.exp(value))

def exp(x, out):
    one_element[(x.numel(),)](x.contiguous(), out)
"""


def test_slow_cases_are_excluded_with_advice_and_a_hang_is_a_hang(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    (tmp_path / "k.py").write_text(SOURCE)
    target = Target("torch", "exp", f"{tmp_path}/k.py:exp", Calling(out_arg="out"))
    session = Session(Options((target,), dtypes=("float32",), timeout=0.5))
    try:
        subject = session.subject(target, "cpu")
        cell = run_cell(session, subject, CellId("exp", "cpu", "exp", "races", "float32"))
        assert (cell.verdict, cell.reason, cell.warnings) == ("unsupported", TOO_SLOW, [ADVICE])

        x = {"dtype": "float32", "shape": [2], "data": [1, 12345]}
        case = case_from_json({"kernel": "exp", "inputs": {"x": x}})
        (symptom,) = session.checker(subject).check_one(Trial(case, expectation_of(case))).symptoms
        assert symptom.kind == "hang"
    finally:
        session.close()
