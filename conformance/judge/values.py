"""Judging every element of one output, region by region."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.arrays import rounded_to
from opconform.conformance.judge.ball_interpreter import BallInterpreter, only_adds_and_multiplies
from opconform.conformance.judge.balls import Ball, arithmetic_for, largest
from opconform.conformance.judge.bounds.allowed import Allowed, AnyOf
from opconform.conformance.judge.bounds.rounding import Rounding
from opconform.conformance.judge.comparison import Comparison, Expected, or_none, union
from opconform.conformance.judge.conclusiveness import Checked, add_checked
from opconform.conformance.judge.copies import compare_copies
from opconform.conformance.judge.estimates import Estimator
from opconform.conformance.judge.flat import compare_flat, fits, flat_leaves
from opconform.conformance.judge.nested import compare_nested
from opconform.conformance.judge.places import compare_places, compare_winners
from opconform.conformance.judge.pools import tabulated
from opconform.conformance.judge.precision import Precision
from opconform.conformance.judge.regions import Block, Region, blocks_of, sample_of
from opconform.conformance.judge.scope import Scope
from opconform.conformance.judge.stacking import stacks_of
from opconform.conformance.judge.survey import Survey, holds_dirt
from opconform.conformance.judge.walk import Walk
from opconform.reports.records import Spread
from opconform.spec.dtypes import DType, Scalar
from opconform.spec.formulas.formula import Output
from opconform.spec.formulas.mistakes import explained
from opconform.spec.formulas.nodes import Element, Node
from opconform.spec.formulas.order import PlaceOfRanked, PlaceOfWinner
from opconform.spec.formulas.steps import Computed
from opconform.spec.indexing import Index


class Wrong(NamedTuple):
    output: str
    at: Index
    expected: Scalar
    actual: Scalar
    allowed: Allowed
    is_dirt: bool = False  # whether it holds what fresh memory was filled with


@dataclass(slots=True)
class Counts:
    """Of the elements of a call. Outside a sample, the first is the sum of the next two."""

    returned: int = 0
    judged: int = 0  # conclusively, which the wrong ones all are
    inconclusive: int = 0
    by_output: dict[str, Checked] = field(default_factory=dict)
    wrong: int = 0
    first_wrong: list[Wrong] = field(default_factory=list)
    strain: float | None = None  # the largest error as a share of its bound, where it is measured
    spreads: list[Spread] = field(default_factory=list)  # where details were asked for


class Workings:
    """What the outputs of one call share, such as the probabilities of attention's gradients."""

    def __init__(self) -> None:
        self.walk = Walk()
        self._interpreters: dict[tuple[DType, Precision, bool], BallInterpreter] = {}

    def interpreter(self, dtype: DType, precision: Precision, root: Node) -> BallInterpreter:
        key = dtype, precision, only_adds_and_multiplies(root)
        if key not in self._interpreters:
            self._interpreters[key] = BallInterpreter(self.walk, arithmetic_for(*key))
        return self._interpreters[key]


class Reading:
    """An output's formula, ready to be compared with one region after another."""

    def __init__(
        self,
        output: Output,
        rounding: Rounding,
        precision: Precision,
        shared: Workings | None = None,
    ) -> None:
        self.output = output
        self._rounding = rounding
        self._precision = precision
        self._workings = shared or Workings()
        self._evaluate: Callable[[Scope], Ball] | None = None

    @property
    def walk(self) -> Walk:
        return self._workings.walk

    def compare(self, region: Region, actual: HostArray) -> Comparison:
        with explained(self.output):
            if self.output.by_element:
                return self._compare_stacked(region, actual)
            tree = self.output.tree()
            return self._compare(tree.root, region.scope(tree), actual)

    def _compare(self, root: Element, scope: Scope, actual: HostArray) -> Comparison:
        rounding, precision = self._rounding, self._precision
        dtype = rounding.dtype
        if not isinstance(root, Node) or root.is_plain:
            values = self.walk.plain(root, scope)
            return _about(compare_copies(values, actual, rounding), lambda: values, dtype)
        if type(root) is PlaceOfRanked:
            return compare_places(root, scope, actual, self.walk)
        if type(root) is Computed and type(place := root.operands[0]) is PlaceOfWinner:
            piece = self.walk.whole_line(place, scope)
            interpreter = self._workings.interpreter(dtype, precision, root)
            terms = interpreter.result(Computed(piece.term, root.dtype), piece.scope)
            return compare_winners(piece, terms, actual)
        if not dtype.is_inexact and type(root) is not Computed:
            values = self.walk.integers(root, scope, dtype)
            return _about(compare_copies(values, actual, rounding), lambda: values, dtype)
        if (leaves := flat_leaves(root)) is not None:
            if all(fits(leaf, dtype) for leaf in leaves):
                found = compare_flat(root, scope, actual, self.walk, rounding)
                return _about(
                    found, lambda: Estimator(self.walk, rounding).value(root, scope), dtype
                )
            # Only an attribute or a wider input keeps it from being flat, so it is as free as one.
            freest = Precision.STEPWISE if rounding.accumulate else Precision.NARROW_SUMS
            precision = max(precision, freest)
        ball = self._balls(root, precision)(scope)
        computed_in = root.dtype if type(root) is Computed else dtype
        found = compare_nested(ball, actual, dtype, rounding.flushes, computed_in)
        return _about(found, lambda: ball.centre, dtype)

    def _balls(self, root: Node, precision: Precision) -> Callable[[Scope], Ball]:
        """What evaluates a root. It is chosen once for all the regions of a traced output."""
        if self._evaluate is None or self.output.by_element:
            result = self._workings.interpreter(self._rounding.dtype, precision, root).result
            size = 0 if self.output.by_element else math.prod(self.output.shape)
            self._evaluate = tabulated(root, size, result, self.walk) or partial(result, root)
        return self._evaluate

    def _compare_stacked(self, region: Region, actual: HostArray) -> Comparison:
        elements, flat = list(map(self.output.element, region.indices())), actual.ravel()
        wrong, inconclusive = np.zeros((2, len(flat)), bool)
        shares = np.full(len(flat), np.nan)
        sources: dict[int, tuple[Comparison, int]] = {}
        for places, tree in stacks_of(elements, self._rounding.dtype):
            # Nodes and tensors are remembered by their ids, and these do not last.
            self._workings = Workings()
            scope = Block([range(len(places))], (len(places),)).scope(tree)
            found = self._compare(tree.root, scope, flat[places])
            wrong[places] = False if found.wrong is None else found.wrong
            inconclusive[places] = False if found.inconclusive is None else found.inconclusive
            shares[places] = found.strain() if found.strain else np.nan
            sources |= {place: (found, row) for row, place in enumerate(places)}

        def expected_at(place: Index) -> Expected:
            found, row = sources[int(np.ravel_multi_index(place, actual.shape))]
            return found.expected_at((row,))

        masks = (or_none(mask.reshape(actual.shape)) for mask in (wrong, inconclusive))
        return Comparison(
            next(masks), next(masks), expected_at, lambda: shares.reshape(actual.shape)
        )


