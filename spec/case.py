"""One call of a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from opconform.spec.dtypes import DType, dtype_named
from opconform.spec.kernel import Formulas, Inputs, Kernel
from opconform.spec.members import flattened
from opconform.spec.rules import InvalidInput, Rule, Unspecified

Expectation: TypeAlias = Formulas | Rule  # the rule is the one that an invalid case breaks


@dataclass(slots=True)
class Case:
    """A kernel, its input tensors in call order, and its attributes."""

    kernel: Kernel
    inputs: Inputs
    attrs: dict[str, Any]
    # Holds 16-bit sums to the accuracy of accumulating in this dtype.
    accumulate: DType | None = None
    # The inputs of a call made just before, with the same attributes. It exposes kept state.
    previous: Inputs | None = None
    # Calls of the same kernel to make before that, in order.
    earlier: Sequence["Case"] = ()
    # How often the call is made. Each result must be right, which exposes races.
    calls: int = 1
    # Those that dealt its large values. A record uses them to store the values in little room.
    seeds: Sequence[bytes] = field(default=(), compare=False, repr=False, kw_only=True)

    def calls_before(self) -> Sequence["Case"]:
        if self.previous is None:
            return self.earlier
        return [*self.earlier, Case(self.kernel, self.previous, self.attrs, seeds=self.seeds)]

    def formulas(self) -> Formulas:
        return self.kernel.formulas(self.inputs, self.attrs)

    @property
    def size(self) -> int:
        """The number of input elements."""
        return sum([len(tensor.data) for tensor in flattened(self.inputs)])

    @property
    def dtype(self) -> DType | None:
        """That of the data among its inputs, or else the one that an attribute names."""
        for tensor in self.kernel.data_in(self.inputs):
            return tensor.dtype
        return dtype_named(self.attrs["dtype"]) if "dtype" in self.attrs else None


def is_valid(case: Case) -> bool:
    """Whether the spec gives it a result."""
    try:
        case.formulas()
    except (InvalidInput, Unspecified):
        return False
    return True


def expectation_of(case: Case) -> Expectation:
    """Raises Unspecified for a case that has none."""
    try:
        return case.formulas()
    except InvalidInput as invalid:
        return invalid.rule
