"""The reference against outputs recorded from Paddle, and against public bug reports."""

import json
from pathlib import Path

import pytest

from opconform.conformance.cases.from_json import case_from_json, tensor_from_json
from opconform.conformance.cases.to_json import case_to_json
from opconform.spec.members import members
from opconform.spec.rules import InvalidInput

VECTORS = [
    pytest.param(json.loads(line), id=f"{path.stem}-{number}")
    for path in sorted((Path(__file__).parents[1] / "vectors").glob("*.jsonl"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
]


def test_every_vector_is_collected():
    assert len(VECTORS) == 490


@pytest.mark.parametrize("vector", VECTORS)
def test_reference_gives_the_stored_answer(vector):
    case = case_from_json(vector)
    assert case_from_json(case_to_json(case)) == case
    if vector.get("error"):
        with pytest.raises(InvalidInput):
            case.formulas()
        return
    actual = dict(members(case.kernel.evaluate(case.inputs, case.attrs)))
    stored = {name: tensor_from_json(value) for name, value in members(vector["outputs"])}
    assert actual.keys() == stored.keys()
    for name, expected in stored.items():
        got = actual[name]
        if case.kernel.gradient or expected.dtype.kind == "complex":
            # The sign of zero is not defined here, and adding +0 removes it.
            for tensor in (got, expected):
                tensor.data = [value + tensor.dtype.zero for value in tensor.data]
        assert got == expected
