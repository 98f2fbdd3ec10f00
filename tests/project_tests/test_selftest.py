"""A part of `opconform selftest`. `nox -s selftest` runs all of it."""

import re

from opconform.conformance.run.options import Options
from opconform.conformance.selftest import command
from opconform.conformance.selftest.catalog import Faulty, all_faulty
from opconform.spec.registry import all_kernels


def test_every_kernel_has_a_faulty_port():
    assert {one.kernel for one in all_faulty()} == set(all_kernels())


def test_faults_are_caught_and_other_roundings_pass(capsys):
    assert command.selftest(["partial_sum*", "strided_slice", "multiply"], Options()) == 0
    printed = capsys.readouterr().out
    caught, tried, smallest = re.search(r"Caught (\d+) of (\d+).*? (\d+) ended", printed).groups()
    assert int(caught) == int(tried) >= 30
    assert int(smallest) >= 0.9 * int(caught)
    assert "\n0 false alarms" in printed


def test_a_miss_fails_it(monkeypatch, capsys):
    right = Faulty("multiply", "numpy:multiply", "No mistake.", 0, False, False)
    monkeypatch.setattr(command, "all_faulty", lambda: [right])
    assert command.selftest(["multiply"], Options()) == 1
    assert "MISSED  multiply:multiply" in capsys.readouterr().out
