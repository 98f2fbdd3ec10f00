import pytest
from synthetic_results import DTYPES, cell, other_failure, run, stored, value_failure

from opconform.reports.records import Column
from opconform.reports.summary import summarise


def findings(*cells):
    return summarise([run(*cells)]).findings


def test_one_defect_in_eleven_dtypes_and_many_scenarios_is_one_finding():
    symptoms = {
        "random": {},
        "special": {"expected": "nan"},
        "zeros": {"expected": -0.0, "actual": 0.0},
        "layouts": {"layout": "gapped"},
    }
    (finding,) = findings(
        *(
            cell(f"{scenario}/{dtype}", "fail", value_failure(dtype, **symptom))
            for scenario, symptom in symptoms.items()
            for dtype in DTYPES
        )
    )
    assert (finding.title, finding.cell_count) == ("wrong values", 44)
    assert finding.example.id[3:] == ("random", "float32")


def test_a_layout_is_not_blamed_for_what_contiguous_input_shows_too():
    (finding,) = findings(
        cell("nan/float32", "fail", value_failure(expected="nan")),
        cell("layouts/float32", "fail", value_failure(expected="nan", layout="gapped")),
    )
    assert finding.title == "wrong values involving NaN or infinity"


def test_an_error_in_large_integers_does_not_absorb_another_in_the_same_dtype():
    def failure(actual):
        case = {"kernel": "flip", "inputs": {"x": stored([1], [2**60 + 1], "int64")}, "attrs": {}}
        return value_failure("int64", 2**60 + 1, actual, case=case)

    found = findings(
        cell("beyond_2_53/int64", "fail", failure(2**60)),
        cell("integer_extremes/int64", "fail", failure(7)),
    )
    assert len(found) == 2


def test_separate_defects_stay_apart_while_ordinary_input_is_right():
    found = findings(
        cell("tiny/float32", "fail", value_failure(expected=1e-40, actual=0.0)),
        cell("zeros/float32", "fail", value_failure(expected=[1.0, -0.0], actual=[1.0, 0.0])),
        cell("layouts/float32", "fail", value_failure(layout="column_major")),
        cell("prod/layouts/float32", "fail", value_failure(layout="column_major")),
    )
    assert [finding.title for finding in found] == [
        "wrong values involving subnormals",
        "wrong sign of zero",
        *["wrong values for non-contiguous input"] * 2,
    ]


def test_exceptions_group_by_their_words():
    messages = [
        "RuntimeError: not implemented for 'Half'",
        "RuntimeError: not implemented for 'ComplexFloat'",
        "RuntimeError: not implemented for 'BFloat16'",
        "ValueError: cannot reshape (2,) to [0, 3] at 0x7f3a",
        "ValueError: cannot reshape (1, 5, 2) to [] at 0x11bc",
    ]
    cells = [cell(f"s{n}/int8", "fail", other_failure("raised", m)) for n, m in enumerate(messages)]
    assert [finding.cell_count for finding in findings(*cells)] == [3, 2]


def test_a_crash_on_valid_input_is_not_lost_among_those_on_invalid_input():
    crash = other_failure("crash", "killed by SIGSEGV")
    found = findings(
        *(cell(f"{s}/int8", "fail", crash) for s in ("invalid_a", "invalid_b", "empty"))
    )
    assert [finding.title for finding in found] == ["crashes", "crashes on invalid input"]


def test_following_another_dialect_is_one_finding_whatever_the_symptom():
    (finding,) = findings(
        cell("int8", "fail", value_failure(dialect="kron.other")),
        cell("int16", "fail", other_failure("shape", "out has shape [1]", dialect="kron.other")),
    )
    assert finding.title == "behaves as kron.other"


def test_a_known_failure_does_not_cover_an_unexpected_one_like_it():
    found = findings(
        cell("int8", "known"), cell("prod/random/int8", "known"), cell("int16", "fail")
    )
    assert [(each.known, each.cell_count) for each in found] == [(False, 1), (True, 2)]


@pytest.mark.parametrize(
    ("others", "suspect"),
    [
        ([], False),
        (["unsupported"], False),
        (["fail", "pass"], False),
        (["crash"], False),
        (["fail"], True),
        (["fail", "not_run"], True),
        (["known"], False),
    ],
)
def test_the_spec_is_suspect_when_every_backend_disagrees(others, suspect):
    crash = "fail", other_failure("crash", "killed by SIGSEGV")
    cells = [
        cell(f"other{n}/cpu/kron/random/int8", *(crash if verdict == "crash" else [verdict]))
        for n, verdict in enumerate(others)
    ]
    assert findings(cell("int8", "fail"), *cells)[0].suspect == suspect


def test_two_backends_of_one_library_are_one_opinion():
    columns = [Column(name, "cpu", "jax", native=["kron"]) for name in ("jax", "jax-jit")]
    cells = [cell(f"{one.backend}/cpu/kron/random/int8", "fail") for one in columns]
    assert not any(one.suspect for one in summarise([run(*cells, columns=columns)]).findings)


def test_a_users_functions_cast_no_doubt_on_the_spec():
    columns = [Column("first", "cpu", "numpy"), Column("second", "cpu", "torch")]
    cells = [cell(f"{one.backend}/cpu/kron/random/int8", "fail") for one in columns]
    assert not any(one.suspect for one in summarise([run(*cells, columns=columns)]).findings)


def test_two_releases_of_one_library_are_one_finding_and_one_opinion():
    runs = [run(cell("int8", "fail"), version=version) for version in ("1", "2")]
    (finding,) = summarise(runs).findings
    assert (finding.cell_count, finding.suspect) == (2, False)


@pytest.mark.parametrize(
    ("inputs", "dtype", "expected", "actual", "title"),
    [
        ({"int32": 300}, "int8", 44, 127, "saturates where integers wrap"),
        ({"float32": 2.0**-20}, "float16", 2.0**-20, 0.0, "wrong values involving subnormals"),
        (
            {"bool": True, "float32": 1e-40},
            "float32",
            1e-40,
            0.0,
            "wrong values involving subnormals",
        ),
    ],
)
def test_each_tensor_is_read_in_its_own_dtype(inputs, dtype, expected, actual, title):
    case = {"inputs": {name: stored([1], [value], name) for name, value in inputs.items()}}
    (finding,) = findings(cell("int8", "fail", value_failure(dtype, expected, actual, case=case)))
    assert finding.title == title
