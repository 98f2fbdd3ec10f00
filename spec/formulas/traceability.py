"""Whether a user's formula means the same when it is traced as when it is called for each index."""

import dis
import functools
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType

from opconform.spec.formulas.formula import Formula, Reference
from opconform.spec.formulas.functions import Function
from opconform.spec.formulas.nodes import Element, Node, Where
from opconform.spec.formulas.reductions import Each, Extreme, Mean, Total

_NEED_A_TREE = (Each, Extreme, Function, Mean, Reference, Total, Where)
_MAX_DEPTH = 100  # the interpreters recurse

# Code with these can tell a node from a number without an error, and would trace wrongly.
_INSPECTING_NAMES = {"getattr", "hasattr", "isinstance", "repr", "str", "type"}
_INSPECTING_OPCODES = {dis.opmap["PUSH_EXC_INFO"], dis.opmap["MATCH_CLASS"]}


def elements_in(*roots: Element) -> Iterator[Element]:
    """The roots and all their operands, through the formulas that they read. Each comes once."""
    left, seen = list(roots), set()
    while left:
        if id(element := left.pop()) not in seen:
            seen.add(id(element))
            yield element
            if isinstance(element, Node):
                left += element.operands
                left += [element.tree.root] if isinstance(element, Reference) else []


def reason_to_distrust(formula: Formula) -> str | None:
    """Why the tree that a formula gave cannot stand for it. Raises for an operand that is none."""
    root = formula.tree().root
    elements = list(elements_in(root))
    for element in elements:
        if not isinstance(element, Node) and not hasattr(element, "imag"):
            raise TypeError(f"an operand is a {type(element).__name__}. Unpack several with *")
    if any(isinstance(element, _NEED_A_TREE) for element in elements):
        return None
    if _depth(root) > _MAX_DEPTH:
        return "it nests too deeply"
    return "it asks for types or catches errors" if _inspects(formula.element, set()) else None


def _depth(root: Element) -> int:
    level, depth = [root], 0
    while level:
        below = {id(one): one for node in level if isinstance(node, Node) for one in node.operands}
        level, depth = list(below.values()), depth + 1
    return depth


def _inspects(function: object, seen: set[int]) -> bool:
    """Whether a function, or a user's that it can reach, asks for types or catches errors."""
    if isinstance(function, functools.partial):
        return any(_inspects(one, seen) for one in (function.func, *function.args))
    if isinstance(function, Formula):
        return _inspects(function.element, seen)
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType) or id(function) in seen:
        return False
    seen.add(id(function))
    names, reached = _names_in(function.__code__), []
    if not function.__globals__.get("__name__", "").startswith("opconform."):
        if names & _INSPECTING_NAMES:
            return True
        reached = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is not yet assigned
            reached.append(cell.cell_contents)
    return any(_inspects(one, seen) for one in reached)


def _names_in(code: CodeType) -> set[str]:
    """Those that some code and the functions in it use. A handler or a class pattern is `type`."""
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    names = set(code.co_names).union(*inner)
    return names if _INSPECTING_OPCODES.isdisjoint(code.co_code[::2]) else names | {"type"}
