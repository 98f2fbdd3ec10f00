"""The reproducer of each defect that is on record for a library fails, and for its own reason."""

import json
import subprocess
import sys
from contextlib import closing

import pytest

from opconform.backends.loading import Target
from opconform.conformance.cases.from_json import case_from_json
from opconform.conformance.run.known.entries import entries_for
from opconform.conformance.run.options import Options
from opconform.conformance.run.replay import numbered, replay, stored_cells
from opconform.conformance.run.session import Session
from opconform.reports.records import Cell

pytestmark = pytest.mark.slow

LIBRARY_OF = {"torch": "torch", "jax": "jax", "jax-jit": "jax"}
LIBRARY_OF |= {"paddle": "paddle", "paddle-views": "paddle"}
# The library is imported once, and each script runs in a fork that cannot import opconform.
RUNNER = """
import json, os, signal, sys, traceback
import {library}
sys.modules["opconform"] = None
for number, script in enumerate(json.load(sys.stdin)):
    if not (child := os.fork()):
        signal.alarm(30)
        try:
            exec(script, {{"__name__": "__main__"}})
        except (NameError, SyntaxError, ImportError):
            traceback.print_exc()
        except SystemExit as request:
            os._exit(bool(request.code))
        except BaseException:
            os._exit(1)
        os._exit(0)
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGALRM):
        print("does not fail:", number, flush=True)
"""
# torch gives an empty array other strides than the harness does, and this needs those.
EMPTY = {
    "kernel": "strided_slice",
    "inputs": {"x": {"dtype": "float32", "shape": [0, 2], "data": []}},
    "attrs": {"axes": [0], "starts": [0], "ends": [2], "strides": [2**63 - 1]}
    | {"infer_flags": [1], "decrease_axis": []},
}


def failures_of(backend):
    target = Target(backend)
    with closing(Session(Options((target,), timeout=2))) as session:
        subject = session.subject(target, "cpu")
        cases = [entry.case for entry in entries_for(target, subject.column, session.options)]
        cells = stored_cells([subject], list(numbered([*cases, case_from_json(EMPTY)])))
        records = [one for one in replay(session, cells) if isinstance(one, Cell)]
    failures = [(cell.id, one) for cell in records for one in cell.failures if one.repeats]
    assert failures or not cases  # a new release may have no defect on record
    return failures


@pytest.mark.parametrize(
    "backend", [pytest.param(one, marks=getattr(pytest.mark, of)) for one, of in LIBRARY_OF.items()]
)
def test_every_reproducer_fails(backend):
    failures = failures_of(backend)
    scripts = json.dumps([failure.reproducer for _, failure in failures])
    command = [sys.executable, "-c", RUNNER.format(library=LIBRARY_OF[backend])]
    ran = subprocess.run(command, input=scripts, capture_output=True, text=True, check=True)
    lines = [line for line in ran.stdout.splitlines() if line.startswith("does not fail:")]
    passing = [failures[int(line.split()[-1])] for line in lines]
    assert [(str(cell_id), one.kind, one.message) for cell_id, one in passing] == [], ran.stderr
