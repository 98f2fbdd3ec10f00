"""What the judge works out once and uses again is what it would have worked out afresh."""

import math
import random

import numpy as np
import pytest
from judged_calls import call, held, judged, op, reference

from opconform import UsageError, kernel_named
from opconform.conformance.cases.arrays import ArrayData, Deal, values_of
from opconform.conformance.cases.packed import pack
from opconform.conformance.judge import ball_interpreter, ball_reductions
from opconform.conformance.judge.balls import Ball
from opconform.conformance.judge.boxes import Box, fit_of
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.regions import blocks_of
from opconform.conformance.judge.scope import Run, spelt_out
from opconform.conformance.judge.walk import BLOCK, Walk
from opconform.conformance.worker.messages import Reply
from opconform.spec.backward import backward_of
from opconform.spec.case import Case
from opconform.spec.dtypes import FLOAT32, INT64
from opconform.spec.formulas.formula import Formula, Intermediate, Output
from opconform.spec.formulas.functions import exp
from opconform.spec.formulas.nodes import Sum
from opconform.spec.formulas.reductions import Contraction, along, each
from opconform.spec.tensor import Tensor


def any_coordinates(chance, rank):
    """They lie from 2 to 8. Each axis of the reader has length 3."""
    axis, start = -chance.randint(1, rank), chance.randint(2, 8)
    step = chance.choice([step for step in range(-3, 4) if 2 <= start + 2 * step <= 8])
    run = Run(axis, start, step, 3)
    return chance.choice([start, run, run, Run(axis, 4, 1, 3), spelt_out(run)])


