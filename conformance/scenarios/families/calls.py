"""A call of any kernel, built from what the annotations of its parameters say."""

import math
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias, get_args, get_origin

from opconform.conformance.cases.choices import LARGE
from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import ANY_RANK, allowed_lengths, folded, in_allowed_rank
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import substitute
from opconform.spec.case import Case
from opconform.spec.dtypes import Scalar
from opconform.spec.errors import UsageError
from opconform.spec.indexing import Shape
from opconform.spec.kernel import Kernel
from opconform.spec.parameters import AxisKind, Floats, Indices, Mask, Role
from opconform.spec.registry import dialects_of, shipped
from opconform.spec.tensor import Tensor

# Usual epsilons, and sizes at which an attribute that is ignored or misplaced shows.
_FLOAT_ATTRIBUTES = (1e-5, 0.1, 1.0, 1e-6, 1e-3, 0.37)
SHORT = 4
_IGNORED_ONE_IN = 5  # labels
# Where most steps overflow, a nested formula allows nearly anything, and so checks nothing.
OVERFLOWING = ("huge", "tiny_and_huge")


@dataclass
class CallPlan:
    """What a scenario decides of a call. The rest is drawn."""

    shape: Shape = ()  # of the first input, and of each other whose axes have no names
    axis: int = -1  # for an attribute that names one
    lengths: dict[str, int] = field(default_factory=dict)  # of named axes
    shapes: dict[str, Shape] = field(default_factory=dict)  # of inputs, whatever their names say
    attrs: dict[str, Any] = field(default_factory=dict)
    roles: Mapping[str, Role] = field(default_factory=dict)  # in the place of the kernel's own
    terms: int = 1  # of the longest sum
    ranks: Collection[int] = ANY_RANK  # that the scenario is about, for preconditions to keep to
    may_omit: bool = True  # optional inputs
    # In the place of `make.tensor`, for data: from the input's number and its shape.
    data: Callable[[int, Shape], Tensor | None] = lambda *_: None


PlanBuilder: TypeAlias = Callable[[Maker, CallPlan], Case]


class _Own(NamedTuple):
    build: PlanBuilder
    without: Collection[str] = ()
    copies: bool | None = None
    renamed: Mapping[str, str] | None = None


_own: dict[Kernel, _Own] = {}


def builds(
    *kernels: str | Kernel, without: Collection[str] = (), copies: bool | None = None
) -> Callable[[PlanBuilder], PlanBuilder]:
    """Register how some kernels and their dialects complete a plan of their family.

    A name is that of a shipped kernel. Register before its scenarios are first asked for.
    They go `without` the scenarios that do not suit them. One that `copies` needs fewer values.
    """

    def register(build: PlanBuilder) -> PlanBuilder:
        for one in kernels:
            kernel = shipped(one)[0] if isinstance(one, str) else one
            _own.update(dict.fromkeys([kernel, *dialects_of(kernel)], _Own(build, without, copies)))
        return build

    return register


def differs(
    *kernels: Kernel, without: Collection[str] = (), renamed: Mapping[str, str] | None = None
) -> None:
    """Some kernels go without scenarios of their family, or have other names for them.

    A name is part of cell ids, so a kernel that is older than its family keeps its own.
    """
    for kernel in kernels:
        own = _own.get(kernel, _Own(typed_call))
        _own[kernel] = own._replace(without=[*own.without, *without], renamed=renamed)


def suite_of(kernel: Kernel, *, copies: bool = False, without: Collection[str] = ()) -> Suite:
    own = _own.get(kernel, _Own(typed_call))
    data = [one.role for one in kernel.inputs.values() if one.is_data]
    if data and not any(admits(role, math.inf) or admits(role, -math.inf) for role in data):
        without = [*without, "infinity", "special_mix"]  # of which `nan` and `signed_zero` are left
    copies = copies if own.copies is None else own.copies
    return Suite.of(kernel, copies=copies, without=[*without, *own.without], renamed=own.renamed)


def admits(role: Role, value: float) -> bool:
    return not isinstance(role, Floats) or not (value < role.low or value > role.high)


def first_role(kernel: Kernel) -> Role:
    return next(iter(kernel.inputs.values())).role if kernel.inputs else Role()


def steer(make: Maker, plan: CallPlan) -> None:
    """Bring a plan within the preconditions. One that is within them stays as it is."""
    given = make.preconditions
    if not given.steers:
        return
    plan.attrs |= deepcopy(given.attrs)
    first = next(iter(make.kernel.inputs), None)
    if first is None or first in plan.shapes:
        return
    role, shape, axis = plan.roles.get(first, first_role(make.kernel)), plan.shape, plan.axis
    if role.has_leading:
        lacking = role.names[: max(len(role.names) - len(shape), 0)]
        drawn = (plan.lengths.get(name, make.integer(1, SHORT)) for name in lacking)
        shape, axis = in_allowed_rank(make, (*drawn, *shape), axis, plan.ranks)
    if given.dims:
        axes = make.kernel.plain_axes[first] if shape else []
        wanted = dict(zip(axes, folded(shape, len(axes)), strict=False)) | plan.lengths
        lengths = allowed_lengths(make, wanted)
        plan.lengths = {name: lengths[name] for name in plan.lengths}
        shape = tuple(lengths[name] for name in axes)
    if shape and plan.shape and plan.terms >= (line := _line(plan.shape, plan.axis)):
        plan.terms = max(plan.terms + _line(shape, axis) - line, 1)
    plan.shape, plan.axis = shape, axis


def _line(shape: Shape, axis: int) -> int:
    return shape[max(axis, -len(shape))]


