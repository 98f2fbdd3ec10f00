"""Known-failure files, and `[tool.opconform]`."""

import codecs
import os
import shlex
from pathlib import Path

import pytest

from opconform.backends.numpy_backend import NumpyBackend
from opconform.conformance.run.known import entries
from opconform.conformance.run.settings import options_from, settings_under
from opconform.reports.results_file import read_results
from opconform.spec.errors import UsageError

KNOWN = "--known", "known.toml"


def entry(cell="*/*/kron/*/*", kind="value", more=""):
    return f'[[known]]\ncell = "{cell}"\nkind = "{kind}"\nreason = "ours"\n{more}\n'


def test_adopting_failures_and_then_mending_them(user):
    mine = "# Our notes.\n" + entry("other/*/flip/*/*")
    path = user.write("known.toml", mine)
    path.chmod(0o640)
    for _ in range(2):
        user.check("my.py:swapped", "--dtype", "int8", "--write-known", path)
        assert path.read_text().startswith(mine.strip())
        assert path.read_text().count("[[known]]") == 2
    assert path.stat().st_mode & 0o777 == 0o640

    assert user.check("my.py:swapped", "--dtype", "int8", *KNOWN, "--strict").status == 0
    assert {cell.verdict for cell in user.cells()} == {"known"}

    user.write("my.py", "from numpy import kron as swapped")
    lenient = user.check("my.py:swapped", *KNOWN)
    assert lenient.status == 0
    assert "known.toml, entry 2" in lenient.out
    assert "--strict" not in lenient.out
    strict = user.check(f"{Path.cwd()}/my.py:swapped", *KNOWN, "--strict", "--junit=junit.xml")
    assert strict.status == 1 and "which fails --strict" in strict.out
    assert "which fails --strict" in Path("opconform-out/report.html").read_text()
    assert '<error type="stale"' in Path("junit.xml").read_text()


def test_a_partial_run_names_the_entries_that_it_cannot_call_stale(user):
    user.write("known.toml", entry())
    unseen = user.check("my.py:kron", *KNOWN, "--strict", "--quick")
    assert unseen.status == 0 and "1 known failure did not occur" in unseen.out, unseen
    assert "known.toml, entry 1" in unseen.out
    assert "did not occur" not in user.check("my.py:swapped", *KNOWN, "--strict", "--quick").out


def test_junit_holds_no_path_of_the_machine(user):
    user.check(f"{Path.cwd()}/my.py:swapped", "--junit=junit.xml")
    text = Path("junit.xml").read_text()
    assert "--impl my.py:swapped" in text and str(Path.cwd()) not in text


def test_the_replay_command_fails_where_the_shipped_known_failures_were_left_out(user):
    cells = "--kernel=tril", "--dtype=float32", "--quick"
    ran = user.cli("run", "--backend=numpy", *cells, "--no-shipped-known")
    command = shlex.split(ran.out.partition("opconform replay")[2].splitlines()[0])
    assert user.cli("replay", *command).status == 1
    known = user.cli("replay", *command[:-1])
    assert known.status == 0 and "No unexpected failure: 1 cell fails as known." in known.out


def test_a_stored_case_keeps_an_entry_alive_when_generation_misses_it(user):
    user.write("k.py", "import numpy\nf = lambda x, y: numpy.kron(x, y) * (123.25 not in x)")
    x = '{dtype = "float32", shape = [], data = [123.25]}'
    user.write("known.toml", entry(more=f'case = {{kernel = "kron", inputs = {{x={x}, y={x}}}}}'))
    assert user.check("k.py:f", *KNOWN, "--strict").status == 0


@pytest.mark.parametrize(("versions", "status"), [(">=1.20", 0), ("<1.20", 1)])
def test_an_entry_holds_only_in_its_versions(user, versions, status):
    user.write("known.toml", entry(more=f'versions = "{versions}"'))
    assert user.check("my.py:swapped", *KNOWN).status == status


