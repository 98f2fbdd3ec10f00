from itertools import permutations

import pytest
from synthetic_results import cell, other_failure, run

from opconform.reports.html.panels import kernel_families
from opconform.reports.merge import merge
from opconform.reports.records import Column
from opconform.reports.summary import declarations, summarise
from opconform.spec.errors import UsageError


def shard(number, dtype, **more):
    return run(cell(dtype), selection={"shard": f"{number}/3"}, **more)


def test_shards_join_into_one_column():
    merged = merge([shard(1, "int8"), shard(3, "int16"), shard(2, "int32")])
    assert [len(column.cells) for column in merged.columns] == [3]
    assert not merged.gaps


def test_a_missing_shard_is_not_made_up_for_by_another_version():
    summary = summarise([shard(1, "int8"), shard(3, "int16"), shard(2, "int32", version="2.0")])
    assert summary.merged.gaps == [
        "Shard 2 of 3 is missing for numpy/cpu 1.0.",
        "Shards 1, 3 of 3 are missing for numpy/cpu 2.0.",
    ]
    assert summary.verdict != "pass"


@pytest.mark.parametrize(
    "other",
    [
        {"plan": "another"},
        {"build": "another"},
        {"seed": 1},
        {"selection": {"shard": "3/3", "scenarios": ["nan"]}},
        {"columns": [Column("numpy", "cpu", "numpy", "1.0", precision="stepwise")]},
        {"columns": [Column("numpy", "cpu", "numpy", "1.0", code="edited")]},
    ],
    ids=str,
)
def test_shards_of_another_plan_complete_nothing(other):
    third = run(cell("int32"), **{"selection": {"shard": "3/3"}} | other)
    gaps = merge([shard(1, "int8"), shard(2, "int16"), third]).gaps
    assert gaps[0] == "Shard 3 of 3 is missing for numpy/cpu 1.0."
    assert "add up only with the same selection" in gaps[-1]


def test_versions_stay_apart_and_in_order():
    merged = merge([run(cell("int8"), version=version) for version in ("2.10", "2.9")])
    assert [column.name for column in merged.columns] == ["numpy/cpu@2.9", "numpy/cpu@2.10"]


def test_different_spec_versions_are_refused():
    with pytest.raises(UsageError, match="old has spec version 1; new has spec version 2"):
        merge([run(source="old"), run(source="new", spec_version="2")])


@pytest.mark.parametrize("grave", ["fail", "known", "error"])
def test_a_pass_never_hides_a_failure(grave):
    for verdicts in permutations(["pass", grave, "not_run"]):
        merged = merge([run(cell("int8", verdict)) for verdict in verdicts])
        assert [each.verdict for each in merged.cells()] == [grave]
        assert merged.disputed == 1


def test_a_record_that_passes_with_a_failure_has_failed():
    merged = merge([run(cell("int8", "pass", other_failure("hang", "no answer")))])
    assert [each.verdict for each in merged.cells()] == ["fail"]


def test_each_failure_replays_from_its_own_file():
    columns = [Column("numpy", "cpu", options=["--impl", "my file.py:f"])]
    hung = cell("int8", "fail", other_failure("hang", "no answer"))
    runs = [run(cell("int8", "fail"), source="a b"), run(hung, source="c", columns=columns)]
    runs[0].header.columns[0].version = ""
    assert [each.replay_command for each in merge(runs).occurrences()] == [
        "opconform replay 'a b' --cell numpy/cpu/kron/random/int8",
        "opconform replay c --cell numpy/cpu/kron/random/int8 --impl 'my file.py:f'",
    ]


def test_a_gpu_that_ran_on_one_machine_is_not_absent():
    name = "torch/cuda/kron/random/int8"
    without = run(cell(name, "not_run"), columns=[Column("torch", "cuda", absent="no GPU")])
    with_gpu = run(cell(name), columns=[Column("torch", "cuda", hardware="H100")])
    for runs in permutations([without, with_gpu]):
        (column,) = merge(runs).columns
        assert (column.about.absent, column.about.hardware) == (None, "H100")
        assert column.score.values == {"pass": 1}


@pytest.mark.parametrize(
    ("verdicts", "overall", "headline"),
    [
        ([], "not_run", "Nothing was compared."),
        (["unsupported"], "not_run", "Nothing was compared; 1 is unsupported."),
        (["pass", "pass", "not_run"], "pass", "All 2 compared cells pass; 1 was not run."),
        (["pass", "error"], "error", "The one compared cell passes; 1 hit a harness error."),
        (["fail", "fail", "pass"], "fail", "2 of 3 compared cells fail, in 1 distinct finding."),
        (
            ["pass", "pass", "known"],
            "known",
            "No unexpected failure: 2 of 3 compared cells pass; 1 other is a known failure.",
        ),
    ],
)
def test_the_verdict_counts_only_passes_as_passes(verdicts, overall, headline):
    summary = summarise([run(*(cell(f"s{n}/int8", each) for n, each in enumerate(verdicts)))])
    assert (summary.verdict, summary.headline) == (overall, headline)


def test_a_column_says_all_that_qualifies_any_of_its_runs():
    plain = run(cell("int8"), columns=[Column("numpy", "cpu", preconditions={"ranks": [1]})])
    about = Column("numpy", "cpu", flushes_subnormals=["float32"], precision="stepwise")
    about.max_cases, about.preconditions = 2, {"ranks": [2], "layouts": ["contiguous"]}
    lenient = run(cell("int16"), columns=[about])
    for runs in permutations([plain, lenient]):
        merged = merge(runs).columns[0].about
        assert (merged.precision, merged.flushes_subnormals) == ("stepwise", ["float32"])
        assert merged.max_cases == 2
        assert sorted(merged.preconditions["ranks"]) == [1, 2]
        assert merged.preconditions["layouts"] == ["contiguous"]


def test_a_kernel_is_not_said_to_meet_more_than_its_column_was_held_to():
    looser = {"kron": "fast_math", "sum": "narrow_sums"}
    about = Column("numpy", "cpu", precision="stepwise", precisions=looser)
    merged = merge([run(cell("float16"), columns=[about])])
    assert declarations(merged.columns[0]) == [
        "is held only to the precision stepwise",
        "computes sum at narrow_sums",
    ]
    ((row,),) = kernel_families(merged).values()
    assert row.panels[0].accuracies["float16"].precision == "stepwise"


def test_cells_that_were_given_up_on_mark_their_column():
    skipped = cell("int8", "not_run", given_up=True)
    own, other = merge([run(skipped, cell("torch/cpu/kron/random/int8"))]).columns
    assert own.gaps[0].startswith("Hangs or crashes left 1 cell of kron unchecked.")
    assert not other.gaps
