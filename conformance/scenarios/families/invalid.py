"""Calls that break the rules which typed parameters bring."""

import math
from collections.abc import Callable

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.common import with_wrong_out_grad
from opconform.conformance.scenarios.families.calls import SHORT, single_axes
from opconform.conformance.scenarios.families.missing_axes import Missing, give_missing_axes
from opconform.spec.case import Case
from opconform.spec.indexing import with_entry
from opconform.spec.kernel import Kernel
from opconform.spec.parameters import AxisKind, Indices
from opconform.spec.tensor import Tensor


def give_invalid(suite: Suite, kernel: Kernel, valid: Callable[[Maker], Case]) -> None:
    """A scenario for each rule that the typed parameters bring."""
    rules = {rule.name for rule in kernel.rules}
    typed = {name: one.role for name, one in kernel.inputs.items() if not one.is_list}
    named = [name for name, role in typed.items() if role.names]
    pointing = [name for name, role in typed.items() if isinstance(role, Indices)]

    def changed(make: Maker, names: list[str], change: Callable[[Tensor], Tensor]) -> Case:
        case, name = valid(make), make.choice(names)
        if isinstance(tensor := case.inputs.get(name), Tensor):
            case.inputs = {**case.inputs, name: change(tensor)}
        return case

    def out_of_range(make: Maker, missing: Missing) -> Case:
        case, name = valid(make), make.choice(list(kernel.axes))
        axis = missing(kernel.data_in(case.inputs)[0].rank)
        case.attrs[name] = (
            axis if kernel.axes[name] is AxisKind.ONE else [axis, *case.attrs[name][1:]]
        )
        return case

    def repeated(make: Maker) -> Case:
        case = valid(make)
        for name in kernel.axes.keys() - single_axes(kernel):
            case.attrs[name] = [*case.attrs[name][: make.choice([None, -1])], case.attrs[name][0]]
        return case

    def longer(make: Maker) -> Case:
        def lengthened(tensor: Tensor) -> Tensor:
            shape = with_entry(tensor.shape, tensor.rank - 1, (tensor.shape or (1,))[-1] + 1)
            data = [tensor.data[n % tensor.size] for n in range(math.prod(shape))]
            return Tensor(tensor.dtype, shape, data)

        return changed(make, named, lengthened)

    def outside(make: Maker) -> Case:
        def pointed_out(tensor: Tensor) -> Tensor:
            data = list(tensor.data)
            data[make.integer(0, len(data) - 1)] = make.choice([1, -1]) * make.integer(1, 2 * SHORT)
            return Tensor(tensor.dtype, tensor.shape, data)

        return changed(make, pointing, pointed_out)

    if kernel.axes:
        give_missing_axes(suite, "axis_range", out_of_range)
    builders: dict[str, Callable[[Maker], Case]] = {}
    builders |= {"axis_distinct": repeated} if kernel.axes else {}
    builders |= {"shapes": longer} if named else {}
    builders |= {"index_range": outside} if pointing else {}
    builders |= {"out_grad_shape": with_wrong_out_grad(valid)} if "out_grad" in typed else {}
    for rule in sorted(rules & builders.keys()):
        suite.invalid(rule)(builders[rule])
