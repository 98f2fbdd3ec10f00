"""Annotations that say what a parameter takes. Each brings its rule, and tells how to make one.

    def embed(
        table: Annotated[Tensor, Floats("words cols")],
        tokens: Annotated[Tensor, Indices("... length", below="words")],
    ) -> Formula:

Axes with one name have one length, and "..." stands for any number of leading axes. A number
is a fixed length, and "" is a tensor of rank 0.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from functools import cached_property
from types import NoneType
from typing import Annotated, NamedTuple, NewType, TypeAlias, get_args, get_origin

from opconform.spec.dtypes import BOOL, INT32, INT64
from opconform.spec.errors import UsageError
from opconform.spec.rules import InvalidInput, Rule, Unspecified
from opconform.spec.tensor import Tensor

LEADING = "..."

AXIS_RANGE = Rule("axis_range", "Each axis lies in -rank..rank-1.")
AXIS_DISTINCT = Rule("axis_distinct", "No axis is named twice, under either of its numbers.")
INDEX_RANGE = Rule("index_range", "Each index lies within the axis that it points into.")


class AxisKind(Enum):
    ONE = "one"
    SEVERAL = "several"


# The value of a keyword-only parameter.
Attribute: TypeAlias = "complex | str | Sequence[Attribute] | None"
Attributes: TypeAlias = Mapping[str, Attribute]

# Axes of the first input. Negative ones count from the end, and the definition gets them resolved.
Axis: TypeAlias = Annotated[int, AxisKind.ONE]
Axes: TypeAlias = Annotated[Sequence[int], AxisKind.SEVERAL]
# For the height and the width. A case file may give one number for both.
Pair = NewType("Pair", list[int])


class Usually:
    """The values to try for an attribute, the simplest first: Annotated[float, Usually(0, 1)]."""

    def __init__(self, *values: Attribute) -> None:
        self.values = values


@dataclass(frozen=True)
class Role:
    """What a tensor is for. Without `axes` it may have any shape."""

    axes: str | None = None

    def __post_init__(self) -> None:
        if not all(name.isidentifier() or name.isdecimal() for name in self.names):
            raise UsageError(f'{self.axes!r} is not a list of axes such as "... rows cols"')

    @cached_property
    def has_leading(self) -> bool:
        return self.axes is None or self.axes.split()[:1] == [LEADING]

    @cached_property
    def names(self) -> list[str]:
        """Of the axes after the leading ones. That of a fixed length is the number."""
        return (self.axes or "").split()[self.has_leading :]


@dataclass(frozen=True)
class Floats(Role):
    """Data, in the dtype of the case. A value outside low..high is unspecified."""

    _: KW_ONLY
    low: float = -math.inf
    high: float = math.inf

    @property
    def is_bounded(self) -> bool:
        return self.low > -math.inf or self.high < math.inf


def finite(axes: str | None = None) -> Floats:
    """Data in which an infinity is unspecified."""
    return Floats(axes, low=-sys.float_info.max, high=sys.float_info.max)


Finite = Annotated[Tensor, finite("...")]


@dataclass(frozen=True)
class Indices(Role):
    """int32 or int64 values below the length of a named axis, or of the one that an Axis names."""

    _: KW_ONLY
    below: str
    negative: bool = False  # whether they may also count from the end. If not, that is unspecified.
    unless: str | int | None = None  # a value that they may have too, or the attribute that is one


@dataclass(frozen=True)
class Mask(Role):
    """Values of dtype bool."""


class Input(NamedTuple):
    """A tensor parameter, as its annotation describes it."""

    role: Role
    is_list: bool
    is_optional: bool

    @property
    def is_data(self) -> bool:
        return not isinstance(self.role, Indices | Mask)


def input_from(annotation: object) -> Input:
    role, is_optional = Role(), False
    while get_origin(annotation) is Annotated or NoneType in get_args(annotation):
        inner, *more = sorted(get_args(annotation), key=lambda part: part is NoneType)
        role = next((part for part in more if isinstance(part, Role)), role)
        annotation, is_optional = inner, is_optional or NoneType in more
    return Input(role, annotation == list[Tensor], is_optional)


def shapes_rule(roles: Mapping[str, Role]) -> Rule | None:
    """Inputs that share a named axis must agree. Any other shape is only unspecified."""
    names = [name for role in roles.values() for name in role.names if not name.isdecimal()]
    said = [
        f"{name} has the shape [{', '.join(role.axes.split())}]"
        for name, role in roles.items()
        if role.axes is not None
    ]
    return Rule("shapes", f"{'; '.join(said)}.") if len(set(names)) < len(names) else None


def named_lengths(typed: Sequence[tuple[str, Role, Tensor]], rule: Rule | None) -> dict[str, int]:
    """The length of each named axis. The shapes must agree with their names."""
    shapes = [(role, tensor.shape) for _, role, tensor in typed if role.axes is not None]

    def misfit(*, may_broadcast: bool) -> Exception:
        if rule and not may_broadcast and all(0 not in shape for _, shape in shapes):
            return InvalidInput(rule)
        return Unspecified("a shape does not fit its axes")

    lengths: dict[str, int] = {}
    leading = set()
    for role, shape in shapes:
        split = len(shape) - len(role.names)
        if split < 0 or (split and not role.has_leading):
            raise misfit(may_broadcast=True)
        if role.has_leading:
            leading.add(shape[:split])
        for name, length in zip(role.names, shape[split:], strict=True):
            if name.isdecimal() and length != int(name):
                raise misfit(may_broadcast=True)
            if lengths.setdefault(name, length) != length:
                low, high = sorted([lengths[name], length])
                raise misfit(may_broadcast=low > 0 and high % low == 0)
    if len(leading) > 1:
        raise misfit(may_broadcast=False)
    return lengths


def resolved_axes(axes: Sequence[int], rank: int) -> list[int]:
    if rank == 0 and axes and set(axes) <= {0, -1}:
        raise Unspecified("some libraries give rank 0 an axis, and others do not")
    AXIS_RANGE.require(all(-rank <= axis < rank for axis in axes))
    resolved = [axis % rank for axis in axes]
    AXIS_DISTINCT.require(len(set(resolved)) == len(resolved))
    return resolved


def require_values(
    name: str, tensor: Tensor, role: Role, lengths: Mapping[str, int], attrs: Attributes
) -> None:
    """The dtype and the domain that go with a role."""
    if isinstance(role, Mask) and tensor.dtype is not BOOL:
        raise Unspecified(f"{name} is not bool")
    if isinstance(role, Indices):
        if tensor.dtype not in (INT32, INT64):
            raise Unspecified(f"{name} is neither int32 nor int64")
        length = lengths[role.below]
        spared = attrs[role.unless] if isinstance(role.unless, str) else role.unless
        used = tensor.extremes() if spared is None else set(tensor.data) - {spared}
        INDEX_RANGE.require(all(-length <= index < length for index in used))
        if not role.negative and min(used, default=0) < 0:
            raise Unspecified(f"{name} counts from the end, which only some libraries allow")
    if isinstance(role, Floats) and role.is_bounded and not tensor.lies_within(role.low, role.high):
        raise Unspecified(f"{name} has a value outside its domain")
