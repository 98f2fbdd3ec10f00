"""Whether outputs have the right count, shape, dtype and LoD."""

from collections.abc import Iterator

from opconform.backends.running.packing import Packed, Returned
from opconform.conformance.judging.judgement import Fault
from opconform.spec.elements import Formula
from opconform.spec.kernel import Formulas
from opconform.spec.named import members


def match_outputs(
    expected: Formulas, returned: Returned
) -> list[tuple[str, Formula, Packed]] | Fault:
    """Each output's name and formula, beside the array returned for it."""
    if len(expected) == 1:
        ((name, formula),) = expected.items()
        if type(formula) is Formula and type(returned) is tuple:
            return [(name, formula, returned)]
        returned = [returned]
    elif not isinstance(returned, list) or len(returned) != len(expected):
        wanted = f"a tuple ({', '.join(expected)})"
        return Fault("count", f"returned {_counted(returned)}; expected {wanted}")
    for (name, formulas), arrays in zip(expected.items(), returned, strict=True):
        if _counted(arrays) != _counted(formulas):
            return Fault("count", f"{name} is {_counted(arrays)}; expected {_counted(formulas)}")
    named: Iterator[tuple[str, Packed]] = members(dict(zip(expected, returned, strict=True)))
    return [(n, f, packed) for (n, f), (_, packed) in zip(members(expected), named, strict=True)]


def _counted(value: object) -> str:
    if not isinstance(value, list):
        return "one array"
    return "a nested list" if list in map(type, value) else f"a list of {len(value)}"


def form_fault(name: str, formula: Formula, packed: Packed) -> Fault | None:
    dtype, shape, _, _, lod = packed
    if shape != formula.shape:
        return Fault("shape", f"{name} has shape {list(shape)}; expected {list(formula.shape)}")
    if dtype != formula.dtype.name:
        return Fault("dtype", f"{name} has dtype {dtype}; expected {formula.dtype}")
    if lod is not None and lod != formula.lod:
        actual, wanted = ([list(level) for level in levels] for levels in (lod, formula.lod))
        return Fault("lod", f"{name} has LoD {actual}; expected {wanted}")
    return None
