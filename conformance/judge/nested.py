"""Nested elements: each has a value and a radius, and may be whatever that ball rounds to."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import rounded_to
from opconform.conformance.judge import ball_choices as choices
from opconform.conformance.judge import ball_reductions as reductions
from opconform.conformance.judge import boxes
from opconform.conformance.judge.ball_functions import apply
from opconform.conformance.judge.ball_pairs import apply_to_pair
from opconform.conformance.judge.ball_reductions import Terms
from opconform.conformance.judge.balls import Arithmetic, Ball, Sign
from opconform.conformance.judge.bounds.allowed import Allowed, Box, Interval, NonFinite, only
from opconform.conformance.judge.comparison import (
    Comparison,
    Expected,
    either,
    element_at,
    or_none,
    same_values,
    strain_of,
    too_loose,
    within,
)
from opconform.conformance.judge.flat import fits
from opconform.conformance.judge.pieces import Piece
from opconform.conformance.judge.scope import Coordinates, Run, Scope, with_rank
from opconform.conformance.judge.walk import Walk
from opconform.spec.dtypes import FLOAT64, DType
from opconform.spec.formulas.evaluation import undefined
from opconform.spec.formulas.formula import Intermediate, Reference
from opconform.spec.formulas.functions import Function
from opconform.spec.formulas.nodes import (
    Absolute,
    Conjugate,
    Element,
    Floor,
    Nearest,
    Negative,
    Node,
    Product,
    Quotient,
    Sum,
    Unrounded,
    Variable,
    Where,
    is_plain,
)
from opconform.spec.formulas.order import Ranked
from opconform.spec.formulas.reductions import Contraction, Each, Extreme, Least, Mean, Part
from opconform.spec.formulas.steps import Cast, Computed, StepwiseProduct, Stored
from opconform.spec.formulas.traceability import elements_in
from opconform.spec.formulas.uncertain import Either, Uncertain
from opconform.spec.indexing import Index


class BallInterpreter:
    """It goes through the regions of one output, and keeps the lines that they share."""

    def __init__(self, walk: Walk, arithmetic: Arithmetic) -> None:
        self._walk = walk
        self._arithmetic = arithmetic
        self._last: dict[int, tuple[object, Ball]] = {}  # by the id of a tree or of a reduction
        self._boxes: dict[int, boxes.Box] = {}  # by the id of a tree
        self._others: dict[DType, BallInterpreter] = {}

    def result(self, root: Node, scope: Scope) -> Ball:
        """A function of an input is a kernel of its own, which cannot go round an overflow."""
        if type(root) is Computed:
            return self._computed(root, scope)
        if isinstance(root, Function) and all(map(is_plain, root.operands)):
            return self._function(root, scope, is_alone=True)
        return self.ball(root, scope)

    def _computed(self, node: Computed, scope: Scope) -> Ball:
        own = self._arithmetic
        if node.dtype not in self._others:
            arithmetic = Arithmetic(node.dtype, own.precision, keeps_whole=own.keeps_whole)
            self._others[node.dtype] = BallInterpreter(self._walk, arithmetic)
        ball = self._others[node.dtype].ball(node.operands[0], scope)
        if node.may_lose_nan and not ball.is_finite:
            ball = ball.like(ball.centre, ball.radius, ball.sign)
            ball.wild = either(ball.wild, np.isnan(ball.centre))
        return ball

    def _operand(self, element: Element, scope: Scope) -> Ball:
        if (ball := scope.operands.get(id(element))) is None:
            ball = self.ball(element, scope)
            if not (ball.is_exact or isinstance(element, Reference | Unrounded | Where)):
                ball = self._arithmetic.held(ball)
            scope.operands[id(element)] = ball
        return ball

    def ball(self, node: Element, scope: Scope) -> Ball:
        arithmetic, walk = self._arithmetic, self._walk
        if not isinstance(node, Node) or (node.is_plain and type(node) is not Negative):
            values = walk.plain(node, scope)
            if values.dtype.kind == "c" and not arithmetic.is_complex:
                raise TypeError(f"a complex value cannot become {arithmetic.dtype}")
            return arithmetic.given(
                values, fits(node, arithmetic.stored) or fits(node, arithmetic.dtype)
            )
        if type(node) is Ranked:
            return arithmetic.given(walk.plain(node, scope), is_held=True)
        if type(node) is Intermediate:
            return self._intermediate(node, scope)
        if isinstance(node, Reference):
            return self._referred(node, scope)
        if isinstance(node, Either | Uncertain):
            condition, *options = node.operands if type(node) is Either else (node, 1, 0)
            balls = (self._operand(one, scope) for one in options)
            return choices.choose(arithmetic, self._truth(condition, scope), *balls)
        if isinstance(node, Where):
            branches = walk.branches(node, scope)
            return arithmetic.chosen(
                [(at, self._operand(one, inner)) for at, one, inner in branches]
            )
        if isinstance(node, Extreme | Mean) or (isinstance(node, Sum) and not _is_pair(node)):
            return self._reduced_once(node, scope)
        if isinstance(node, Product | StepwiseProduct):
            factors = list(self._factors(node, scope)) or [self.ball(1, scope)]
            return reductions.product(arithmetic, factors)
        if isinstance(node, Function):
            return self._function(node, scope)
        if isinstance(node, Each | Part):
            raise TypeError(undefined(node, arithmetic.dtype))
        first, *others = (self._operand(operand, scope) for operand in node.operands)
        match node:
            case Sum():
                return arithmetic.add(first, *others)
            case Quotient():
                reciprocal = arithmetic.held(apply(arithmetic, "reciprocal", *others))
                return arithmetic.multiply(first, reciprocal)
            case Negative():
                return first.negated()
            case Absolute() if not arithmetic.is_complex:
                return first.like(first.magnitude, first.radius, max(first.sign, Sign.NOT_NEGATIVE))
            case Conjugate():
                return first.like(first.centre.conj(), first.radius, first.sign)
            case Stored():
                return arithmetic.narrowed(first, node.dtype if type(node) is Cast else None)
            case Floor() | Nearest() if not arithmetic.is_complex:
                return choices.stepped(np.floor if type(node) is Floor else np.round, first)
        raise TypeError(undefined(node, arithmetic.dtype))

    def _truth(self, condition: Element, scope: Scope) -> choices.Truth:
        if type(condition) is not Uncertain:
            return choices.Truth(self._walk.plain(condition, scope) != 0, np.asarray(False))
        operation, operands = condition.operation, condition.operands
        if operation in choices.LOGICAL:
            return choices.combine(operation, *(self._truth(one, scope) for one in operands))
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

    def _factors(self, node: Node, scope: Scope) -> Iterator[Ball]:
        for piece in self._walk.pieces(node, scope):
            ball = self._operand(piece.term, piece.scope)
            if piece.side:
                raise TypeError("a product over a part of a line must stand alone")
            if not piece.length:
                yield ball
                continue
            ball = ball.moved(piece.lined_up)
            yield from (ball.moved(lambda a, k=k: a[k]) for k in range(piece.length))  # type: ignore[misc]

    def _reduced_once(self, node: Node, scope: Scope) -> Ball:
        """A long line is judged in several regions, and reduced for the first alone."""
        bound = [scope.bindings[variable] for variable in sorted(self._walk.variables(node))]
        if scope.live is not None or any(isinstance(one, np.ndarray) for one in bound):
            return self._reduced(node, scope)
        key, ball = self._last.get(id(node), (None, None))
        if ball is None or key != (scope.rank, bound):
            ball = self._reduced(node, scope)
            self._last[id(node)] = (scope.rank, bound), ball
        return ball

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
        if isinstance(node, Mean):
            if any(isinstance(operand, Part) for operand in node.operands):
                raise TypeError("a mean is over whole lines")
            return reductions.mean(arithmetic, terms())
        if arithmetic.is_complex:
            raise TypeError(undefined(node, arithmetic.dtype))
        if type(node) is Least:
            return reductions.greatest(Terms(at, ball.negated()) for at, ball in terms()).negated()
        return reductions.greatest(terms())

    def _with_factors(self, piece: Piece) -> tuple[Piece, Ball, Ball]:
        term = piece.term
        if not piece.length or piece.side or not (isinstance(term, Product) and _is_pair(term)):
            raise TypeError("a Contraction takes each() of a product of two factors")
        first, second = (self._operand(factor, piece.scope) for factor in term.operands)
        return piece, first, second

    def _intermediate(self, node: Intermediate, scope: Scope) -> Ball:
        bindings, tree = self._walk.entered(node, scope).bindings, node.tree
        variables = [one for one in tree.index if isinstance(one, Variable)]
        index = [bindings[id(variable)] for variable in variables]
        runs, box = boxes.runs_around(variables, index), self._boxes.get(id(tree))
        if box is None or not box.holds(runs):
            ball = self._operand(tree.root, boxes.scope_of(variables, runs))
            box = self._boxes[id(tree)] = boxes.Box(runs, ball)
        return box.read(index, scope.rank)

    def _referred(self, node: Reference, scope: Scope) -> Ball:
        """A box of another formula is evaluated once, whichever axes it is then read along."""
        inner, root = self._walk.entered(node, scope), node.tree.root
        runs = {variable: run for variable, run in inner.bindings.items() if type(run) is Run}
        axes = [run.axis for run in runs.values()]
        is_box = not any(isinstance(one, np.ndarray) for one in inner.bindings.values())
        if not is_box or not runs or len(set(axes)) < len(axes) or scope.live is not None:
            return self._operand(root, inner)
        rank = len(runs)
        bindings: dict[int, Coordinates] = inner.bindings | {
            variable: run._replace(axis=axis)
            for axis, (variable, run) in enumerate(runs.items(), -rank)
        }
        key, ball = self._last.get(id(node.tree), (None, None))
        if ball is None or key != bindings:
            size = math.prod(run.length for run in runs.values())
            ball = self._operand(root, Scope(bindings, rank, size))
            self._last[id(node.tree)] = bindings, ball
        if axes == list(range(-rank, 0)):
            return ball
        spare = iter(range(scope.rank - rank))
        order = [
            axes.index(axis) + scope.rank - rank if axis in axes else next(spare)
            for axis in range(-scope.rank, 0)
        ]
        return ball.moved(lambda values: with_rank(values, scope.rank).transpose(order))


def only_adds_and_multiplies(root: Node) -> bool:
    """Any other step may be folded into a sum or product of integers, which is then not exact."""
    return not any(
        isinstance(one, Function | Quotient | Mean | Stored) or (type(one) is float and one % 1 > 0)
        for one in elements_in(root)
    )


def compare_nested(ball: Ball, actual: HostArray, dtype: DType, flushes: bool) -> Comparison:
    if not dtype.is_inexact:
        return _compare_whole(ball, actual, dtype)
    centre, radius = ball.centre, np.asarray(ball.radius)
    may_flush = flushes and dtype.kind == "float"
    right = np.asarray(abs(centre - actual) < radius)  # which settles most float32 results
    if not right.all():
        right = _is_rounded_from(ball, actual, dtype)
        if may_flush:
            is_zero = abs(actual) < dtype.smallest_normal  # to such a backend
            right |= is_zero & (ball.magnitude - radius < dtype.smallest_normal)
    if ball.sign:
        right &= ~(actual < 0) | (centre < 0)
    if ball.wild is not None:
        right |= ball.wild

    def expected_at(place: Index) -> Expected:
        value, error = element_at(centre, place), element_at(radius, place)
        return Expected(dtype.cast(value), _allowed(value, error, ball.sign, dtype, may_flush))

    loose = too_loose(ball.magnitude, radius, dtype)
    strain = partial(strain_of, actual, centre, radius, dtype)
    return Comparison(or_none(~right), either(loose, ball.wild), expected_at, strain)


def _compare_whole(ball: Ball, actual: HostArray, dtype: DType) -> Comparison:
    """Integers and truth values that were computed from floats. What overflows is open."""
    low, high = np.ceil(ball.centre - ball.radius), np.floor(ball.centre + ball.radius)
    is_open = either(~((dtype.lowest <= ball.centre) & (ball.centre <= dtype.largest)), ball.wild)
    wrong = ~np.asarray(is_open) & ((actual < low) | (actual > high))

    def expected_at(place: Index) -> Expected:
        value, *ends = (element_at(one, place) for one in (ball.centre, low, high))
        least, most = (dtype.cast(min(max(end, dtype.lowest), dtype.largest)) for end in ends)
        return Expected(dtype.cast(value), Interval(least, most))

    return Comparison(or_none(wrong), either(is_open, ~(high <= low)), expected_at)


def _is_rounded_from(ball: Ball, actual: HostArray, dtype: DType) -> HostArray:
    centre, radius = ball.centre, np.where(np.isnan(ball.radius), FLOAT64.largest, ball.radius)
    if dtype.kind == "complex":
        radius = np.minimum(radius, FLOAT64.largest) * (1 + 1j)
    right = within(actual, centre, radius, dtype)
    if np.isfinite(actual).all():
        return right
    # A radius that is only large excuses no infinity.
    right &= np.isfinite(actual) | ~np.isfinite(rounded_to(dtype, centre * 2))
    if dtype.kind == "complex":
        return right | (~np.isfinite(centre) & ~np.isfinite(actual))
    return right | same_values(centre, actual, signed_zero=False)


def _allowed(value: complex, radius: float, sign: Sign, dtype: DType, may_flush: bool) -> Allowed:
    radius = math.inf if math.isnan(radius) else radius

    def interval(part: float) -> Interval:
        if not math.isfinite(part):
            return only(part)
        low, high = dtype.round(part - radius), dtype.round(part + radius)
        if math.isfinite(dtype.round(2 * abs(value))):
            low, high = max(low, dtype.lowest), min(high, dtype.largest)
        low = max(low, 0.0) if sign else low
        flushed = may_flush and abs(part) - radius < dtype.smallest_normal and not low <= 0 <= high
        return Interval(low, high, (0.0,) if flushed else ())

    if dtype.kind == "float":
        return interval(value.real)
    return Box(interval(value.real), interval(value.imag)) if np.isfinite(value) else NonFinite()


def _is_pair(node: Node) -> bool:
    return len(node.operands) == 2 and not any(
        isinstance(one, Each | Part) for one in node.operands
    )
