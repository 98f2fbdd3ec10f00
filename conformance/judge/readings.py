"""Other ways in which a correct backend may read a case. An element is right under any of them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from opconform.conformance.cases.arrays import ArrayData, array_of
from opconform.conformance.judge.comparison import flushed_values, same_bytes
from opconform.spec.case import Case
from opconform.spec.dtypes import DType
from opconform.spec.formulas.formula import Output, Tree, elements_in
from opconform.spec.formulas.nodes import Condition, Element, Load, Node, Unrounded
from opconform.spec.formulas.reductions import Each, Extreme
from opconform.spec.formulas.substitution import rewritten
from opconform.spec.kernel import Formulas, Inputs
from opconform.spec.members import flattened, members
from opconform.spec.rules import InvalidInput, Unspecified
from opconform.spec.tensor import Tensor


def other_readings(
    case: Case, expected: Formulas, flushing: Collection[str]
) -> Iterator[dict[str, Output]]:
    """With subnormals as zeros, in the dtypes that it flushes, or with thresholds rounded."""
    for inputs, attrs in (
        (_flushed_inputs(case.inputs, flushing), case.attrs),
        (case.inputs, _flushed_attrs(case.attrs, expected, flushing)),
        (case.inputs, _rounded_attrs(case, expected)),
    ):
        if inputs is not None and attrs is not None:
            with suppress(InvalidInput, Unspecified):
                yield dict(members(case.kernel.formulas(inputs, attrs)))
    if case.kernel.family != "reference":  # whose library says how a number is converted
        rounded = {name: (one, _with_rounded_thresholds(one)) for name, one in members(expected)}
        yield {name: new for name, (old, new) in rounded.items() if new is not old}


def _flushed_inputs(inputs: Inputs, dtypes: Collection[str]) -> Inputs | None:
    flushed = {
        id(tensor): changed
        for tensor in (flattened(inputs) if dtypes else ())
        if tensor.dtype.name in dtypes and tensor.dtype.is_inexact and (changed := _flushed(tensor))
    }
    if not flushed:
        return None
    return {
        name: [flushed.get(id(one), one) for one in value]
        if isinstance(value, list)
        else flushed.get(id(value), value)
        for name, value in inputs.items()
    }


def _flushed(tensor: Tensor) -> Tensor | None:
    values = array_of(tensor.data, tensor.dtype)
    if same_bytes(flushed := flushed_values(values, tensor.dtype), values):
        return None
    return Tensor(tensor.dtype, tensor.shape, ArrayData(flushed), lod=tensor.lod)


def _flushed_attrs(
    attrs: Mapping[str, Any], expected: Formulas, dtypes: Collection[str]
) -> Mapping[str, Any] | None:
    """A number is flushed as it is converted to the dtype of the outputs."""
    outputs = {output.dtype for output in flattened(expected)} if dtypes and attrs else set()
    if len(outputs) != 1 or (dtype := outputs.pop()).name not in dtypes or not dtype.is_inexact:
        return None

    def flush(part: float) -> float:
        return part * 0 if abs(part) < dtype.smallest_normal else part

    flushed = {
        name: complex(flush(value.real), flush(value.imag))
        if isinstance(value, complex)
        else flush(value)
        for name, value in attrs.items()
        if isinstance(value, float | complex)
    }
    is_changed = any(repr(value) != repr(attrs[name]) for name, value in flushed.items())
    return {**attrs, **flushed} if is_changed else None


def _rounded_attrs(case: Case, expected: Formulas) -> Mapping[str, Any] | None:
    """An attribute that is compared may be rounded once, for all its uses.

    Python may work out other numbers from it, so the formula is traced anew.
    """
    floats = {name: value for name, value in case.attrs.items() if type(value) is float}
    if not floats or not (dtype := case.dtype) or not dtype.is_inexact:
        return None
    roots = [output.tree().root for output in flattened(expected) if not output.by_element]
    compared = [
        abs(operand)
        for node in elements_in(*roots)
        if isinstance(node, Condition)
        for operand in node.operands
        if type(operand) is float
    ]
    rounded = {name: dtype.round(value) for name, value in floats.items() if abs(value) in compared}
    return case.attrs | rounded if rounded else None


def _with_rounded_thresholds(output: Output) -> Output:
    """A radius allows for rounding a number in arithmetic, but not in a comparison."""
    if output.by_element:
        return output
    index, root = output.tree()
    rounded = rewritten(root, _rounded_operands)
    return output if rounded is root else Output(output, output.dtype, Tree(index, rounded))


def _rounded_operands(node: Node) -> tuple[Element, ...]:
    """A number is converted to the dtype of the input that it is compared with."""
    if isinstance(node, Condition) and (dtype := _floats_among(node)):
        return tuple(_rounded(operand, dtype) for operand in node.operands)
    return node.operands


def _floats_among(node: Node) -> DType | None:
    """The dtype of a float input whose value an operand has."""
    for one in node.operands:
        if type(one) is Load and one.tensor.dtype.kind == "float":
            return one.tensor.dtype
        if isinstance(one, Unrounded | Extreme | Each) and (dtype := _floats_among(one)):
            return dtype
    return None


def _rounded(operand: Element, dtype: DType) -> Element:
    is_changed = isinstance(operand, int | float) and dtype.round(operand) != operand
    return dtype.cast(operand) if is_changed else operand