def test_an_entry_holds_only_on_its_hardware(user):
    ours = NumpyBackend().hardware("cpu")[:5].swapcase()
    for hardware, status in (ours, 0), ("an abacus", 1):
        user.write("known.toml", entry(more=f'hardware = "{hardware}"'))
        assert user.check("my.py:swapped", *KNOWN).status == status


@pytest.mark.parametrize("other", ["return numpy.kron(y, x)", "raise ValueError('new')"])
def test_a_known_failure_hides_no_other(user, other):
    user.write(
        "k.py",
        f"""
        import numpy

        def f(x, y):
            assert x.size > 1, "old"
            {other}
        """,
    )
    user.write("known.toml", entry(kind="raised", more='message = "old"'))
    assert user.check("k.py:f", *KNOWN).status == 1
    assert {failure.known for failure in user.cells()[0].failures} == {"ours", None}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (entry("*/*/korn/*/*"), "entry 1: cell: unknown kernel 'korn'. Did you mean 'kron'?"),
        (entry("*/*/kron/{random,exatc}/*"), "Did you mean 'exact'?"),
        (entry("*/*/kron/one_zero/*"), "unknown scenario 'one_zero'"),
        (entry("*/*/kron/*/flaot*"), "unknown dtype"),
        (entry("*/kron/*"), "backend/device/kernel/scenario/dtype"),
        (entry("{a/*/kron/*/*"), "backend/device/kernel/scenario/dtype"),
        (entry(kind="values"), "Did you mean 'value'?"),
        (entry(more='version = "1"'), "Did you mean 'versions'?"),
        (entry(more='versions = "2.4"'), "not a range"),
        (entry(more="max_share = 40"), "entry 1: max_share: expected `float` <= 1.0"),
        (entry(more="message = 3"), "entry 1: message: expected `str`, got `int`"),
        (entry().replace('reason = "ours"', ""), "entry 1: missing `reason`"),
        (entry().replace("[[known]]", "[known]"), "double brackets"),
        ("format = 2", "format 2"),
    ],
)
def test_a_mistake_in_an_entry_is_named(user, text, said):
    with pytest.raises(UsageError) as refused:
        entries.read_entries(user.write("known.toml", text), "known.toml")
    assert said in str(refused.value)


def test_the_shipped_entries_name_real_kernels_and_scenarios():
    for path in Path(entries.__file__).parent.glob("*.toml"):
        entries.read_entries(path, path.name)


def test_a_file_that_cannot_be_added_to_is_left_alone(user):
    path = user.write("known.toml", "known = []\n")
    assert "[[known]]" in user.check("my.py:swapped", "--write-known", path).refusal()
    assert path.read_text() == "known = []\n"


def test_settings_apply_from_a_subfolder_and_yield_to_options(user):
    text = """[tool.opconform]
        dtypes = ["fp16"]
        scenario = "exact"
        seed = 7
        known = "known.toml"
        out = "out/r.jsonl"
        jobs = 2
        """
    Path("pyproject.toml").write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    user.write("known.toml", entry())
    os.mkdir("below")
    os.chdir("below")
    assert options_from(settings_under({})).jobs == 2
    assert options_from(settings_under({"in_process": True})).jobs == 1
    ran = user.cli("check", "kron", "--impl", "../my.py:swapped", "--scenario=random", "--jobs=1")
    assert ran.status == 0
    results = read_results(Path("../out/r.jsonl"))
    assert results.header.seed == 7
    assert [cell.id[3:] for cell in results.cells] == [("random", "float16")]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("sead = 1", "Did you mean 'seed'?"),
        ("seed = '1'", "seed: expected `int`, got `str`"),
        ("strict = 'no'", "strict: expected `bool`"),
        ("dtype = 'float'", "unknown dtype 'float'"),
        ("dtype = 'f16'\ndtypes = 'f32'", "set twice"),
        ("seed =", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_settings_is_named(user, line, said):
    user.write("pyproject.toml", f"[tool.opconform]\n{line}\n")
    message = user.cli("run").refusal()
    assert message.startswith("error: pyproject.toml: ")
    assert said in message