def call(make: Maker, plan: CallPlan) -> Case:
    steer(make, plan)
    return (_own[make.kernel].build if make.kernel in _own else typed_call)(make, plan)


def typed_call(make: Maker, plan: CallPlan) -> Case:
    steer(make, plan)
    kernel, make.most_listed = make.kernel, LARGE
    roles = {name: one.role for name, one in kernel.inputs.items()} | dict(plan.roles)
    first, given = next(iter(roles.values())), plan.shape
    if given and first.names and not first.has_leading:
        given = folded(given, len(first.names))
    leading = given[: max(len(given) - len(first.names), 0)]
    lengths = dict(zip(reversed(first.names), reversed(given), strict=False)) | plan.lengths
    lengths |= {n: int(n) for role in roles.values() for n in role.names if n.isdecimal()}

    def shape_of(role: Role) -> Shape:
        role = first if role.axes is None and first.axes is not None else role
        for name in role.names:
            if name not in lengths:
                lengths[name] = make.integer(1, SHORT)
        return (leading if role.has_leading else ()) + tuple(lengths[name] for name in role.names)

    if make.preconditions.dims:
        plain = dict(zip(next(iter(kernel.plain_axes.values())), given, strict=False))
        named = dict.fromkeys(name for role in roles.values() for name in role.names)
        drawn = {name: make.integer(1, SHORT) for name in named if name not in plain | lengths}
        lengths = allowed_lengths(make, drawn | plain | lengths)
    shapes = {name: shape_of(role) for name, role in roles.items()} | plan.shapes
    main = next(iter(shapes.values()))
    attrs = {
        name: plan.attrs[name]
        if name in plan.attrs
        else _attribute(make, name, len(main), plan.axis)
        for name in kernel.attributes
    }
    lengths |= {name: main[attrs[name]] for name in single_axes(kernel) if main}
    terms = max(plan.terms, 1)
    for name in kernel.axes.keys() - single_axes(kernel) if terms > 1 else ():
        terms = math.prod([main[axis] or 1 for axis in attrs[name]])

    def tensor(number: int, name: str) -> Tensor:
        role, shape = roles[name], shapes[name]
        if isinstance(role, Indices):
            indices = make.indices(shape, lengths[role.below], role.negative)
            if isinstance(role.unless, int):
                ignore_some(make, indices, role.unless)
            return indices
        if isinstance(role, Mask):
            return make.mask(shape)
        made = plan.data(number, shape) or make.tensor(shape, factors=2, terms=terms)
        if (
            isinstance(role, Floats)
            and role.is_bounded
            and not made.lies_within(role.low, role.high)
        ):
            substitute([made], lambda _, value: made.dtype.cast(_into(role, value)))
        return made

    inputs: list[Tensor | list[Tensor] | None] = []
    for number, (name, one) in enumerate(kernel.inputs.items()):
        if one.is_optional and plan.may_omit and make.integer(0, 3) == 0:
            inputs.append(None)
        elif one.is_list:
            inputs.append([tensor(number, name) for _ in range(make.integer(1, SHORT))])
        else:
            inputs.append(tensor(number, name))
    return make.case(*inputs, **attrs)


def ignore_some(make: Maker, labels: Tensor, ignored: int) -> None:
    turn = make.integer(0, _IGNORED_ONE_IN - 1)
    substitute([labels], lambda n, label: label if (n + turn + 1) % _IGNORED_ONE_IN else ignored)


def any_axis(make: Maker, rank: int) -> int:
    """The last, unless the kernel has an attribute for it."""
    return -1 - make.integer(0, rank - 1) if make.kernel.axes and rank else -1


def with_line(make: Maker, length: int, others: Shape) -> CallPlan:
    """The axis that the kernel works along has a given length."""
    axis = any_axis(make, len(others) + 1)
    place = len(others) + 1 + axis
    return CallPlan((*others[:place], length, *others[place:]), axis, terms=length)


def single_axes(kernel: Kernel) -> list[str]:
    return [name for name, kind in kernel.axes.items() if kind is AxisKind.ONE]


def _attribute(make: Maker, name: str, rank: int, axis: int) -> Any:
    kernel, annotation = make.kernel, make.kernel.attributes[name]
    if name in kernel.axes:
        rank = max(rank, 1)
        axes = [max(axis, -rank)]
        if kernel.axes[name] is AxisKind.SEVERAL:
            others = [other for other in range(-rank, 0) if other not in axes]
            axes += make.sample(others, make.choice([0, make.integer(0, len(others))]))
        spelt = [one if make.boolean() else one + rank for one in axes]
        return spelt[0] if kernel.axes[name] is AxisKind.ONE else spelt
    if name in kernel.usual:
        return make.choice(kernel.usual[name])
    if annotation is bool:
        return make.boolean()
    if annotation is int:
        return make.integer(1, SHORT)
    if annotation is float:
        return make.choice(_FLOAT_ATTRIBUTES)
    if get_origin(annotation) is Literal:
        return make.choice(get_args(annotation))
    raise UsageError(
        f"a family cannot choose the attribute {name}. "
        "Annotate it as bool, int, float, Literal[...], Axis or Axes"
    )


def _into(domain: Floats, value: Scalar) -> Scalar:
    if admits(domain, value):
        return value
    value = value if math.isfinite(value) else math.copysign(1, value)
    if admits(domain, value):
        return value
    distance = abs(value) % (domain.high - domain.low or math.inf)
    if abs(domain.low) <= abs(domain.high):
        return min(domain.low + distance, domain.high)
    return domain.high - distance
