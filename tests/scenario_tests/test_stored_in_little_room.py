"""A record and a reproducer give the very bytes of a large input, without listing them."""

import base64
import json
import zlib

import ml_dtypes
import numpy as np
import pytest
from planned_trials import planned

from opconform.conformance.cases.deflating import with_origins
from opconform.conformance.cases.from_json import case_from_json, tensor_from_json
from opconform.conformance.cases.packed import pack
from opconform.conformance.cases.to_json import case_to_json
from opconform.conformance.failures import literals
from opconform.conformance.judge.requests import request
from opconform.reports.stored import stored_tensors
from opconform.spec.dtypes import DTYPES, FLOAT32
from opconform.spec.errors import UsageError
from opconform.spec.members import flattened
from opconform.spec.tensor import Tensor

COMPUTED = [
    "softmax/split_lines/float32",
    "log_softmax/blocked_lines/bfloat16",
    "min/blocked_lines/int64",
    "attention/blocked_keys/float16",
    "matmul/many_batches/float32",
    "matmul/long_one_hot/float16",
    "kron_grad/long_x/float32",
    "add/after_other_layout/float32",
    "concat/layout_broadcast/float32",
    "exp/whole_range/float16",
    "exp/whole_range/bfloat16",
    "flip/layout_sizes/complex64",
]


def as_a_script_builds(literal, dtype):
    names = {"np": np, "ml_dtypes": ml_dtypes, "inf": np.inf, "nan": np.nan}
    for helper in (literals.UNPACKED, literals.DEALT, literals.TILED, literals.IN_PLACES):
        exec(helper, names)
    return np.array(eval(literal, names), dtype.name).tobytes()


@pytest.mark.parametrize("cell", COMPUTED)
def test_computed_values_are_stored_exactly(cell):
    kernel, scenario, dtype = cell.split("/")
    trials = sorted(planned(kernel, scenario, DTYPES[dtype]), key=lambda one: -one.case.size)
    for trial in trials[:18]:
        case = with_origins(trial.case)
        text = json.dumps(case_to_json(case))
        again = trial._replace(case=case_from_json(json.loads(text)))
        assert request(again) == request(trial)
        tensors = [x for call in (case, *case.calls_before()) for x in flattened(call.inputs)]
        sources = list(map(literals.data_literal, tensors))
        for tensor, source in zip(tensors, sources, strict=True):
            assert as_a_script_builds(source, tensor.dtype) == pack(tensor).content
        assert len(text) + sum(map(len, sources)) < 90_000


def test_tensors_of_a_middling_size_are_listed_only_if_they_are_few():
    (case, *_), *_ = planned("multiply", "random")
    x = Tensor(FLOAT32, (1024,), [float(number) for number in range(1024)])
    case.inputs = {"x": x, "y": x}
    assert "data" in case_to_json(with_origins(case))["inputs"]["x"]
    case.previous = case.inputs
    written = case_to_json(with_origins(case))
    assert "deflated" in written["inputs"]["x"] and "deflated" in written["previous"]["y"]


def test_a_report_shows_the_first_values():
    (case, *_), *_ = planned("softmax", "split_lines")
    written = case_to_json(with_origins(case))["inputs"]
    assert "deflated" in written["x"]
    assert stored_tensors(written)["x"].first_values(8) == list(case.inputs["x"].data[:8])


def text_of(content):
    return base64.b64encode(zlib.compress(content)).decode()


def test_the_documented_order_of_bytes():
    stored = {"dtype": "int16", "shape": [3], "deflated": text_of(bytes([1, 2, 3, 0, 0, 1]))}
    assert list(tensor_from_json(stored).data) == [513, 3, 256]
    assert list(tensor_from_json(stored | {"planes": True}).data) == [1, 2, 259]
    # SHAKE-128 of the byte 0 begins with 0b, 78, 44, so the last value goes in the middle.
    assert list(tensor_from_json(stored | {"seed": "00"}).data) == [513, 256, 3]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"deflated": "AAAA"}, "not zlib's output"),
        ({"deflated": "é"}, "not zlib's output"),
        ({"deflated": text_of(bytes(2))}, "does not hold the 3 values"),
        ({"deflated": text_of(bytes(10**7))}, "does not hold the 3 values"),
        ({"deflated": text_of(bytes(3))[:-4]}, "does not hold the 3 values"),
        ({"first": [0, 1]}, "not the first values"),
        ({"seed": "xy"}, "hexadecimal"),
        ({"data": [0, 0, 0]}, "needs one of these"),
        ({"shape": [2**20, 2**20]}, "limit"),
    ],
)
def test_damaged_bytes_are_refused(change, cause):
    with pytest.raises(UsageError, match=cause):
        tensor_from_json({"dtype": "int8", "shape": [3], "deflated": text_of(bytes(3))} | change)
