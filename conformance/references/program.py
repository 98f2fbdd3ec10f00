"""The steps that a torch function took for some shapes, which hold for any values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from opconform.conformance.references.array import Array, Operand, as_array
from opconform.conformance.references.errors import raised, untraceable
from opconform.conformance.references.storage import Geometry, Storage
from opconform.spec.dtypes import FLOAT64, DType
from opconform.spec.formulas.nodes import Untraceable

# From an operator's arguments, with arrays for its tensors, to its result or a list of them.
Translation: TypeAlias = Callable[..., "Operand | list[Array]"]


class View(NamedTuple):
    """A tensor, as a part of a storage."""

    storage: int
    geometry: Geometry
    dtype: DType


class Step(NamedTuple):
    translate: Translation
    arguments: Sequence[object]  # with views for tensors
    keywords: Mapping[str, object]
    results: Sequence[View | None]
    # torch's decompositions widen to float32 what no kernel narrows.
    is_users: bool
    name: str
    line: str


@dataclass
class Program:
    given: str  # the inputs, for a message
    inputs: list[View] = field(default_factory=list)
    constants: list[tuple[View, Array]] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[View] = field(default_factory=list)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        given = [*zip(self.inputs, inputs, strict=True), *self.constants]
        storages = {view.storage: Storage(array, view.geometry) for view, array in given}
        for step in self.steps:
            try:
                _take(step, storages)
            except Untraceable as reason:
                raise untraceable(step.line, step.name, reason) from None
            except IndexError as error:
                raise raised(step.line, self.given, error) from None
        return [storages[view.storage].read(view.geometry) for view in self.outputs]


def _take(step: Step, storages: dict[int, Storage]) -> None:
    first = next(view for view in step.results if view)

    def read(argument: object) -> object:
        if isinstance(argument, View):
            array = storages[argument.storage].read(argument.geometry)
            was_rounded = step.is_users or first.dtype is FLOAT64
            return array.widened_for(first.dtype) if was_rounded else array
        return list(map(read, argument)) if isinstance(argument, list) else argument

    keywords = {key: read(value) for key, value in step.keywords.items()}
    found = step.translate(*map(read, step.arguments), **keywords)
    for view, result in zip(
        step.results, found if isinstance(found, list) else [found], strict=True
    ):
        if view is None:
            continue
        array = as_array(result).fitted(view.geometry.shape).typed(view.dtype)
        if view is first:  # The others, such as the places of a pool's maxima, are often unused.
            array.formula.tree()
        if view.storage in storages:
            storages[view.storage].write(view.geometry, array)
        else:
            storages[view.storage] = Storage(array, view.geometry)
