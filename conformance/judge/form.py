"""Whether outputs have the right count, shape, dtype and LoD."""

from typing import cast

from opconform.conformance.cases.packed import Packed
from opconform.conformance.worker.messages import Returned, Symptom
from opconform.spec.formulas.formula import Output
from opconform.spec.kernel import Formulas
from opconform.spec.members import members


def match_outputs(
    expected: Formulas, returned: Returned
) -> list[tuple[str, Output, Packed]] | Symptom:
    """Each output's name and formula, beside the array returned for it."""
    if len(expected) == 1:
        returned = [returned]
    elif not isinstance(returned, list) or len(returned) != len(expected):
        wanted = f"a tuple ({', '.join(expected)})"
        return Symptom("count", f"returned {_counted(returned)}; expected {wanted}")
    matched = []
    for (name, formulas), arrays in zip(expected.items(), returned, strict=True):
        if type(formulas) is Output and type(arrays) is Packed:
            matched.append((name, formulas, arrays))
        elif _counted(arrays) == _counted(formulas):
            pairs = zip(members({name: formulas}), cast(list[Packed], arrays), strict=True)
            matched += [(member, formula, packed) for (member, formula), packed in pairs]
        else:
            return Symptom("count", f"{name} is {_counted(arrays)}; expected {_counted(formulas)}")
    return matched


def _counted(value: object) -> str:
    if not isinstance(value, list):
        return "one array"
    return "a nested list" if list in map(type, value) else f"a list of {len(value)}"


def form_symptom(name: str, formula: Output, packed: Packed) -> Symptom | None:
    dtype, shape, lod = packed.dtype, packed.shape, packed.lod
    if shape != formula.shape:
        return Symptom("shape", f"{name} has shape {list(shape)}; expected {list(formula.shape)}")
    if dtype != formula.dtype.name:
        return Symptom("dtype", f"{name} has dtype {dtype}; expected {formula.dtype}")
    if lod is not None and lod != formula.lod:
        actual, wanted = ([list(level) for level in levels] for levels in (lod, formula.lod))
        return Symptom("lod", f"{name} has LoD {actual}; expected {wanted}")
    return None
