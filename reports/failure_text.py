"""One failure as plain text."""

from itertools import islice

from opconform.reports.records import Failure, Json
from opconform.reports.stored import calls_before, empty_lists, stored_tensors
from opconform.reports.tensor_text import attrs_text, scalar_text, type_text, values_text
from opconform.reports.text import clipped, counted, last_lines, printable

MAX_TENSORS = 6
MAX_WRONG = 3
MAX_CALLS = 2  # the last of those that came before
MAX_MESSAGE_LINES = 8
MAX_STDERR_LINES = 6
_LABEL_WIDTH = 10


def evidence_lines(failure: Failure) -> list[str]:
    """The message, the smallest input, and what was expected and returned, under labels."""
    case = failure.case
    # The first wrong element of each output is the one to show.
    focus = {wrong.output: wrong.index for wrong in reversed(failure.wrong)}
    sections = {
        "before": _earlier_lines(case),
        "input": _tensor_lines(case.get("inputs"), None),
        "attrs": [attrs_text(case["attrs"])] if case.get("attrs") else [],
        "expected": _tensor_lines(failure.expected, focus),
        "actual": _tensor_lines(failure.actual, focus),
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


def remarks(failure: Failure) -> list[str]:
    """What else is needed to understand the failure, in sentences."""
    said = []
    if failure.wrong_count > 1:
        said.append(f"{failure.wrong_count:,} elements are wrong.")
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
    for call in calls_before(case)[-MAX_CALLS:]:
        lines += _tensor_lines(call.inputs, None)
        lines += [attrs_text(call.attrs)] * (call.attrs != case.get("attrs", {}))
    return lines


def _tensor_lines(named: Json | None, focus: dict[str, list[int]] | None) -> list[str]:
    """Inputs have no focus, and state their layout even when it is the usual one."""
    tensors = stored_tensors(named)
    lines = [
        f"{name}: {type_text(tensor, with_layout=focus is None)}"
        f" = {values_text(tensor, (focus or {}).get(name, ()))}"
        for name, tensor in islice(tensors.items(), MAX_TENSORS)
    ]
    if len(tensors) > MAX_TENSORS:
        lines.append(f"and {counted(len(tensors) - MAX_TENSORS, 'more tensor')}")
    return lines + [f"{name}: an empty list" for name in empty_lists(named)]


def _wrong_lines(failure: Failure) -> list[str]:
    """Wrong elements, other than the one that the message gives."""
    return [
        f"{place} is {scalar_text(wrong.actual)}; expected {clipped(wrong.allowed, 200)}"
        for wrong in failure.wrong[:MAX_WRONG]
        if (place := f"{wrong.output}{wrong.index or ''}") not in failure.message
    ]
