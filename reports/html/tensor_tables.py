"""Tensors as tables: a row for each index of the leading axes, and the last axis across."""

from dataclasses import dataclass
from html import escape
from itertools import zip_longest

from markupsafe import Markup

from opconform.reports.failure_text import MAX_TENSORS
from opconform.reports.records import Failure, Json, Window
from opconform.reports.shown import Shown, shown_inputs, shown_outputs
from opconform.reports.stored import empty_lists
from opconform.reports.tensor_text import scalar_text, type_text, values_text
from opconform.reports.text import counted, printable
from opconform.spec.indexing import index_at


@dataclass
class Drawing:
    name: str
    about: str
    table: Markup | None = None
    note: str = ""


def draw_inputs(named: Json | None, windows: dict[str, Window] | None = None) -> list[Drawing]:
    inputs = shown_inputs(named, windows)
    drawings = [_draw(one, with_layout=True) for one in inputs[:MAX_TENSORS]]
    return drawings + _undrawn(named, len(inputs))


def draw_outputs(failure: Failure) -> dict[str, list[Drawing]]:
    """The expected and the actual outputs, marked where they are wrong or differ."""
    expected, actual = shown_outputs(failure, "expected"), shown_outputs(failure, "actual")

    def drawn(own: list[Shown], named: Json | None, other: list[Shown]) -> list[Drawing]:
        counterparts = {(one.name, *one.tensor.shape): one.window for one in other}
        return [
            _draw(one, counterparts.get((one.name, *one.tensor.shape))) for one in own[:MAX_TENSORS]
        ] + _undrawn(named, len(own))

    return {
        "expected": drawn(expected, failure.expected, actual),
        "actual": drawn(actual, failure.actual, expected),
    }


def _undrawn(named: Json | None, count: int) -> list[Drawing]:
    more = [Drawing("", f"and {counted(count - MAX_TENSORS, 'more tensor')}")]
    empty = [Drawing(name, "an empty list") for name in empty_lists(named)]
    return empty + (more if count > MAX_TENSORS else [])


def _draw(shown: Shown, counterpart: Window | None = None, *, with_layout: bool = False) -> Drawing:
    name, tensor, window, is_wrong = shown
    about = type_text(tensor, with_layout=with_layout)
    if not tensor.size or not window or not window.rows:
        return Drawing(name, about, note=values_text(tensor) if tensor.size else "no elements")
    leading = tuple(tensor.shape[:-1])
    parts = ["<table>"]
    if tensor.shape:
        columns = range(window.column, window.column + len(window.rows[0]))
        parts += ["<tr>", "<th>" * bool(leading), *(f"<th>{column}" for column in columns)]
    rows = (one.rows if one else [] for one in (window, is_wrong, counterpart))
    for row, (values, marks, others) in enumerate(zip_longest(*rows, fillvalue=[]), window.row):
        parts.append(f"<tr><th>{','.join(map(str, index_at(row, leading)))}" if leading else "<tr>")
        for value, mark, other in zip_longest(values, marks, others):
            text = escape(scalar_text(value, tensor.dtype))
            if mark:
                parts.append(f"<td class=wrong><mark>{text}</mark>")
            elif None not in (value, other) and repr(value) != repr(other):
                parts.append(f"<td class=differs>{text}")
            else:
                parts.append(f"<td>{text}")
    count = sum(map(len, window.rows))
    note = f"{count} of {tensor.size:,} elements" if count < tensor.size else ""
    return Drawing(name, about, Markup(printable("".join(parts)) + "</table>"), note)
