"""Tensors as tables: a row for each index of the leading axes, and the last axis across."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from markupsafe import Markup

from opconform.reports.records import Failure, Json
from opconform.reports.stored import StoredTensor, empty_lists, stored_tensors
from opconform.reports.tensor_text import (
    flat_position,
    scalar_text,
    type_text,
    values_text,
    window,
)
from opconform.reports.text import counted, printable
from opconform.spec.indexing import index_at

MAX_ROWS = 8
MAX_COLUMNS = 10
MAX_TENSORS = 6


@dataclass
class Drawing:
    name: str
    about: str
    table: Markup | None = None
    note: str = ""


def draw_inputs(named: Json | None) -> list[Drawing]:
    tensors = stored_tensors(named)
    drawings = [
        _draw(name, tensors[name], type_text(tensors[name], with_layout=True))
        for name in list(tensors)[:MAX_TENSORS]
    ]
    return drawings + _undrawn(named, len(tensors))


def draw_outputs(failure: Failure, named: Json | None, other: Json | None) -> list[Drawing]:
    """Expected or actual outputs, marked where they are wrong or differ from the other side's."""
    tensors, counterparts = stored_tensors(named), stored_tensors(other)
    blamed = {wrong.output for wrong in failure.wrong}
    names = sorted(tensors, key=lambda name: name not in blamed)[:MAX_TENSORS]
    drawings = [
        _draw(
            name,
            tensor,
            type_text(tensor, with_layout=False),
            [wrong.index for wrong in failure.wrong if wrong.output == name],
            counterparts.get(name),
        )
        for name, tensor in tensors.items()
        if name in names
    ]
    return drawings + _undrawn(named, len(tensors))


def _undrawn(named: Json | None, count: int) -> list[Drawing]:
    more = [Drawing("", f"and {counted(count - MAX_TENSORS, 'more tensor')}")]
    empty = [Drawing(name, "an empty list") for name in empty_lists(named)]
    return empty + (more if count > MAX_TENSORS else [])


def _draw(
    name: str,
    tensor: StoredTensor,
    about: str,
    wrong_indices: Sequence[list[int]] = (),
    counterpart: StoredTensor | None = None,
) -> Drawing:
    if not tensor.data:
        return Drawing(name, about, note=values_text(tensor) if tensor.size else "no elements")
    wrong = [p for index in wrong_indices if (p := flat_position(tensor, index)) is not None]
    *leading, width = tensor.shape or [1]
    focus_row, focus_column = divmod(wrong[0] if wrong else 0, width)
    rows = window(tensor.size // width, focus_row, MAX_ROWS)
    columns = window(width, focus_column, MAX_COLUMNS)
    other = counterpart.data if counterpart and counterpart.shape == tensor.shape else None

    parts = ["<table>"]
    if tensor.shape:
        parts += ["<tr>", "<th>" * bool(leading), *(f"<th>{column}" for column in columns)]
    for row in rows:
        parts.append("<tr>")
        if leading:
            parts.append(f"<th>{','.join(map(str, index_at(row, tuple(leading))))}")
        for position in (row * width + column for column in columns):
            text = scalar_text(tensor.data[position])
            if position in wrong:
                parts.append(f"<td class=wrong><mark>{escape(text)}</mark>")
            elif other and text != scalar_text(other[position]):
                parts.append(f"<td class=differs>{escape(text)}")
            else:
                parts.append(f"<td>{escape(text)}")
    shown = len(rows) * len(columns)
    note = f"{shown} of {tensor.size:,} elements" if shown < tensor.size else ""
    return Drawing(name, about, Markup(printable("".join(parts)) + "</table>"), note)
