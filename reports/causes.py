"""What a failure's record says of its cause, leaving out all that varies with dtype and size."""

import re
from typing import Any, NamedTuple

from opconform.reports.records import Failure, WrongElement
from opconform.reports.stored import (
    FIRST_VALUES,
    StoredTensor,
    calls_before,
    dtype_of,
    stored_tensors,
)
from opconform.reports.text import one_line
from opconform.spec.dtypes import DTYPES, DType
from opconform.spec.tensor import CONTIGUOUS


class Cause(NamedTuple):
    title: str
    signature: str = ""  # tells apart causes of one title
    spans_kernels: bool = False


WRONG_VALUES = Cause("wrong values")

_TITLES = {
    "count": "wrong number of outputs",
    "shape": "wrong shape",
    "dtype": "wrong dtype",
    "device": "result on the wrong device",
    "lod": "wrong LoD",
    "mutated_input": "changes its input",
    "overwritten_output": "overwrites an earlier result",
    "overrun": "writes outside its output",
    "missing_output": "missing output",
    "hang": "hangs",
    "memory": "uses too much memory",
}
_DTYPE_WORD = re.compile(
    r"\b(?:(?:complex|b|u)?(?:float|half|double|int)|complex|bool|byte|char|short|long"
    r"|(?:bf|fp|[fcisu])(?=\d))\d*(?:_t)?\b",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"0x[0-9a-f]+|[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?|-?\b(?:nan|inf)\b")
_NUMBERS = re.compile(r"[\[({][#,\sx]*[\])}]|#(?:\s*[,x]\s*#)+")


def cause_of(failure: Failure, *, input_is_invalid: bool) -> Cause:
    if failure.known:
        return Cause(one_line(failure.known, 300), failure.known, spans_kernels=True)
    if failure.dialect:
        return Cause(f"behaves as {failure.dialect}")
    if failure.kind == "value":
        return _value_cause(failure)
    words = wording_of(failure.message)
    if failure.kind == "raised":
        return Cause("raises on valid input", words, spans_kernels=True)
    if failure.kind == "accepted_invalid":  # the message names the rule
        return Cause("accepts invalid input", words, spans_kernels=True)
    circumstance = " on invalid input" if input_is_invalid else ""
    if failure.kind == "crash":
        return Cause(f"crashes{circumstance}", failure.signal or words)
    if failure.kind in _TITLES:
        return Cause(_TITLES[failure.kind] + circumstance)
    return Cause(failure.kind + circumstance, words)


def wording_of(message: str) -> str:
    """The start of a message in lower case, with # for numbers, shapes and dtypes."""
    start = message.strip().partition("\n")[0][:1000].lower()
    return _NUMBERS.sub("#", _NUMBER.sub("#", _DTYPE_WORD.sub("#", start)))[:120]


def _value_cause(failure: Failure) -> Cause:
    """Shrinking drops what it can, so whatever is left in the case is likely to matter."""
    inputs = list(stored_tensors(failure.case.get("inputs")).values())
    if calls_before(failure.case):
        return Cause("wrong values after an earlier call")
    if "calls" in failure.case:
        return Cause("wrong values among repeated calls")
    if any(tensor.layout != CONTIGUOUS for tensor in inputs):
        return Cause("wrong values for non-contiguous input")
    if any(tensor.period for tensor in inputs):
        return Cause("wrong values in a huge tensor")
    if failure.case.get("accumulate"):
        return Cause("accumulates in too few bits")
    return cause_in_values(failure)


def cause_in_values(failure: Failure) -> Cause:
    """What the wrong element suggests, whatever the layout or the calls before."""
    if not failure.wrong:
        return WRONG_VALUES
    if any(spread.unwritten for spread in failure.spreads):
        return Cause("leaves elements unwritten")
    inputs, wrong = list(stored_tensors(failure.case.get("inputs")).values()), failure.wrong[0]
    expected, actual = _parts(wrong.expected), _parts(wrong.actual)
    if expected == actual and 0 in expected and repr(expected) != repr(actual):
        return Cause("wrong sign of zero")
    if any(isinstance(part, str) for part in expected + actual):
        return Cause("wrong values involving NaN or infinity")
    # The record of a large output may not give its dtype, which is then most likely the input's.
    dtype = DTYPES.get(dtype_of(wrong, failure) or (inputs[0].dtype if inputs else ""))
    if _has_subnormal([wrong.expected], dtype) or any(
        _has_subnormal(each.first_values(FIRST_VALUES), DTYPES.get(each.dtype)) for each in inputs
    ):
        return Cause("wrong values involving subnormals")
    return _integer_cause(inputs, wrong, dtype)


def _integer_cause(inputs: list[StoredTensor], wrong: WrongElement, dtype: DType | None) -> Cause:
    if dtype is None or type(wrong.expected) is not int or type(wrong.actual) is not int:
        return WRONG_VALUES
    first = [value for each in inputs for value in each.first_values(FIRST_VALUES)]
    operands = [abs(value) for value in first if type(value) is int]
    largest = max([abs(wrong.expected), *operands])
    # What a detour through a float can lose: float32 holds 24 bits, and float64 more.
    # A float that was rounded up past the largest integer is cast to the lowest.
    actual = -wrong.actual if wrong.actual == dtype.lowest < 0 < wrong.expected else wrong.actual
    if abs(wrong.expected - actual) << 22 <= largest:
        return Cause("loses the low digits of large integers")
    # Zero is too common a wrong answer to be a sign of anything.
    if wrong.actual and dtype.kind != "bool" and wrong.actual in (dtype.lowest, dtype.largest):
        return Cause("saturates where integers wrap")
    # It says nothing of ordinary input, so it must not absorb the kernel's other defects.
    if max(operands, default=0) >> 24:
        return Cause("wrong values for large integers")
    return WRONG_VALUES


def _has_subnormal(values: list[Any], dtype: DType | None) -> bool:
    if dtype is None or not dtype.is_inexact:
        return False
    parts = (part for value in values for part in _parts(value))
    return any(isinstance(part, float) and 0 < abs(part) < dtype.smallest_normal for part in parts)


def _parts(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