def _about(found: Comparison, values: Callable[[], HostArray], dtype: DType) -> Comparison:
    """With the values to show beside a wrong one."""

    def centre() -> HostArray:
        given = np.asarray(values())
        return rounded_to(dtype, given if dtype.kind == "complex" else given.real)

    return found if found.wrong is None else found._replace(centre=centre)


def judge_values(
    name: str,
    readings: Iterable[Reading],
    returned: HostArray,
    sample: HostArray | None,
    counts: Counts,
    details: int,
    surveys: bool = False,
) -> None:
    """Add to the counts. An element is right if any reading allows it.

    `details` is how many wrong elements to describe. With `surveys`, it also finds where all lie.
    """
    unread = iter(readings)
    others: list[Reading] = []
    first = next(unread)
    shape, dtype = first.output.shape, first.output.dtype
    owner = name.partition(".")[0]  # of a list's member
    survey = Survey(name, shape, dtype, returned) if surveys else None
    regions = blocks_of(first.output, first.walk) if sample is None else [sample_of(sample, shape)]
    for region in regions:
        actual = region.values(returned)
        comparisons = [first.compare(region, actual)]
        wrong, inconclusive, _, strain, _ = comparisons[0]
        if wrong is not None:
            others += unread
        for other in others:
            if wrong is not None:
                comparisons.append(found := other.compare(region, actual))
                if found.inconclusive is not None:
                    inconclusive = union(inconclusive, found.inconclusive & wrong)
                wrong = None if found.wrong is None else or_none(wrong & found.wrong)
        open_count = 0
        if inconclusive is not None:
            inconclusive = inconclusive if wrong is None else inconclusive & ~wrong
            open_count = int(np.count_nonzero(inconclusive)) * (actual.size // inconclusive.size)
        counts.inconclusive += open_count
        counts.judged += actual.size - open_count
        add_checked(counts.by_output, owner, actual.size - open_count, open_count)
        is_graded = survey is not None and wrong is not None
        shares = strain() if strain and (is_graded or counts.strain is not None) else None
        if counts.strain is not None and shares is not None:
            counts.strain = max(counts.strain, _worst(shares, wrong, inconclusive))
        if survey and isinstance(region, Block):
            if inconclusive is not None:
                survey.add_inconclusive(region, inconclusive)
            if wrong is not None:
                survey.add_wrong(region, wrong, shares, comparisons[0])
        if wrong is None:
            continue
        counts.wrong += int(np.count_nonzero(wrong))
        room = details - len(counts.first_wrong)
        for place in map(tuple, np.argwhere(wrong)[:room].tolist() if room > 0 else ()):
            expected = [comparison.expected_at(place) for comparison in comparisons]
            allowed = AnyOf.of([one.allowed for one in expected])
            found_at = region.index_of(place), expected[0].value, actual[place].item()
            is_dirt = bool(holds_dirt(actual[(*place, np.newaxis)], dtype))
            counts.first_wrong.append(Wrong(name, *found_at, allowed, is_dirt))
    if survey and (spread := survey.spread()):
        counts.spreads.append(spread)


def _worst(shares: HostArray, wrong: HostArray | None, inconclusive: HostArray | None) -> float:
    """A right element past its bound is right on other grounds, such as being flushed."""
    if inconclusive is None and (worst := largest(shares)) <= 1:
        return worst
    counts = shares <= 1
    if inconclusive is not None:
        counts &= ~inconclusive
    if wrong is not None:
        counts |= wrong & (shares < np.inf)
    return float(np.fmax.reduce(shares * counts, None, initial=0))
