"""One failure as plain text."""

import math

from opconform.reports.records import Failure, Json, Spread
from opconform.reports.shown import Shown, shown_inputs, shown_outputs
from opconform.reports.stored import calls_before, dtype_of, empty_lists
from opconform.reports.tensor_text import attrs_text, scalar_text, type_text, values_text
from opconform.reports.text import clipped, counted, last_lines, printable
from opconform.spec.dtypes import DTYPES

MAX_TENSORS = 6
MAX_WRONG = 3
MAX_CALLS_SHOWN = 2  # the last of those that came before
MAX_MESSAGE_LINES = 8
MAX_STDERR_LINES = 6
_LABEL_WIDTH = 10


def evidence_lines(failure: Failure) -> list[str]:
    """The message, the smallest input, and what was expected and returned, under labels."""
    case = failure.case
    inputs = case.get("inputs")
    sections = {
        "where": [spread_text(spread) for spread in telling_spreads(failure)],
        "before": _earlier_lines(case),
        "input": _tensor_lines(shown_inputs(inputs, failure.windows), inputs, with_layout=True),
        "attrs": [attrs_text(case["attrs"])] if case.get("attrs") else [],
        "expected": _tensor_lines(shown_outputs(failure, "expected"), failure.expected),
        "actual": _tensor_lines(shown_outputs(failure, "actual"), failure.actual),
        "wrong": _wrong_lines(failure),
        "note": remarks(failure),
        "known": failure.known.split("\n") if failure.known else [],
        "stderr": last_lines(failure.stderr, MAX_STDERR_LINES),
    }
    message = failure.message.strip().split("\n")
    lines = [clipped(line, 500) for line in message[:MAX_MESSAGE_LINES]]
    lines += ["..."] * (len(message) > MAX_MESSAGE_LINES)
    for label, section in sections.items():
        lines += [f"{'' if n else label:{_LABEL_WIDTH}}{line}" for n, line in enumerate(section)]
    return list(map(printable, lines))


def telling_spreads(failure: Failure) -> list[Spread]:
    """Of an output with one element, the message says all."""
    return [spread for spread in failure.spreads if math.prod(spread.shape) > 1][:MAX_TENSORS]


def spread_text(spread: Spread) -> str:
    """How many elements of an output are wrong, and where."""
    count, size = spread.count, math.prod(spread.shape)
    elements = f"{size:,} elements of {spread.output}"
    if count == size:
        text = f"All {elements} are wrong"
    elif count == 1:
        text = f"1 of {elements} is wrong, at {spread.first}"
    else:
        text = f"{count:,} of {elements} are wrong, from {spread.first} to {spread.last}"
    text += f": {clipped(spread.pattern, 300)}." if spread.pattern else "."
    if not spread.unwritten or count == 1:
        return text
    which = "They" if spread.unwritten == count else f"{spread.unwritten:,} of them"
    verb = "was" if spread.unwritten == 1 else "were"
    return f"{text} {which} {verb} {unwritten_words(spread.dtype)}."


def unwritten_words(dtype_name: str) -> str:
    """One byte may be dirt by chance, and the padding around integer inputs is dirt too."""
    dtype = DTYPES.get(dtype_name)
    is_sure = dtype and (dtype.kind == "bool" or (dtype.is_inexact and dtype.size > 1))
    return "never written" if is_sure else "probably never written"


def remarks(failure: Failure) -> list[str]:
    """What else is needed to understand the failure, in sentences."""
    said = []
    if failure.wrong_count > 1 and not failure.spreads:
        said.append(f"{failure.wrong_count:,} of the elements that were judged are wrong.")
    if failure.precision:
        said.append(f"It would pass with --precision {failure.precision}.")
    if failure.dialect and failure.dialect not in failure.message:
        said.append(f"The result matches the dialect {failure.dialect}.")
    if before := calls_before(failure.case):
        times = f" {len(before)} times" * (len(before) > 1)
        said.append(f"The kernel was called on other inputs{times} just before.")
    if calls := failure.case.get("calls"):
        said.append(f"The call is made up to {calls:,} times, and every result must be right.")
    if accumulate := failure.case.get("accumulate"):
        said.append(f"Sums are held to the accuracy of accumulating in {accumulate}.")
    if failure.signal and failure.signal not in failure.message:
        said.append(f"The signal was {failure.signal}.")
    if not failure.repeats:
        said.append("It did not occur again when the case ran alone in a fresh worker.")
    return said


def _earlier_lines(case: Json) -> list[str]:
    lines = []
    for call in calls_before(case)[-MAX_CALLS_SHOWN:]:
        lines += _tensor_lines(shown_inputs(call.inputs), call.inputs, with_layout=True)
        lines += [attrs_text(call.attrs)] * (call.attrs != case.get("attrs", {}))
    return lines


def _tensor_lines(
    tensors: list[Shown], named: Json | None, *, with_layout: bool = False
) -> list[str]:
    lines = [
        f"{name}: {type_text(tensor, with_layout=with_layout)} = {values_text(tensor, window)}"
        for name, tensor, window, _ in tensors[:MAX_TENSORS]
    ]
    if len(tensors) > MAX_TENSORS:
        lines.append(f"and {counted(len(tensors) - MAX_TENSORS, 'more tensor')}")
    return lines + [f"{name}: an empty list" for name in empty_lists(named)]


def _wrong_lines(failure: Failure) -> list[str]:
    """Wrong elements, other than the one that the message gives."""
    return [
        f"{place} is {scalar_text(wrong.actual, dtype_of(wrong, failure))}; "
        f"expected {clipped(wrong.allowed, 200)}"
        for wrong in failure.wrong[:MAX_WRONG]
        if (place := f"{wrong.output}{wrong.index or ''}") not in failure.message
    ]
