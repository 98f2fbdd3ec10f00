"""A part of `opconform selftest`. `nox -s selftest` runs all of it."""

import pytest

from opconform.conformance.run.options import Options
from opconform.conformance.run.session import Session
from opconform.conformance.selftest import command
from opconform.conformance.selftest.catalog import Faulty, all_faulty
from opconform.conformance.selftest.mutants import ignored_strides, mutants_of, narrow_accumulator
from opconform.conformance.selftest.rounding import VARIANTS
from opconform.conformance.selftest.traits import rounds
from opconform.conformance.selftest.trials import acquittal, first_catch
from opconform.spec.registry import all_kernels, kernel_named

ONE_CELL = Options(scenarios=("random",), dtypes=("float32",))


def mutations_of(kernel):
    return {one.mutation.__name__ for one in mutants_of(kernel_named(kernel))}


def test_mutants_are_chosen_by_what_the_definition_does():
    of_copies = {"wrong_tile", "dropped_tail", "ignored_strides", "stale_cache"}
    assert mutations_of("full") == {"dropped_tail"}
    for kernel in ("flip", "equal", "nonzero", "take", "partial_sum_grad", "strided_slice_grad"):
        assert mutations_of(kernel) == of_copies
    for kernel in ("divide", "partial_sum", "prod_grad.legacy", "softmax", "matmul"):
        assert mutations_of(kernel) == of_copies | {"narrow_accumulator"}


@pytest.mark.parametrize("kernel", ["kron_grad", "layer_norm", "partial_sum_grad"])
def test_mutants_pass_where_their_faults_are_not_reached(kernel):
    """A wrapper that raised on two outputs, an absent input or a list would count as caught."""
    session = Session(ONE_CELL)
    for one in mutants_of(kernel_named(kernel)):
        catch = first_catch(session, one)
        if one.mutation in (ignored_strides, narrow_accumulator):
            assert catch is None
        else:
            assert catch is None or catch.kind == "value"


def test_every_kernel_that_rounds_has_a_correct_variant():
    covered = {kernel for variant in VARIANTS.values() for kernel in variant}
    assert covered >= {name for name, kernel in all_kernels().items() if rounds(kernel)}


@pytest.mark.parametrize("variant", VARIANTS)
def test_correct_variants_pass(variant):
    for kernel in VARIANTS[variant]:
        result = acquittal(Session(ONE_CELL), variant, kernel)
        assert result.cases and not result.false_alarms


@pytest.mark.slow
def test_the_default_plan_catches_the_faults_and_mutants_of_a_kernel(monkeypatch, capsys):
    faulty = [one for one in all_faulty() if one.kernel == "flip"][:4]
    monkeypatch.setattr(command, "all_faulty", lambda: faulty)
    assert command.selftest(["flip"], Options()) == 0
    printed = capsys.readouterr().out
    assert "Caught 4 of 4 faulty kernels, missed 0. 4 ended at the smallest" in printed
    assert "Of 4 mutants, caught 4, missed 0." in printed


def test_a_missed_mutant_is_shown_and_fails_it(monkeypatch, capsys):
    monkeypatch.setattr(command, "all_faulty", list)
    assert command.selftest(["flip"], ONE_CELL) == 1
    printed = capsys.readouterr().out
    assert "MISSED  flip:ignored_strides" in printed
    assert f"caught {printed.count('caught  ')}, missed {printed.count('MISSED')}." in printed


def test_a_false_alarm_fails_it(monkeypatch, capsys):
    monkeypatch.setattr(command, "all_faulty", list)
    monkeypatch.setattr(command, "mutants_of", lambda kernel: [])
    monkeypatch.setitem(VARIANTS["fused"], "multiply", lambda x, y: x + y)
    assert command.selftest(["multiply"], ONE_CELL) == 1
    assert "ALARM   multiply:fused" in capsys.readouterr().out


@pytest.mark.parametrize("is_known", [False, True])
def test_a_miss_is_counted_and_fails_it_unless_known(monkeypatch, capsys, is_known):
    right = Faulty("multiply", "numpy:multiply", "No mistake.", 0, False, is_known)
    monkeypatch.setattr(command, "all_faulty", lambda: [right])
    monkeypatch.setattr(command, "mutants_of", lambda kernel: [])
    assert command.selftest(["multiply"], ONE_CELL) == (not is_known)
    printed = capsys.readouterr().out
    assert (
        "missed  multiply:multiply" in printed.lower()
        and "0 of 1 faulty kernels, missed 1" in printed
    )
