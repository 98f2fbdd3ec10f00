"""The tensors of a failure, each with the part of it that is worth showing."""

from dataclasses import replace
from typing import Literal, NamedTuple

from opconform.reports.records import Failure, Json, Window
from opconform.reports.stored import StoredTensor, stored_tensors
from opconform.reports.windows import flat_position, window_around


class Shown(NamedTuple):
    name: str
    tensor: StoredTensor
    window: Window | None  # None where the record does not hold the values themselves
    is_wrong: Window | None = None  # of the same elements


def shown_inputs(named: Json | None, windows: dict[str, Window] | None = None) -> list[Shown]:
    return [
        Shown(name, tensor, (windows or {}).get(name) or _window_of(tensor, []))
        for name, tensor in stored_tensors(named).items()
    ]


def shown_outputs(failure: Failure, side: Literal["expected", "actual"]) -> list[Shown]:
    """Those with wrong elements come first."""
    stored = stored_tensors(getattr(failure, side))
    shown = {}
    for spread in failure.spreads:
        tensor = stored.get(spread.output) or StoredTensor(spread.dtype, spread.shape)
        # Stored values are exact, and those of a window only near.
        window = _refilled(getattr(spread, side), tensor)
        shown[spread.output] = Shown(spread.output, tensor, window, spread.is_wrong)
    blamed = {wrong.output for wrong in failure.wrong}
    for name in sorted(stored, key=lambda name: name not in blamed):
        tensor = stored[name]
        indices = [wrong.index for wrong in failure.wrong if wrong.output == name]
        focus, wrong = next(iter(indices), []), {flat_position(tensor.shape, i) for i in indices}
        marks = window_around(tensor.shape, focus, wrong.__contains__) if tensor.size else None
        shown.setdefault(name, Shown(name, tensor, _window_of(tensor, focus), marks))
    return list(shown.values())


def _window_of(tensor: StoredTensor, focus: list[int]) -> Window | None:
    return window_around(tensor.shape, focus, tensor.data.__getitem__) if tensor.data else None


def _refilled(window: Window, tensor: StoredTensor) -> Window:
    if not tensor.data:
        return window
    width = tensor.shape[-1] if tensor.shape else 1
    starts = [(window.row + step) * width + window.column for step in range(len(window.rows))]
    rows = [tensor.data[at : at + len(row)] for at, row in zip(starts, window.rows, strict=True)]
    return replace(window, rows=rows)
