"""Tensors of tens of megabytes take another way to the function, with fewer copies."""

import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from opconform.backends.loading import Calling, Target
from opconform.conformance.cases.arrays import ArrayData
from opconform.conformance.cases.packed import pack
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.judge.requests import request
from opconform.conformance.run.options import Options
from opconform.conformance.run.session import Session
from opconform.conformance.worker.call import Caller
from opconform.conformance.worker.placing import LARGE_BYTES
from opconform.spec.case import Case, expectation_of
from opconform.spec.dtypes import BFLOAT16, FLOAT32
from opconform.spec.registry import kernel_named
from opconform.spec.tensor import Tensor

SOURCE = """
import numpy as np

def f(x, out=None):
    result = np.abs(x, out=out)
    if x[0] == 1:
        x[-1] = 7
    if x[0] == 2:
        np.lib.stride_tricks.as_strided(out, (out.size + 1,))[-1] = 7
    return result
"""


def trial_of(dtype, first=0):
    values = np.resize(np.arange(-125, 126, dtype="float32"), LARGE_BYTES // dtype.size + 3)
    values[0] = first
    case = Case(kernel_named("abs"), {"x": Tensor(dtype, values.shape, ArrayData(values))}, {})
    return Trial(case, expectation_of(case))


def test_a_narrow_tensor_is_packed_in_pieces_to_the_same_bytes():
    trial = trial_of(BFLOAT16)
    assert bytes(request(trial).inputs["x"].content) == pack(trial.case.inputs["x"]).content


@pytest.mark.parametrize(
    ("out_arg", "faults"), [("", ["mutated_input"]), ("out", ["mutated_input", "overrun"])]
)
def test_the_harness_holds_only_the_reply_and_faults_still_show(tmp_path, out_arg, faults):
    (tmp_path / "k.py").write_text(SOURCE)
    target = Target("numpy", "abs", f"{tmp_path}/k.py:f", Calling(out_arg=out_arg))
    with closing(Session(Options((target,), dtypes=("float32",)))) as session:
        checker, trial = session.checker(session.subject(target, "cpu")), trial_of(FLOAT32)
        tracemalloc.start()
        (reply,) = checker.worker.map("cpu", Caller.call, [request(trial)], checker.limits)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.2 * LARGE_BYTES and checker.judged(trial, reply).is_acquittal
        for first, kind in enumerate(faults, 1):
            assert [one.kind for one in checker.check_one(trial_of(FLOAT32, first)).symptoms] == [
                kind
            ]
