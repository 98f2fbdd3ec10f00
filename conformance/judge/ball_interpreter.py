"""Evaluates a nested formula on arrays, to a ball for each element."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, TypeAlias, cast

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.judge import ball_choices as choices
from opconform.conformance.judge import ball_reductions as reductions
from opconform.conformance.judge import boxes
from opconform.conformance.judge.ball_functions import apply
from opconform.conformance.judge.ball_pairs import apply_to_pair
from opconform.conformance.judge.ball_products import product
from opconform.conformance.judge.ball_reductions import Terms
from opconform.conformance.judge.balls import Arithmetic, Ball, Sign, arithmetic_for, rounded_again
from opconform.conformance.judge.comparison import union
from opconform.conformance.judge.flat import fits
from opconform.conformance.judge.pieces import Piece
from opconform.conformance.judge.scope import Coordinates, Scope, is_regular
from opconform.conformance.judge.walk import CHUNK, Walk
from opconform.spec.dtypes import INTEGERS, DType
from opconform.spec.formulas.evaluation import undefined
from opconform.spec.formulas.formula import Intermediate, Reference, elements_in
from opconform.spec.formulas.functions import Function
from opconform.spec.formulas.nodes import (
    Absolute,
    Conjugate,
    Element,
    Floor,
    Load,
    Nearest,
    Negative,
    Node,
    Product,
    Quotient,
    Sum,
    Unrounded,
    Where,
    is_plain,
)
from opconform.spec.formulas.order import PlaceOfWinner, Ranked
from opconform.spec.formulas.reductions import Contraction, Each, Extreme, Least, Mean, Part
from opconform.spec.formulas.steps import Cast, Computed, QuotientByNumber, StepwiseProduct, Stored
from opconform.spec.formulas.uncertain import Either, Uncertain
from opconform.spec.indexing import Shape

_PASSED_ON = (Reference, Unrounded, Where)  # whose values were held to the range where they arose
_INEXACT_STEPS = (Function, Quotient, Mean, Stored)
_SEVERAL = frozenset([Each, Part])
_WORTH_KEEPING = 2**12  # terms of a reduction, over the whole of its scope
_LONG_LINE = 2**5  # elements


class BallInterpreter:
    """It goes through the regions of one output, and keeps the lines that they share."""

    def __init__(self, walk: Walk, arithmetic: Arithmetic) -> None:
        self._walk = walk
        self._arithmetic = arithmetic
        self._safe = arithmetic.stored.largest / 2  # a magnitude that cannot overflow
        self._last: dict[object, tuple[object, object, Ball]] = {}  # of each reduction
        self._room = CHUNK  # elements, for the reductions that stay
        self._boxes: dict[int, boxes.Box] = {}  # by the id of a tree or a tensor
        self._others: dict[DType, BallInterpreter] = {}

    def result(self, root: Element, scope: Scope) -> Ball:
        """A function of an input is a kernel of its own, which cannot go round an overflow."""
        if type(root) is Computed:
            return self._computed(root, scope)
        if isinstance(root, Function) and is_one_step(root):
            return self._function(root, scope, is_alone=True)
        if isinstance(root, QuotientByNumber) and is_one_step(root):
            return self._by_number(root, scope, is_alone=True)
        return self.ball(root, scope)

    def _computed(self, node: Computed, scope: Scope) -> Ball:
        own = self._arithmetic
        if node.dtype not in self._others:
            arithmetic = arithmetic_for(node.dtype, own.precision, own.keeps_whole)
            self._others[node.dtype] = BallInterpreter(self._walk, arithmetic)
        ball = self._others[node.dtype].result(node.operands[0], scope)
        if node.may_lose_nan and not ball.is_finite:
            ball = ball.like(ball.centre, ball.radius, ball.sign)
            ball.wild = union(ball.wild, np.isnan(ball.centre))
        return ball

    def _operand(self, element: Element, scope: Scope) -> Ball:
        if (ball := scope.operands.get(id(element))) is None:
            kind: type = type(element)
            ball = _step_for(kind)(self, element, scope)
            if not (ball.top <= self._safe or isinstance(element, _PASSED_ON) or ball.is_exact):
                ball = self._arithmetic.held(ball)
            scope.operands[id(element)] = ball
        return ball

    def ball(self, element: Element, scope: Scope) -> Ball:
        kind: type = type(element)
        return _step_for(kind)(self, element, scope)

    def _number(self, value: complex, scope: Scope) -> Ball:
        return _constant(self._arithmetic, value, repr(value))

    def _plain(self, node: Node, scope: Scope) -> Ball:
        return _given(self._arithmetic, node, self._walk.plain(node, scope))

    def _negative(self, node: Negative, scope: Scope) -> Ball:
        return self._operand(node.operands[0], scope).negated()

    def _loaded(self, node: Load, scope: Scope) -> Ball:
        """Inputs are converted once, along whichever axes they are then read."""
        if id(node) in scope.loads:
            return self._plain(node, scope)
        tensor, rank = node.tensor, scope.rank
        index, fit = self._located(node, tensor.shape, scope)
        if fit is None:
            return _given(self._arithmetic, node, self._walk.loaded(tensor, index, rank))
        box = self._boxes.get(id(tensor))
        if box is None or box.sides != fit.sides:
            values = self._walk.loaded(tensor, fit.sides, len(fit.axes) or 1)
            box = boxes.Box(fit.sides, _given(self._arithmetic, node, values))
            if values.size <= CHUNK:  # to bound the memory
                self._boxes[id(tensor)] = box
        return box.along(fit.axes, rank)

    def _located(
        self, node: Load | Reference, shape: Shape, scope: Scope
    ) -> tuple[tuple[Coordinates, ...], boxes.Fit | None]:
        """The index that is read, which most often has only variables and numbers."""
        if (fit := boxes.fit_of(index := scope.bound(node.operands), shape)) is None:
            fit = boxes.fit_of(index := self._walk.index_of(node, scope), shape)
        return index, fit

    def _stored(self, node: Stored, scope: Scope) -> Ball:
        dtype = node.dtype if type(node) is Cast else None
        return self._arithmetic.narrowed(self._operand(node.operands[0], scope), dtype)

    def _ranked(self, node: Ranked, scope: Scope) -> Ball:
        return self._arithmetic.given(self._walk.plain(node, scope), is_held=True)

    def _winner(self, node: PlaceOfWinner, scope: Scope) -> Ball:
        piece = self._walk.whole_line(node, scope)
        return choices.winner(self._arithmetic, piece, self._operand(piece.term, piece.scope))

    def _either(self, node: Either | Uncertain, scope: Scope) -> Ball:
        condition, *options = node.operands if type(node) is Either else (node, 1, 0)
        balls = (self._operand(one, scope) for one in options)
        return choices.choose(self._arithmetic, self._decision(condition, scope), *balls)

    def _where(self, node: Where, scope: Scope) -> Ball:
        if node.is_plain:
            return self._plain(node, scope)
        branches = self._walk.branches(node, scope)
        options = [(at, self._operand(one, inner)) for at, one, inner in branches]
        return self._arithmetic.chosen(options)

    def _sum(self, node: Sum, scope: Scope) -> Ball:
        if not _is_pair(node):
            return self._reduced_once(node, scope)
        first, second = node.operands
        combine = self._arithmetic.add
        if type(second) is Negative:
            combine, (second,) = self._arithmetic.subtract, second.operands
        return combine(self._operand(first, scope), self._operand(second, scope))

    def _product(self, node: Node, scope: Scope) -> Ball:
        arithmetic = self._arithmetic
        if not node.operands or not _SEVERAL.isdisjoint(map(type, node.operands)):
            return self._reduced_once(node, scope)
        ball, *others = [self._operand(operand, scope) for operand in node.operands]
        for other in others:
            ball = arithmetic.multiply(arithmetic.held(ball), other)
        return ball

    def _by_number(self, node: QuotientByNumber, scope: Scope, *, is_alone: bool = False) -> Ball:
        arithmetic = self._arithmetic
        x, number = (self._operand(operand, scope) for operand in node.operands)
        inverse = arithmetic.given(np.asarray(1 / number.centre), is_held=True)
        rounding = arithmetic.unit + arithmetic.storing
        inverse = arithmetic.held(rounded_again(inverse, rounding, arithmetic.tiny))
        ball = arithmetic.multiply(x, inverse)
        if is_alone and inverse.is_finite and inverse.may_be_zero() is None:
            ball.wild = inverse.wild
        return ball

    def _other(self, node: Node, scope: Scope) -> Ball:
        arithmetic = self._arithmetic
        if node.is_plain:
            return self._plain(node, scope)
        if type(node) in _SEVERAL:
            raise TypeError(undefined(node, arithmetic.dtype))
        first, *others = [self._operand(operand, scope) for operand in node.operands]
        match node:
            case Quotient():
                reciprocal = arithmetic.held(apply(arithmetic, "reciprocal", *others))
                return arithmetic.multiply(first, reciprocal)
            case Absolute() if not arithmetic.is_complex:
                return first.like(first.magnitude, first.radius, max(first.sign, Sign.NOT_NEGATIVE))
            case Conjugate():
                return first.like(first.centre.conj(), first.radius, first.sign)
            case Floor() | Nearest() if not arithmetic.is_complex:
                return choices.stepped(np.floor if type(node) is Floor else np.round, first)
        raise TypeError(undefined(node, arithmetic.dtype))

    def _decision(self, condition: Element, scope: Scope) -> choices.Decision:
        if type(condition) is not Uncertain:
            return choices.Decision(self._walk.plain(condition, scope) != 0, np.asarray(False))
        operation, operands = condition.operation, condition.operands
        if operation in choices.LOGICAL:
            return choices.combine(operation, *(self._decision(one, scope) for one in operands))
        return choices.compare(operation, *(self._operand(one, scope) for one in operands))

    def _function(self, node: Function, scope: Scope, *, is_alone: bool = False) -> Ball:
        arithmetic = self._arithmetic
        if arithmetic.is_complex:
            raise TypeError(undefined(node, arithmetic.dtype))
        # The argument of exp may overflow, as it does under a mask, and the result is the same.
        evaluate = self.ball if node.name == "exp" else self._operand
        x, *others = (evaluate(operand, scope) for operand in node.operands)
        if others:
            return apply_to_pair(arithmetic, node.name, x, *others, is_alone=is_alone)
        return apply(arithmetic, node.name, x, is_alone=is_alone)

    def _reduced_once(self, node: Node, scope: Scope) -> Ball:
        """A long line is judged in several regions, and reduced for the first alone."""
        terms = sum([one.length if type(one) is Each else 1 for one in node.operands])
        if scope.size * terms < _WORTH_KEEPING:
            return self._reduced(node, scope)
        # Arrays are told apart by their ids, which last as long as the arrays are kept.
        bound = [*map(scope.bindings.get, sorted(self._walk.variables(node))), scope.live]
        key = id(node), scope.rank, *[one if is_regular([one]) else (id(one),) for one in bound]
        last = self._last.get(key) or self._last.get(id(node))
        if last is None or last[0] != key:
            last = self._last[id(node)] = key, bound, self._reduced(node, scope)
            size = last[2].centre.size
            # Another output may need the same lines, so what is small beside them stays.
            is_small = size * _LONG_LINE <= scope.size and size <= self._room
            if is_small and scope.live is None and is_regular(bound[:-1]):
                self._last[key], self._room = last, self._room - size
        return last[2]

    def _reduced(self, node: Node, scope: Scope) -> Ball:
        arithmetic, walk = self._arithmetic, self._walk
        if isinstance(node, Contraction):
            pieces = walk.pieces(node, scope, by_factor=True)
            return reductions.contraction(arithmetic, map(self._with_factors, pieces))

        def terms() -> Iterator[Terms]:
            for piece in walk.pieces(node, scope):
                yield Terms(piece, self._operand(piece.term, piece.scope))

        if isinstance(node, Sum):
            return reductions.total(arithmetic, terms)
        if isinstance(node, Product):
            return product(arithmetic, terms())
        if isinstance(node, Mean):
            if any(isinstance(operand, Part) for operand in node.operands):
                raise TypeError("a mean is over whole lines")
            return reductions.mean(arithmetic, terms())
        if arithmetic.is_complex:
            raise TypeError(undefined(node, arithmetic.dtype))
        if type(node) is Least:
            negated = (Terms(one.piece, one.ball.negated()) for one in terms())
            return reductions.greatest(negated).negated()
        return reductions.greatest(terms())

    def _with_factors(self, piece: Piece) -> tuple[Piece, Ball, Ball]:
        term = piece.term
        if not piece.length or piece.side or not (isinstance(term, Product) and _is_pair(term)):
            raise TypeError("a Contraction takes each() of a product of two factors")
        first, second = term.operands
        return piece, self._operand(first, piece.scope), self._operand(second, piece.scope)

    def _intermediate(self, node: Intermediate, scope: Scope) -> Ball:
        ball = self._referred(node, scope)
        return choices.in_range(ball, node.dtype) if node.dtype in INTEGERS else ball

    def _referred(self, node: Reference, scope: Scope) -> Ball:
        """A box of another formula is evaluated once, whichever part of it is then read."""
        index, fit = self._located(node, node.shape, scope)
        if (box := self._boxes.get(id(tree := node.tree))) is not None:
            if fit is not None and fit.sides == box.sides:
                return box.along(fit.axes, scope.rank)
            if (ball := box.read(index, scope.rank)) is not None:
                return ball
        if type(node) is Intermediate:
            sides = boxes.sides_around(node.shape, index)
        elif scope.live is None and fit is not None:
            sides = fit.sides
        else:
            return self._operand(tree.root, scope.of_tree(tree, index))
        box = boxes.Box(sides, self._operand(tree.root, boxes.scope_of(tree, sides)))
        self._boxes[id(tree)] = box
        if fit is not None and fit.sides == sides:
            return box.along(fit.axes, scope.rank)
        return cast(Ball, box.read(index, scope.rank))


_Step: TypeAlias = Callable[[BallInterpreter, Any, Scope], Ball]
_STEPS: dict[type, _Step] = {
    Load: BallInterpreter._loaded,
    Negative: BallInterpreter._negative,
    Stored: BallInterpreter._stored,
    Ranked: BallInterpreter._ranked,
    PlaceOfWinner: BallInterpreter._winner,
    Reference: BallInterpreter._referred,
    Intermediate: BallInterpreter._intermediate,
    Either: BallInterpreter._either,
    Uncertain: BallInterpreter._either,
    Where: BallInterpreter._where,
    Extreme: BallInterpreter._reduced_once,
    Mean: BallInterpreter._reduced_once,
    Sum: BallInterpreter._sum,
    Product: BallInterpreter._product,
    StepwiseProduct: BallInterpreter._product,
    QuotientByNumber: BallInterpreter._by_number,
    Function: BallInterpreter._function,
    Node: BallInterpreter._other,
    object: BallInterpreter._number,
}


@cache
def _step_for(kind: type) -> _Step:
    return next(_STEPS[base] for base in kind.__mro__ if base in _STEPS)


def _given(arithmetic: Arithmetic, leaf: Element, values: HostArray) -> Ball:
    if values.dtype.kind == "c" and not arithmetic.is_complex:
        raise TypeError(f"a complex value cannot become {arithmetic.dtype}")
    return arithmetic.given(values, fits(leaf, arithmetic.stored) or fits(leaf, arithmetic.dtype))


@lru_cache(maxsize=2**8, typed=True)
def _constant(arithmetic: Arithmetic, value: complex, spelling: str) -> Ball:
    """The spelling tells -0.0 from 0.0."""
    return _given(arithmetic, value, np.asarray(value))


def only_adds_and_multiplies(root: Node) -> bool:
    """Any other step may be folded into a sum or product of integers, which is then not exact."""
    return not any(
        isinstance(one, _INEXACT_STEPS) or (type(one) is float and one % 1 > 0)
        for one in elements_in(root, with_indices=False)
    )


def is_one_step(root: Element) -> bool:
    """Whether it is a function of inputs, or an input over a number."""
    return isinstance(root, Function | QuotientByNumber) and all(map(is_plain, root.operands))


def _is_pair(node: Node) -> bool:
    operands = node.operands
    return len(operands) == 2 and _SEVERAL.isdisjoint(map(type, operands))
