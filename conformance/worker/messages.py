"""What goes to a worker for one call, and what comes back.

Those of which each case has one are Structs, which pickle several times as fast as named tuples.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct

from opconform.conformance.cases.packed import Packed, PackedInputs
from opconform.reports.records import Digests, Kind

# Arrays, nested as the kernel returned them.
Returned: TypeAlias = "Packed | list[Returned]"


class Symptom(NamedTuple):
    """One way in which one call went wrong."""

    kind: Kind
    message: str


class Call(NamedTuple):
    """One that comes before a case, and may have another dtype than its cell."""

    inputs: PackedInputs
    attrs: dict[str, Any]
    outputs: PackedInputs
    dtype: str | None
    is_checked: bool  # whether its symptoms count. Those of other calls have cells of their own.


class Request(Struct, frozen=True):
    kernel: str
    inputs: PackedInputs
    attrs: dict[str, Any]
    outputs: PackedInputs  # those expected, without content. Invalid input has none.
    before: Sequence[Call] = ()


class Batch(NamedTuple):
    """A function, and the items to apply it to."""

    function: Callable[..., Any]
    items: Sequence[Any]
    max_growth: float  # bytes, after which the worker asks to be replaced
    seconds: float  # that one item may take


class Answers(NamedTuple):
    results: list[Any]  # for the first items of a batch, or all
    is_spent: bool  # whether the worker must be replaced
    code_files: Digests  # that the backend read for the first time
    warnings: list[str]  # that it gave for the first time


class Reply(Struct, frozen=True):
    returned: "Returned | None"
    symptoms: Sequence[Symptom] = ()  # those that show without the reference
    excluded: str | None = None  # why the backend declined the case
