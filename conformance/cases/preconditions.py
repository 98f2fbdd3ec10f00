"""What the code under test takes: layouts, ranks, lengths of named axes and fixed attributes."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args, get_origin

from opconform.conformance.cases.json_numbers import attribute_from_json
from opconform.conformance.cases.layouts import parts_of
from opconform.conformance.cases.limits import MAX_ELEMENTS, MAX_LENGTH
from opconform.spec.case import Case
from opconform.spec.errors import UsageError, at, unknown
from opconform.spec.kernel import Kernel
from opconform.spec.members import flattened

Lengths: TypeAlias = Sequence[int]  # ascending, as a range or a tuple
ANY_LENGTH = range(MAX_LENGTH + 1)
# From each keyword to its option, which is also its setting.
OPTIONS = {"layouts": "layout", "ranks": "rank", "dims": "dim", "attrs": "attr", "shapes": "shape"}


class Unmet(Exception):
    """The case in the making cannot meet the preconditions and still be what its scenario means."""


@dataclass(frozen=True)
class Preconditions:
    """What is empty allows anything."""

    layouts: tuple[str, ...] = ()
    ranks: tuple[int, ...] = ()  # of the first input
    dims: Mapping[str, Lengths] = field(default_factory=dict, hash=False)
    attrs: Mapping[str, Any] = field(default_factory=dict, hash=False)
    # These add a scenario, and constrain no other.
    shapes: tuple[Mapping[str, int], ...] = field(default=(), hash=False)

    @cached_property
    def steers(self) -> bool:
        return bool(self.layouts or self.ranks or self.dims or self.attrs)

    def over(self, declared: "Preconditions") -> "Preconditions":
        """These, and whatever else a backend declares."""
        return Preconditions(
            self.layouts or declared.layouts,
            self.ranks or declared.ranks,
            {**declared.dims, **self.dims},
            {**declared.attrs, **self.attrs},
            self.shapes or declared.shapes,
        )

    def of(self, kernel: Kernel) -> "Preconditions":
        """Those that name the kernel's own axes and attributes."""
        axes = set(kernel.axis_names)
        own = replace(
            self,
            dims={name: lengths for name, lengths in self.dims.items() if name in axes},
            attrs={
                name: _attribute(kernel, name, value)
                for name, value in self.attrs.items()
                if name in kernel.attributes
            },
            shapes=tuple(shape for shape in self.shapes if shape.keys() <= axes),
        )
        for shape in own.shapes:
            with at(f"--shape {_shape_text(shape)}"):
                own._require_possible(kernel, shape)
        if own.dims:
            with at("--dim"):
                own._require_possible(kernel, {})
        return own

    def require_names_of(self, kernels: Sequence[Kernel]) -> None:
        """A name that none of the kernels has is a mistake."""
        whose = kernels[0].name if len(kernels) == 1 else "these kernels"
        axes = {name for kernel in kernels for name in kernel.axis_names}
        attributes = {name for kernel in kernels for name in kernel.attributes}
        for option, what, names, known in (
            ("--dim", "axis", self.dims, axes),
            ("--shape", "axis", [name for shape in self.shapes for name in shape], axes),
            ("--attr", "attribute", self.attrs, attributes),
        ):
            for name in (name for name in names if name not in known):
                if not known:
                    kind = "named axis" if what == "axis" else what
                    raise UsageError(f"{option} names {name!r}, and there is no {kind} in {whose}")
                raise UsageError(f"{option} for {whose}: {unknown(what, name, known)}")
        for shape in self.shapes:
            if not any(shape.keys() <= set(kernel.axis_names) for kernel in kernels):
                raise UsageError(f"no kernel has all the axes of --shape {_shape_text(shape)}")

    def cannot_be_met(self, kernel: Kernel) -> UsageError:
        names_axes = self.dims or self.shapes
        form = f" Naming an axis implies its plain form: {kernel.plain_form}." * bool(names_axes)
        asked = " ".join(self.options)
        return UsageError(f"no valid call of {kernel.name} was found that meets {asked}.{form}")

    def lengths_of(self, axis: str) -> Lengths:
        return (int(axis),) if axis.isdecimal() else self.dims.get(axis, ANY_LENGTH)

    def allows_layout(self, layout: str) -> bool:
        return not self.layouts or parts_of(layout)[0] in self.layouts

    def admits(self, case: Case, *, is_invalid: bool = False) -> bool:
        """In a case that `is_invalid`, the inputs need not agree on the length of an axis."""
        tensors = flattened(case.inputs)
        if self.ranks and not (tensors and tensors[0].rank in self.ranks):
            return False
        if self.dims:
            found = lengths_in(case)
            if found is None or not (is_invalid or len(dict(found)) == len(found)):
                return False
            if any(length not in self.lengths_of(axis) for axis, length in found):
                return False
        chosen = case.kernel.laid_out_by_caller(case.inputs)
        return all(self.allows_layout(tensor.layout) for tensor in chosen) and all(
            repr(case.attrs[name]) == repr(value) for name, value in self.attrs.items()
        )

    def written(self) -> dict[str, list[Any]]:
        """By keyword, the values of the options that say the same."""
        texts: dict[str, list[Any]] = {
            "layouts": list(self.layouts),
            "ranks": list(self.ranks),
            "dims": [f"{name}={_lengths_text(one)}" for name, one in sorted(self.dims.items())],
            "attrs": [f"{name}={json.dumps(one)}" for name, one in sorted(self.attrs.items())],
            "shapes": list(map(_shape_text, self.shapes)),
        }
        return {keyword: values for keyword, values in texts.items() if values}

    @property
    def options(self) -> list[str]:
        pairs = ((key, value) for key, values in self.written().items() for value in values)
        return [word for key, value in pairs for word in (f"--{OPTIONS[key]}", str(value))]

    def _require_possible(self, kernel: Kernel, shape: Mapping[str, int]) -> None:
        for axis, length in shape.items():
            if length not in (allowed := self.lengths_of(axis)):
                raise UsageError(f"it lies outside --dim {axis}={_lengths_text(allowed)}")
        first = kernel.plain_axes.get(next(iter(kernel.inputs)))
        if shape and self.ranks and first is not None and len(first) not in self.ranks:
            raise UsageError(f"--rank forbids the plain form of {kernel.name}: {kernel.plain_form}")
        for name, axes in kernel.plain_axes.items():
            least = [shape.get(axis, self.lengths_of(axis)[0] or 1) for axis in axes]
            if (size := math.prod(least)) > MAX_ELEMENTS:
                raise UsageError(
                    f"{name} would have {size:,} elements; the limit is {MAX_ELEMENTS:,}"
                )


