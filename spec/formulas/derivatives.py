"""The gradients of formulas, as formulas, in reverse mode.

Each input, each formula that is read, and each reduction is a source. Its gradient adds up what
comes back from the places that read it.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from typing import NamedTuple

from opconform.spec.dtypes import FLOAT16
from opconform.spec.formulas.formula import (
    Formula,
    Intermediate,
    Output,
    Reference,
    Tree,
    elements_in,
    index_under,
)
from opconform.spec.formulas.functions import Function
from opconform.spec.formulas.nodes import (
    Condition,
    Coordinate,
    Element,
    Load,
    Node,
    Product,
    Quotient,
    Sum,
    Variable,
    Where,
    is_plain,
)
from opconform.spec.formulas.order import Ordered, Ranked
from opconform.spec.formulas.readers import Linear, Readers
from opconform.spec.formulas.reductions import (
    Contraction,
    Each,
    Extreme,
    Mean,
    Part,
    Side,
    Total,
    each,
    each_index,
    variables_in,
)
from opconform.spec.formulas.slopes import NotDifferentiable, if_it_wins, passed_on
from opconform.spec.formulas.steps import Computed, Stored
from opconform.spec.formulas.substitution import substituted
from opconform.spec.indexing import Index, Shape
from opconform.spec.tensor import Tensor

_OPPOSITE: dict[Side, Side] = {"before": "after", "after": "before", "without": "without"}


@dataclass(frozen=True, eq=False)
class _Flow:
    """The gradient of a node, at each value of some variables at which all conditions hold."""

    value: Element
    variables: tuple[Variable, ...]
    conditions: tuple[Element, ...] = ()
    is_contracted: bool = False  # whether the node is a factor of a Contraction's term


class _Read(NamedTuple):
    """What comes back from one place that reads a source."""

    flow: _Flow
    place: Sequence[Element]
    shape: Shape  # that the source is read under


@dataclass(eq=False)
class _Source:
    shape: Shape
    index: Sequence[Variable | int] = ()  # the variables of its root
    root: Element = 0
    reads: list[_Read] = field(default_factory=list)

    def gradient(self) -> Formula:
        def element(index: Index) -> Element:
            parts = [
                _collected(read.flow, read.place, index_under(index, self.shape, read.shape))
                for read in self.reads
            ]
            return Total(*parts) if len(parts) > 1 else parts[0] if parts else 0

        return Formula(self.shape, element)


def gradients_of(
    outputs: Sequence[Output], out_grads: Sequence[Tensor], variables: Sequence[Tensor]
) -> list[Formula]:
    """One for each of the variables, no two of which may share the object that holds their data."""
    if untraced := next(filter(None, (output.untraced for output in outputs)), None):
        raise NotDifferentiable(f"its formula cannot be traced ({untraced})")
    trees = [output.tree() for output in outputs]
    sweep = _Sweep(variables, [tree.root for tree in trees])
    for (index, root), out_grad in zip(trees, out_grads, strict=True):
        sweep.enter(root, _Flow(out_grad.load(index), _variables_among(index)))
    sweep.finish()
    return [_as_output(sweep.inputs[id(one.data)].gradient(), one, out_grads) for one in variables]


class _Sweep:
    def __init__(self, variables: Sequence[Tensor], roots: Sequence[Element]) -> None:
        self.inputs = {id(one.data): _Source(one.shape) for one in variables}
        self._roots = roots
        self._inner: dict[int, _Source] = {}  # by the id of a tree or of a reduction
        self._active: dict[int, bool] = {}

    def finish(self) -> None:
        """Each source passes its gradient on once all that read it have."""
        readers_first = TopologicalSorter[int]()
        for node in elements_in(*self._roots):
            for operand in node.operands if isinstance(node, Node) else ():
                readers_first.add(id(operand), id(node))
            if isinstance(node, Reference):
                readers_first.add(id(node.tree), id(node))
                readers_first.add(id(node.tree.root), id(node.tree))
        for key in readers_first.static_order():
            if (source := self._inner.get(key)) and 0 not in source.shape:
                formula = source.gradient()
                index, root = formula.tree()
                own = tuple(source.index)
                value = (
                    substituted(root, dict(zip(map(id, index), own, strict=True)))
                    if is_plain(root)
                    else Intermediate(formula, own)
                )
                self.enter(source.root, _Flow(value, _variables_among(own)))

    def enter(self, root: Element, flow: _Flow) -> None:
        if not (isinstance(root, Node) and _is_reduction(root) and self._is_active(root)):
            self._pass(root, flow)
            return
        for place, operand in enumerate(root.operands):
            if self._is_active(operand):
                self._pass(*_of_terms(root, place, flow))

    def _is_active(self, node: Element) -> bool:
        """Whether a gradient can reach a variable through it."""
        if not isinstance(node, Node) or isinstance(node, Condition | Coordinate):
            return False
        if type(node) is Load:
            return id(node.tensor.data) in self.inputs
        if isinstance(node, Ordered) and type(node) is not Ranked:
            return False
        if id(node) not in self._active:
            below = [node.tree.root] if isinstance(node, Reference) else node.operands
            self._active[id(node)] = any(map(self._is_active, below))
        return self._active[id(node)]

    def _pass(self, node: Element, flow: _Flow) -> None:
        if not (isinstance(node, Node) and self._is_active(node)):
            return
        if type(node) is Load:
            source = self.inputs[id(node.tensor.data)]
            source.reads.append(_Read(flow, node.operands, node.tensor.shape))
        elif isinstance(node, Reference):
            source = self._inner.setdefault(id(node.tree), _Source(node.shape, *node.tree))
            source.reads.append(_Read(flow, node.operands, node.shape))
        elif _is_reduction(node):
            used = variables_in(node, {})
            index = [one for one in flow.variables if id(one) in used]
            shape = tuple(one.length for one in index)
            source = self._inner.setdefault(id(node), _Source(shape, index, node))
            source.reads.append(_Read(flow, source.index, source.shape))
        elif type(node) is Where:
            for conditions, branch in _branches(node):
                self._pass(branch, replace(flow, conditions=flow.conditions + conditions))
        else:
            for place, operand in enumerate(node.operands):
                if not self._is_active(operand):
                    continue
                if (value := passed_on(node, place, flow.value)) is not None:
                    self._pass(operand, replace(flow, value=value))


def _is_reduction(node: Node) -> bool:
    return isinstance(node, Mean) or any(isinstance(one, Each | Part) for one in node.operands)


def _variables_among(index: Sequence[Element]) -> tuple[Variable, ...]:
    return tuple(one for one in index if isinstance(one, Variable))


def _branches(node: Where) -> Iterator[tuple[tuple[Element, ...], Element]]:
    *pairs, otherwise = node.operands
    passed: tuple[Element, ...] = ()
    for condition, branch in zip(pairs[::2], pairs[1::2], strict=True):
        yield (*passed, condition), branch
        passed = (*passed, Condition(operator.eq, condition, 0))
    yield passed, otherwise


def _of_terms(node: Node, place: int, flow: _Flow) -> tuple[Element, _Flow]:
    """What an operand of a reduction stands for, and the gradient of that."""
    operand, g = node.operands[place], flow.value
    if isinstance(node, Ordered):
        raise NotDifferentiable("it sorts")
    if isinstance(node, Product):
        raise NotDifferentiable("it multiplies along an axis")
    if isinstance(operand, Part):
        if not isinstance(node, Sum):
            raise NotDifferentiable("it has a running step other than a sum")
        return operand.line.term, _of_running_sum(operand, flow)
    term, others = operand, node.operands[:place] + node.operands[place + 1 :]
    if isinstance(operand, Each):
        term, own = operand.term, operand.variable
        flow = replace(flow, variables=flow.variables + _variables_among([own]))
        if operand.length > 1:
            line = each(operand.length, lambda k: substituted(term, {id(own): k}))
            others = (*others, line.without(own))
    if isinstance(node, Mean):
        g = Quotient(g, sum(one.length if type(one) is Each else 1 for one in node.operands))
    elif isinstance(node, Extreme):
        g = if_it_wins(node, term, others, g)
    return term, replace(flow, value=g, is_contracted=isinstance(node, Contraction))


def _of_running_sum(part: Part, flow: _Flow) -> _Flow:
    """Where the sum ends at an index, give or take a number, its gradient runs the other way."""
    own = part.line.variable
    place, variables = Linear.of(part.place), flow.variables + _variables_among([own])
    match place.terms:
        case [(1, Variable() as end)] if id(end) not in variables_in(part.line, {}):
            line = each(end.length, lambda i: substituted(flow.value, {id(end): i}))
            total = Total(Part(_OPPOSITE[part.side], line, own - place.number))
            return _Flow(total, tuple(one for one in variables if one is not end))
    is_among = {"before": operator.lt, "after": operator.gt, "without": operator.ne}[part.side]
    return _Flow(flow.value, variables, (Condition(is_among, own, part.place),))


def _collected(flow: _Flow, read: Sequence[Element], target: Index) -> Element:
    """The sum of a flow over all values of its variables at which it reads the target."""
    readers = Readers(flow.variables, read, target)
    value = substituted(flow.value, readers.values)
    conditions = [*readers.conditions, *(substituted(c, readers.values) for c in flow.conditions)]
    free = set(map(id, readers.free))
    inner = [one for one in conditions if variables_in(one, {}) & free]
    outer = [one for one in conditions if not variables_in(one, {}) & free]
    factors = value.operands if flow.is_contracted and type(value) is Product else ()
    is_contracted = len(factors) == 2
    if not (free or is_contracted):
        return _only_where(outer, value)
    term = _factors_where(inner, *factors) if is_contracted else _only_where(inner, value)
    terms = each_index(
        tuple(one.length for one in readers.free),
        lambda at: substituted(term, dict(zip(map(id, readers.free), at, strict=True))),
    )
    return _only_where(outer, Contraction(terms) if is_contracted else Total(terms))


def _only_where(conditions: Sequence[Element], value: Element) -> Element:
    """Each may rely on those before it to keep its indices inside."""
    for condition in reversed(conditions):
        if isinstance(condition, Node):
            value = Where(condition, value, 0)
        elif not condition:
            value = 0
    return value


def _factors_where(conditions: Sequence[Element], first: Element, second: Element) -> Element:
    """The second factor gains no variable, which would spoil the speed of a matrix product."""
    own = [one for one in conditions if variables_in(one, {}) <= variables_in(second, {})]
    return Product(_only_where(conditions, first), _only_where(own, second))


def _as_output(formula: Formula, like: Tensor, out_grads: Sequence[Tensor]) -> Formula:
    """Where the exact value is not finite there is no derivative, and any result is allowed."""
    index, root = formula.tree()
    if is_plain(root):
        return formula
    if any(isinstance(one, Quotient | Function) for one in elements_in(root)):
        root = Sum(root, Product(0, root))  # which turns the infinity of a pole into NaN
        if like.dtype is FLOAT16:
            root = Sum(root, _lost_to_underflow(out_grads))
    return Output(formula, like.dtype, Tree(index, Computed(root, like.dtype, may_lose_nan=True)))


def _lost_to_underflow(out_grads: Sequence[Tensor]) -> Element:
    """Zero, give or take the error of a saved subnormal output times a difference of out_grads."""
    largest = max((abs(value) for one in out_grads for value in one.extremes()), default=0)
    tiny = FLOAT16.smallest_subnormal / 4
    return Product(Sum(Stored(tiny), -tiny), 2 * largest)
