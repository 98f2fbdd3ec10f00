"""A part of `opconform selftest`. `nox -s selftest` runs all of it."""

import re

import pytest

from opconform.conformance.run.options import Options
from opconform.conformance.selftest import command
from opconform.conformance.selftest.catalog import Faulty, all_faulty
from opconform.spec.registry import all_kernels


def test_every_kernel_has_a_faulty_port():
    assert {one.kernel for one in all_faulty()} == set(all_kernels())


def test_faults_are_caught_and_other_roundings_pass(capsys):
    assert command.selftest(["partial_sum*", "slice", "multiply", "take"], Options()) == 0
    printed = capsys.readouterr().out
    caught, tried, smallest = re.search(r"Caught (\d+) of (\d+).*? (\d+) ended", printed).groups()
    assert int(caught) == int(tried) >= 25
    # Shrinking keeps real data, so it stops short where the least input is an empty one.
    with_data = re.findall(r", [1-4] elements? \(the least is 0\)", printed)
    assert int(smallest) + len(with_data) >= 0.9 * int(caught)
    assert "\n0 false alarms" in printed


@pytest.mark.parametrize("is_known", [False, True])
def test_a_miss_is_counted_and_fails_it_unless_known(monkeypatch, capsys, is_known):
    right = Faulty("multiply", "numpy:multiply", "No mistake.", 0, False, is_known)
    monkeypatch.setattr(command, "all_faulty", lambda: [right])
    assert command.selftest(["multiply"], Options()) == (not is_known)
    printed = capsys.readouterr().out
    assert (
        "missed  multiply:multiply" in printed.lower()
        and "0 of 1 faulty kernels, missed 1" in printed
    )
