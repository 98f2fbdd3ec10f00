"""Cases that differ only in their values, as one case with one more axis.

A small case costs little more to judge than the calls of NumPy, so a batch costs as much as one.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

from opconform.conformance.judge.flat import is_flat
from opconform.spec.case import Case
from opconform.spec.dtypes import Scalar
from opconform.spec.errors import UsageError
from opconform.spec.formulas.formula import Formula, Output, Reference, Tree, elements_in
from opconform.spec.formulas.nodes import Load, Place, Untraceable, Variable
from opconform.spec.indexing import Shape
from opconform.spec.members import flattened
from opconform.spec.rules import Unspecified
from opconform.spec.tensor import Lod, Tensor


class _Unread(Sequence[Scalar]):
    """In the place of data. A definition that reads it holds for one case alone."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, position: Any) -> NoReturn:
        raise Untraceable("the definition depends on the values")


class _Member(Tensor):
    """The tensor of whichever case a variable stands for."""

    def __init__(self, stack: Tensor, which: Variable, lod: Lod = ()) -> None:
        super().__init__(stack.dtype, stack.shape[1:], _Unread(stack.size // which.length), lod=lod)
        self._stack, self._which = stack, which

    def load(self, index: Place) -> Load:
        return Load(self._stack, (self._which, *index))

    def reshaped(self, shape: Shape) -> Tensor:
        return _Member(self._stack.reshaped((self._which.length, *shape)), self._which)


def batch_key(case: Case) -> object:
    """Equal for cases of one kernel that can be in one batch."""
    tensors = [(tensor.shape, tensor.dtype, tensor.lod) for tensor in flattened(case.inputs)]
    counts = [(name, type(one) is list and len(one)) for name, one in case.inputs.items()]
    return tensors, counts, repr(case.attrs), case.accumulate  # repr tells -0.0 from 0.0


def stacked_outputs(cases: Sequence[Case]) -> list[Output] | None:
    """Each output of all the cases, along a new first axis.

    None if the definition reads values, or if a formula nests: those demand equality only where all
    the values are small integers, and another case's must not weaken that.
    """
    first, which = cases[0], Variable(len(cases))
    if first.kernel.family == "reference":  # whose tracer looks at the values
        return None
    columns = zip(*(flattened(case.inputs) for case in cases), strict=True)

    def member(like: Tensor) -> Tensor:
        data = [value for tensor in next(columns) for value in tensor.data]
        return _Member(Tensor(like.dtype, (len(cases), *like.shape), data), which, like.lod)

    inputs = {
        name: list(map(member, value)) if isinstance(value, list) else member(value)
        for name, value in first.inputs.items()
    }
    try:
        outputs = flattened(first.kernel.formulas(inputs, first.attrs))
    except (Untraceable, Unspecified, UsageError):
        return None
    if any(one.by_element or not is_flat(one.tree().root, one.dtype) for one in outputs):
        return None
    # An index may be read from another formula, whose tree has no variable for the case.
    if any(isinstance(one, Reference) for one in elements_in(*(o.tree().root for o in outputs))):
        return None
    stacked = []
    for output in outputs:
        index, root = output.tree()
        formula = Formula((len(cases), *output.shape), output.element)
        stacked.append(Output(formula, output.dtype, Tree((which, *index), root)))
    return stacked
