"""Kernels and backends that are defined outside the repository."""

from pathlib import Path

import pytest

import opconform
from opconform.conformance.cases import suite
from opconform.spec import registry

pytestmark = pytest.mark.slow

OP = """
from opconform import Formula, Product, Rule, Suite, kernel

SHAPES = Rule("shapes", "The shapes are equal.")

@kernel(dtypes=["fp32", "int8"], rules=[SHAPES])
def weigh(value, kernel):
    SHAPES.require(value.shape == kernel.shape)
    return Formula(value.shape, lambda index: Product(value[index], kernel[index]))

suite = Suite(weigh)

@suite.general
def small(make):
    shape = make.shape()
    return make.case(make.tensor(shape, factors=2), make.tensor(shape, factors=2))

@suite.invalid("shapes")
def unequal(make):
    return make.case(make.tensor((1,)), make.tensor((2,)))
"""


@pytest.fixture
def define(monkeypatch):
    """Run an op's source in this process, and forget the op afterwards."""
    suite.scenarios_of(opconform.kernel_named("kron"))
    monkeypatch.setattr(registry, "_users", dict(registry._users))
    monkeypatch.setattr(suite, "_scenarios", dict(suite._scenarios))
    return lambda source: exec(compile(source, "op.py", "exec"), {"__name__": "op"})


def test_an_op_from_a_file_through_every_command(user):
    user.write("op.py", OP)
    user.write("k.py", "f = lambda a, b: a + b")
    loading = "--op", "op.py", "--impl", "k.py:f"
    ran = user.process("check", "weigh", *loading, "--scenario", "random", "--jobs", 2)
    assert ran.status == 1, ran
    assert "--op op.py" in ran.out
    results = "opconform-out/results.jsonl"
    assert user.cli("report", results, "--html", "r.html").status == 0
    assert "The shapes are equal." in Path("r.html").read_text()
    assert "--op" in user.cli("replay", results, "--impl", "k.py:f").refusal()
    assert user.process("replay", results, *loading).status == 1

    script = user.cli("repro", results, "f/cpu/weigh/random/int8").out
    assert "should be" in user.python("-", stdin=script).err
    user.write("k.py", "f = lambda a, b: a * b")
    assert user.python("-", stdin=script).status == 0


def test_an_op_from_python(define):
    define(OP)
    result = opconform.check("weigh", lambda a, b: a * b, scenarios="random,invalid_shapes")
    assert list(result.verdicts.values()) == ["pass", "pass", "fail"]


ELEMENT = "Product(value[index], kernel[index])"
CASE = "return make.case(make.tensor(shape, factors=2), make.tensor(shape, factors=2))"


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("return Formula(", "return value or (", r"op.py:6: .* must return a Formula.*not Tensor"),
        ("Formula(value.shape", "Formula(3", "not a tuple of lengths"),
        ("== kernel.shape", "== kernel.shap", "op.py:8: the definition of weigh raised Attribute"),
        (ELEMENT, "1 / 0", "op.py:9: .* raised ZeroDivisionError"),
        (ELEMENT, "[1]", "gave a list as an element"),
        ("make.shape()", "make.shap()", "scenario random of weigh: op.py:15: AttributeError"),
        (CASE, "pass", r"returns make.case\(value, kernel\)"),
        (CASE, "return make.case(make.tensor(shape))", r"op.py:16: .*make.case\(value, kernel\)"),
        ("value.shape == kernel.shape", "False", "none of its cases is valid"),
        ("make.tensor((2,))", "make.tensor((1,))", "none of its cases breaks the rule shapes"),
        ("@suite.", "# ", "has no scenarios"),
        ('"fp32"', '"float"', "unknown dtype 'float'"),
        ("rules=[SHAPES]", "rules=SHAPES", "list of opconform.Rule"),
    ],
)
def test_a_mistake_in_an_op_gets_one_message(define, right, wrong, said):
    with pytest.raises(opconform.UsageError, match=said):
        define(OP.replace(right, wrong))
        opconform.check("weigh", lambda a, b: a * b, invalid=True)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("name = 'my backend'", "needs a `name`"),
        ("kernels = [my.kron]", "needs `kernels`"),
        ("kernels = {'korn': my.kron}", "Did you mean 'kron'?"),
        ("devices = 'cpu'", "`devices` is a list"),
        ("layouts = ['column-major']", "Did you mean 'column_major'?"),
        ("def to_numpy(self, array): return array * 0", "conversions fail"),
    ],
)
def test_a_mistake_in_a_backend_gets_one_message(user, line, said):
    user.write(
        "backend.py",
        f"""
        import my, opconform

        class Mine(opconform.NumpyArrays):
            name = "mine"
            kernels = {{"kron": my.kron}}
            {line}
        """,
    )
    ran = user.cli("run", "--backend", "backend.py:Mine", "--kernel", "kron", *user.ONE_CELL)
    assert said in ran.refusal()