def lengths_in(case: Case) -> list[tuple[str, int]] | None:
    """Each named axis with each length that it has. None unless the ranks are the plain form's."""
    found: list[tuple[str, int]] = []
    for name, axes in case.kernel.plain_axes.items():
        for tensor in flattened({name: case.inputs.get(name)}):
            if tensor.rank != len(axes):
                return None
            found += zip(axes, tensor.shape, strict=True)
    return list(dict.fromkeys(found))


def _attribute(kernel: Kernel, name: str, value: Any) -> Any:
    annotation = kernel.attributes[name]
    if get_origin(annotation) in (list, Sequence) and not isinstance(value, list):
        value = [value]
    with at(f"--attr {name} for {kernel.name}"):
        if get_origin(annotation) is Literal and value not in get_args(annotation):
            raise unknown("value", value, map(str, get_args(annotation)))
        return attribute_from_json(kernel, name, value)


def _lengths_text(lengths: Iterable[int]) -> str:
    if not isinstance(lengths, range):
        return ",".join(map(str, lengths))
    stop = "" if lengths.stop == ANY_LENGTH.stop else lengths.stop
    return f"{lengths.start}:{stop}" + f":{lengths.step}" * (lengths.step > 1)


def _shape_text(shape: Mapping[str, int]) -> str:
    return ",".join(f"{axis}={length}" for axis, length in shape.items())
