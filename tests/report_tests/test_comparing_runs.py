from dataclasses import replace

import pytest
from synthetic_results import cell, other_failure, run, value_failure

from opconform.reports import diff as diffing
from opconform.reports.records import Column
from opconform.spec.errors import UsageError

VERDICTS = ["pass", "fail", "known", "error", "unsupported", "not_run", None]
# A row for each old verdict and a letter for each new one: the initial of the list that it is in.
EXPECTED = [".rrrrrd", "f.ooddd", "fr.rddd", "fro.ddd", "oror.od", "ororo.d", ".r.r..."]


def compare(old, new):
    return diffing.compare([old], [new])


def lists_of(diff):
    names = ["regressions", "fixes", "disappeared", "others"]
    return "".join(name[0] * len(getattr(diff, name)) for name in names) or "."


@pytest.mark.parametrize(("old", "row"), list(zip(VERDICTS, EXPECTED, strict=True)))
def test_every_change_of_verdict(old, row):
    def with_verdict(verdict):
        return run(*[cell("int8", verdict)] if verdict else [])

    assert "".join(lists_of(compare(with_verdict(old), with_verdict(v))) for v in VERDICTS) == row


def test_a_failing_cell_that_now_also_crashes_is_a_regression():
    worse = cell("int8", "fail", value_failure(), other_failure("crash", "killed by SIGSEGV"))
    (change,) = compare(run(cell("int8", "fail")), run(worse)).regressions
    assert (change.transition, change.why) == ("fails in a new way", "crash: killed by SIGSEGV")


def test_an_old_defect_in_a_new_release_s_cell_is_no_regression():
    old, new = run(cell("int8", "fail")), run(cell("int8", "fail"), cell("int16", "fail"))
    assert lists_of(compare(old, new)) == "r"
    new.header.build = "later"
    assert lists_of(compare(old, new)) == "o"
    new.cells[-1].failures.append(other_failure("crash", "killed by SIGSEGV"))
    assert lists_of(compare(old, new)) == "r"


def test_a_machine_without_the_device_is_no_regression():
    absent = run(cell("int8", "not_run"), columns=[Column("numpy", "cpu", absent="gone")])
    assert lists_of(compare(run(cell("int8")), absent)) == "d"


def test_versions_are_matched_on_the_plain_id():
    diff = compare(run(cell("int8", "fail")), run(cell("int8"), version="2.0"))
    assert lists_of(diff) == "f"
    assert diff.notes == ["numpy/cpu went from numpy 1.0 to numpy 2.0."]


def test_an_incomplete_run_is_called_so_and_fixes_nothing():
    diff = compare(run(cell("int8", "fail")), run(complete=False))
    assert lists_of(diff) == "d"
    assert "The new run is incomplete" in diff.gaps[0]


def failing(count, verdict="fail", cases=120, **header):
    failure = value_failure(count=count, known="on record" if verdict == "known" else None)
    return run(replace(cell("int8", verdict, failure), cases=cases), **header)


@pytest.mark.parametrize("verdict", ["fail", "known"])
def test_far_more_wrong_cases_are_a_regression(verdict):
    (change,) = compare(failing(6, verdict), failing(40, verdict)).regressions
    assert change.transition == "fails on more cases"
    assert change.why == "40 of 120 cases fail, up from 6"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (failing(40), failing(43)),
        (failing(40), failing(6)),
        (failing(6), failing(40, seed=1)),
        (failing(6), failing(40, build="another")),
        (failing(6, cases=20), failing(40)),
    ],
    ids=["noise", "fewer", "another seed", "another release", "more cases"],
)
def test_counts_raise_no_false_regression(old, new):
    assert lists_of(compare(old, new)) == "."


def test_excluding_more_cases_is_shown_and_gates_only_on_the_same_cases():
    fewer = replace(cell("int8"), cases=20, excluded=100)
    (change,) = compare(run(cell("int8")), run(fewer)).regressions
    assert change.why == "100 of 120 cases are excluded, up from 0"
    assert lists_of(compare(run(cell("int8")), run(fewer, build="another"))) == "o"


def test_what_makes_a_new_run_incomplete():
    def shard(number, dtype):
        return run(cell(dtype), selection={"shard": f"{number}/2"})

    whole, first, second = run(cell("int8"), cell("int16")), shard(1, "int8"), shard(2, "int16")
    assert compare(whole, first).is_new_incomplete
    assert compare(first, shard(1, "int16")).is_new_incomplete
    assert compare(whole, run(cell("int8"), planned=2)).is_new_incomplete
    assert compare(whole, run(cell("int8", "unsupported"))).is_new_incomplete
    assert not compare(first, first).gaps
    assert not diffing.compare([whole], [first, second]).gaps
    assert not compare(run(complete=False), whole).is_new_incomplete


def test_different_spec_versions_are_refused():
    with pytest.raises(UsageError, match="different spec versions"):
        compare(run(), run(spec_version="2"))


def test_a_fix_that_a_looser_standard_may_explain_comes_with_a_note():
    about = Column("numpy", "cpu", precision="stepwise", flushes_subnormals=["float32"])
    diff = compare(run(cell("int8", "fail")), run(cell("int8"), columns=[about]))
    assert lists_of(diff) == "f"
    assert diff.notes == [
        "The precision of kron on numpy/cpu went from standard to stepwise.",
        "numpy/cpu now declares that it flushes subnormals in float32.",
    ]


@pytest.mark.parametrize("failing_version", ["1.0", "2.0"])
def test_a_pass_in_one_version_hides_no_regression_in_another(failing_version):
    new = [
        run(cell("int8", "fail" if version == failing_version else "pass"), version=version)
        for version in ("1.0", "2.0")
    ]
    assert lists_of(diffing.compare([run(cell("int8"))], new)) == "r"
