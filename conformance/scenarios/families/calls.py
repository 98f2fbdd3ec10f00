"""A call of any kernel, built from what the annotations of its parameters say."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args, get_origin

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.axes import missing_axis
from opconform.conformance.scenarios.common import substitute
from opconform.spec.case import Case
from opconform.spec.dtypes import Scalar
from opconform.spec.errors import UsageError
from opconform.spec.indexing import Shape, with_entry
from opconform.spec.kernel import Kernel
from opconform.spec.parameters import AxisKind, Floats, Indices, Mask, Role
from opconform.spec.tensor import Tensor

# Usual epsilons, and sizes at which an attribute that is ignored or misplaced shows.
_FLOAT_ATTRIBUTES = (1e-5, 0.1, 1.0, 1e-6, 1e-3, 0.37)
_SHORT = 4


@dataclass
class Plan:
    """What a scenario decides of a call. The rest is drawn."""

    shape: Shape = ()  # of the first input, and of each other whose axes have no names
    axis: int = -1  # for an attribute that names one
    lengths: dict[str, int] = field(default_factory=dict)  # of named axes
    roles: Mapping[str, Role] = field(default_factory=dict)  # in the place of the kernel's own
    terms: int = 1  # of the longest sum
    # In the place of `make.tensor`, for data: from the input's number and its shape.
    data: Callable[[int, Shape], Tensor | None] = lambda *_: None


def call(make: Maker, plan: Plan) -> Case:
    kernel = make.kernel
    roles = {name: one.role for name, one in kernel.inputs.items()} | dict(plan.roles)
    first = next(iter(roles.values()))
    lengths, leading = dict(plan.lengths), plan.shape[: max(len(plan.shape) - len(first.names), 0)]
    lengths = dict(zip(reversed(first.names), reversed(plan.shape), strict=False)) | lengths

    def shape_of(role: Role) -> Shape:
        if role.axes is None and first.axes is not None:
            return shape_of(first)
        for name in role.names:
            if name not in lengths:
                lengths[name] = make.integer(1, _SHORT)
        return (leading if role.has_leading else ()) + tuple(lengths[name] for name in role.names)

    shapes = {name: shape_of(role) for name, role in roles.items()}
    main = next(iter(shapes.values()))
    attrs = {name: _attribute(make, name, len(main), plan.axis) for name in kernel.attributes}
    lengths |= {name: main[attrs[name]] for name in _single_axes(kernel) if main}

    def tensor(number: int, name: str) -> Tensor:
        role, shape = roles[name], shapes[name]
        if isinstance(role, Indices):
            return make.indices(shape, lengths[role.below], role.negative)
        if isinstance(role, Mask):
            return make.mask(shape)
        made = plan.data(number, shape) or make.tensor(shape, factors=2, terms=max(plan.terms, 1))
        if isinstance(role, Floats) and role.is_bounded:
            substitute([made], lambda _, value: made.dtype.cast(_into(role, value)))
        return made

    inputs: list[Tensor | list[Tensor] | None] = []
    for number, (name, one) in enumerate(kernel.inputs.items()):
        if one.is_optional and make.integer(0, 3) == 0:
            inputs.append(None)
        elif one.is_list:
            inputs.append([tensor(number, name) for _ in range(make.integer(1, _SHORT))])
        else:
            inputs.append(tensor(number, name))
    return make.case(*inputs, **attrs)


def any_axis(make: Maker, rank: int) -> int:
    """The last, unless the kernel has an attribute for it."""
    return -1 - make.integer(0, rank - 1) if make.kernel.axes and rank else -1


def with_line(make: Maker, length: int, others: Shape) -> Plan:
    """The axis that the kernel works along has a given length."""
    axis = any_axis(make, len(others) + 1)
    place = len(others) + 1 + axis
    return Plan((*others[:place], length, *others[place:]), axis, terms=length)


def give_invalid(suite: Suite, kernel: Kernel, valid: Callable[[Maker], Case]) -> None:
    """A scenario for each rule that the typed parameters bring."""
    rules = {rule.name for rule in kernel.rules}
    typed = {name: one.role for name, one in kernel.inputs.items() if not one.is_list}
    named = [name for name, role in typed.items() if role.axes is not None]
    pointing = [name for name, role in typed.items() if isinstance(role, Indices)]

    def changed(make: Maker, names: list[str], change: Callable[[Tensor], Tensor]) -> Case:
        case, name = valid(make), make.choice(names)
        if isinstance(tensor := case.inputs.get(name), Tensor):
            case.inputs = {**case.inputs, name: change(tensor)}
        return case

    def missing(make: Maker) -> Case:
        case, name = valid(make), make.choice(list(kernel.axes))
        axis = missing_axis(make, kernel.data_in(case.inputs)[0].rank)
        case.attrs[name] = axis if kernel.axes[name] is AxisKind.ONE else [axis]
        return case

    def repeated(make: Maker) -> Case:
        case = valid(make)
        for name in kernel.axes.keys() - _single_axes(kernel):
            case.attrs[name] = [*case.attrs[name], *case.attrs[name][:1]]
        return case

    def longer(make: Maker) -> Case:
        def lengthened(tensor: Tensor) -> Tensor:
            shape = with_entry(tensor.shape, tensor.rank - 1, (tensor.shape or (1,))[-1] + 1)
            data = [tensor.data[n % tensor.size] for n in range(math.prod(shape))]
            return Tensor(tensor.dtype, shape, data)

        # A length of 1 would broadcast in some libraries, and so is not invalid in all.
        case = changed(make, named, lengthened)
        lasts = [tensor.shape[-1:] for tensor in case.inputs.values() if isinstance(tensor, Tensor)]
        return valid(make) if (1,) in lasts else case

    def outside(make: Maker) -> Case:
        def pointed_out(tensor: Tensor) -> Tensor:
            data = list(tensor.data)
            data[make.integer(0, len(data) - 1)] = make.choice([1, -1]) * make.integer(
                1, 2 * _SHORT
            )
            return Tensor(tensor.dtype, tensor.shape, data)

        return changed(make, pointing, pointed_out)

    builders = {"axis_range": missing, "axis_distinct": repeated} if kernel.axes else {}
    builders |= {"shapes": longer} if named else {}
    builders |= {"index_range": outside} if pointing else {}
    for rule in sorted(rules & builders.keys()):
        suite.invalid(rule)(builders[rule])


def _single_axes(kernel: Kernel) -> list[str]:
    return [name for name, kind in kernel.axes.items() if kind is AxisKind.ONE]


def _attribute(make: Maker, name: str, rank: int, axis: int) -> Any:
    kernel, annotation = make.kernel, make.kernel.attributes[name]
    if name in kernel.axes:
        rank = max(rank, 1)
        axes = [max(axis, -rank)]
        if kernel.axes[name] is AxisKind.SEVERAL:
            others = [other for other in range(-rank, 0) if other not in axes]
            axes += make.sample(others, make.integer(0, len(others)))
        spelt = [one if make.boolean() else one + rank for one in axes]
        return spelt[0] if kernel.axes[name] is AxisKind.ONE else spelt
    if annotation is bool:
        return make.boolean()
    if annotation is int:
        return make.integer(1, _SHORT)
    if annotation is float:
        return make.choice(_FLOAT_ATTRIBUTES)
    if get_origin(annotation) is Literal:
        return make.choice(get_args(annotation))
    raise UsageError(
        f"a family cannot choose the attribute {name}. "
        "Annotate it as bool, int, float, Literal[...], Axis or Axes"
    )


def _into(domain: Floats, value: Scalar) -> Scalar:
    if not (value < domain.low or value > domain.high):
        return value
    span = domain.high - domain.low
    distance = abs(value) % span if math.isfinite(span) and math.isfinite(value) and span else 0
    distance = abs(value) if math.isinf(span) else distance
    return domain.low + distance if math.isfinite(domain.low) else domain.high - distance