@pytest.mark.parametrize("seed", range(4))
def test_a_box_gives_the_elements_at_an_index_or_none(seed):
    chance, whole, held_by_it = random.Random(seed), np.arange(9.0**3).reshape(9, 9, 9), 0
    for _ in range(500):
        rank = chance.randint(1, 4)
        sides = [chance.choice([Run(a, 2, 1, 7)] * 3 + [Run(a, 4, 1, 3)]) for a in (-3, -2, -1)]
        centre = whole[tuple(map(spelt_out, sides))]
        index = [any_coordinates(chance, rank) for _ in sides]
        ball = Box(sides, Ball(centre, centre[0, :, :1] // 9 % 9)).read(index, rank)
        at = tuple(map(spelt_out, index))
        is_inside = all(np.isin(i, spelt_out(s)).all() for i, s in zip(at, sides, strict=True))
        assert (ball is not None) == is_inside
        if is_inside:
            held_by_it += 1
            assert ball.centre.ndim <= rank
            assert (ball.centre == whole[at]).all() and (ball.radius == at[1]).all()
    assert held_by_it > 200


@pytest.mark.parametrize(
    "spelt", [np.int64, lambda at: np.full(3, at), lambda at: Run(-1, at, 0, 3)]
)
def test_a_side_of_one_coordinate_is_read_however_that_is_spelt(spelt):
    box = Box([2, Run(-1, 0, 1, 3)], Ball(np.arange(3.0)))
    assert box.read([spelt(2), Run(-1, 2, -1, 3)], 1).centre.tolist() == [2, 1, 0]
    assert box.read([spelt(1), Run(-1, 2, -1, 3)], 1) is None


def test_an_index_that_numpy_worked_out_makes_no_box():
    assert fit_of((np.int64(2), Run(-1, 0, 1, 3)), (3, 3)) is None


@pytest.mark.parametrize(("shape", "has_box"), [((3, 3), True), ((2, 3), False), ((3, 2), False)])
def test_only_an_index_inside_the_shape_makes_a_box(shape, has_box):
    assert (fit_of((2, Run(-1, 0, 1, 3)), shape) is not None) == has_box


def test_grouped_heads_share_their_probabilities(monkeypatch):
    applied, apply = [], ball_interpreter.apply

    def counting(arithmetic, name, *rest, **more):
        applied.append(name)
        return apply(arithmetic, name, *rest, **more)

    q, k, v, grad = (np.random.default_rng(n).normal(size=(1, n, 2, 2)) for n in (4, 2, 2, 4))
    case = call("attention_grad", q, k, v, grad, scale=0.5, causal=True)
    reply = Reply(list(map(pack, case.kernel.evaluate(case.inputs, case.attrs).values())))
    monkeypatch.setattr(ball_interpreter, "apply", counting)
    assert Judge()(case, case.formulas(), reply).is_acquittal
    assert applied.count("exp") == 1


def test_a_bias_pays_only_for_the_products_of_its_own_element():
    def with_bias(x: Tensor, y: Tensor, bias: Tensor):
        def element(i):
            return Contraction(each(y.size, lambda k: x[i[0], k] * y[k])) + bias[i]

        return Formula(bias.shape, element)

    rows = np.array([[0.0] * 1000, [2.0**-40] * 1000])
    case = call(op(with_bias), rows, np.full(1000, 0.3), held([1.5, 1.5], "float32"))
    (wrong,) = judged(case, [1.5 + 2**-16] * 2, details=2).counts.first_wrong
    assert wrong.at == (0,)


def dealt(chance, shape, pool_size):
    pool = held([np.nan, 1e30, 0, *chance.normal(0, 3, pool_size - 3)], "float32").data
    data = ArrayData.dealt(Deal(pool, chance.bytes(8)), FLOAT32, math.prod(shape))
    return Tensor(FLOAT32, shape, data if len(data) > 256 else list(data))


def exp_and_both(x: Tensor, y: Tensor):
    return Formula(x.shape, lambda i: Sum(exp(x[i]), x[i], y[i]))


@pytest.mark.parametrize("pool_size", [256, 100])
@pytest.mark.parametrize(
    ("kernel", "function", "shapes"),
    [
        (kernel_named("tanh"), np.tanh, [(90, 101)]),
        (kernel_named("pow"), np.power, [(3001, 3), (3,)]),
        (op(exp_and_both), lambda x, y: np.exp(x) + x + y, [(2**17 + 5,)] * 2),
    ],
)
def test_a_table_of_pools_judges_as_the_elements_do(kernel, function, shapes, pool_size):
    chance = np.random.default_rng(0)
    tensors = [dealt(chance, shape, pool_size) for shape in shapes]
    with np.errstate(all="ignore"):
        result = function(*map(values_of, tensors))
    result.flat[chance.integers(result.size, size=20)] = 1234.5
    reply = Reply(pack(Tensor(FLOAT32, result.shape, ArrayData(result.ravel()))))
    case = Case(kernel, dict(zip(kernel.inputs, tensors, strict=True)), {})

    def counts():
        found = Judge(details=20)(case, case.formulas(), reply).counts
        return found.judged, found.inconclusive, [wrong.at for wrong in found.first_wrong]

    by_table = counts()
    tensors[0].data.origin = None
    assert by_table == counts() and 10 < len(by_table[2]) <= 20


def test_a_line_within_a_branch_is_reduced_once(monkeypatch):
    reduced, greatest = [], ball_reductions.greatest
    monkeypatch.setattr(ball_reductions, "greatest", lambda of: reduced.append(1) or greatest(of))
    logits = Tensor(FLOAT32, (600, 1000), ArrayData(np.zeros(600_000, np.float32)))
    inputs = {"logits": logits, "labels": held([0, -100] * 300, "int64")}
    case = Case(kernel_named("cross_entropy"), inputs, {"ignore_index": -100})
    reply = Reply(pack(held([math.log(1000), 0] * 300, "float32")))
    assert Judge()(case, case.formulas(), reply).is_acquittal
    assert len(reduced) == 2  # once where it is subtracted, and once within the weights


@pytest.mark.parametrize("name", ["take", "take_along_axis"])
@pytest.mark.parametrize("spoilt", [None, 7, 8])
def test_a_gather_that_repeats_a_few_places_is_summed_only_at_those(name, spoilt):
    length = 2 * BLOCK
    picks = np.resize([7, length - 1, 5000], length)
    ones = Tensor(FLOAT32, (length,), ArrayData(np.ones(length, "float32")))
    inputs = {"x": ones, "indices": Tensor(INT64, (length,), picks.tolist()), "out_grad": ones}
    case = Case(backward_of(kernel_named(name)), inputs, {"axis": 0, "requires_grad": ["x"]})
    (output,) = (expected := case.formulas()).values()
    assert len(list(blocks_of(output, Walk()))) == 2
    counts = np.bincount(picks).astype("float32")
    if spoilt:
        counts[spoilt] += 1
    reply = Reply(pack(Tensor(FLOAT32, (length,), ArrayData(counts))))
    assert Judge()(case, expected, reply).counts.wrong == bool(spoilt)


def test_a_gather_from_a_larger_step_still_goes_a_few_lines_at_a_time():
    x = Tensor(FLOAT32, (BLOCK // 8, 64), ArrayData(np.ones(8 * BLOCK, "float32")))
    labels = Tensor(INT64, x.shape[:1], [0] * x.shape[0])
    step = Formula(x.shape, lambda i: x[i] / Sum(each(64, lambda k: x[i[0], k])))
    picked = Formula(labels.shape, lambda i: Intermediate(step, (i[0], labels[i])))
    assert len(list(blocks_of(Output(picked, FLOAT32), Walk()))) == 8


def test_a_step_that_is_flattened_goes_in_whole_blocks():
    x = Tensor(FLOAT32, (32, BLOCK // 16), ArrayData(np.ones(2 * BLOCK, "float32")))
    step = Formula(x.shape, lambda i: x[i] / Sum(each(x.shape[1], lambda k: x[i[0], k])))
    flat = Formula((x.size,), lambda i: Intermediate(step, divmod(i[0], x.shape[1])))
    assert len(list(blocks_of(Output(flat, FLOAT32), Walk()))) == 2


def test_neither_interpreter_leaves_out_a_place_beyond_the_line():
    def others(x: Tensor):
        return Formula(x.shape, lambda i: Sum(along(x, 0, i).without(i[0] + 1)))

    case = call(op(others), [1, 2, 4])
    for interpret in (reference, lambda case: judged(case, [5, 3, 3])):
        with pytest.raises((IndexError, UsageError), match="outside shape"):
            interpret(case)
