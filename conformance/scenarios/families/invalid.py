"""Calls that break the rules which typed parameters bring."""

import math
from collections.abc import Callable

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.preconditions import Unmet
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import with_wrong_out_grad
from opconform.conformance.scenarios.families.calls import single_axes
from opconform.conformance.scenarios.families.missing_axes import Missing, give_missing_axes
from opconform.spec.case import Case
from opconform.spec.dtypes import INT64
from opconform.spec.indexing import with_entry
from opconform.spec.kernel import Kernel
from opconform.spec.members import flattened
from opconform.spec.parameters import AxisKind, Indices, named_lengths
from opconform.spec.tensor import Tensor


def give_invalid(suite: Suite, kernel: Kernel, valid: Callable[[Maker], Case]) -> None:
    """A scenario for each rule that the typed parameters bring."""
    rules = {rule.name for rule in kernel.rules}
    typed = {name: one.role for name, one in kernel.inputs.items() if not one.is_list}
    named = [name for name, role in typed.items() if role.names]
    pointing = {name: role for name, role in typed.items() if isinstance(role, Indices)}

    def with_input(make: Maker, names: list[str]) -> tuple[Case, str, Tensor]:
        """A valid case, and one of those inputs, which has elements to change."""
        case, name = valid(make), make.choice(names)
        if not (isinstance(tensor := case.inputs.get(name), Tensor) and tensor.size):
            raise Unmet
        return case, name, tensor

    def out_of_range(make: Maker, missing: Missing) -> Case:
        case, name = valid(make), make.choice(list(kernel.axes))
        axis = missing(kernel.data_in(case.inputs)[0].rank)
        if kernel.axes[name] is AxisKind.ONE:
            case.attrs[name] = axis
        else:
            others = case.attrs[name][make.integer(0, 1) :]
            case.attrs[name] = list(make.with_length(tuple(others), axis))
        return case

    def repeated(make: Maker) -> Case:
        case = valid(make)
        rank = kernel.data_in(case.inputs)[0].rank
        for name in kernel.axes.keys() - single_axes(kernel):
            axis = make.choice(case.attrs[name])
            again = make.choice([axis, axis + rank if axis < 0 else axis - rank])
            case.attrs[name] = [*case.attrs[name][: make.choice([None, -1])], again]
        return case

    def longer(make: Maker) -> Case:
        case, name, tensor = with_input(make, named)
        shape = tensor.shape or (1,)
        axis = len(shape) - make.integer(1, len(shape))
        shape = with_entry(shape, axis, shape[axis] + 1)
        data = [tensor.data[n % tensor.size] for n in range(math.prod(shape))]
        case.inputs = {**case.inputs, name: Tensor(tensor.dtype, shape, data)}
        return case

    def outside(make: Maker, missing: Missing) -> Case:
        case, name, tensor = with_input(make, list(pointing))
        data, index = list(tensor.data), missing(_length_of(case, pointing[name].below))
        data[make.integer(0, len(data) - 1)] = index
        dtype = tensor.dtype if tensor.dtype.lowest <= index <= tensor.dtype.largest else INT64
        case.inputs = {**case.inputs, name: Tensor(dtype, tensor.shape, data)}
        return case

    if kernel.axes:
        give_missing_axes(suite, "axis_range", out_of_range)
    if pointing:
        give_missing_axes(suite, "index_range", outside)
    builders: dict[str, Callable[[Maker], Case]] = {}
    builders |= {"axis_distinct": repeated} if kernel.axes else {}
    builders |= {"shapes": longer} if named else {}
    builders |= {"out_grad_shape": with_wrong_out_grad(valid)} if "out_grad" in typed else {}
    for rule in sorted(rules & builders.keys()):
        suite.invalid(rule)(builders[rule])


def _length_of(case: Case, axis: str) -> int:
    """Of a named axis, or of the one that an attribute of that name gives."""
    if axis in case.kernel.axes:
        return int(flattened(case.inputs)[0].shape[case.attrs[axis]])
    if (length := named_lengths(case.kernel.typed_in(case.inputs), None).get(axis)) is None:
        raise Unmet
    return length
