"""The NumPy interpreter against the standard-library one, on every kernel and on random trees."""

import random
from itertools import islice

import numpy as np
import pytest
from judged_calls import array, call, held, judged, op, reference, stepped

from opconform import Contraction, Formula, Greatest, Mean, Sum, along, each, exp, log, rsqrt, sqrt
from opconform import where as choose
from opconform.conformance.cases import values
from opconform.conformance.cases.packed import pack
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.judge import regions, walk
from opconform.conformance.judge.bounds.elements import bound_of
from opconform.conformance.judge.bounds.rounding import Rounding
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.precision import Precision
from opconform.conformance.judge.regions import Block
from opconform.conformance.judge.values import Reading
from opconform.conformance.run.options import Options
from opconform.conformance.run.selection import selected_recipes
from opconform.conformance.worker.messages import Reply
from opconform.spec.dtypes import FLOAT32, FLOATS
from opconform.spec.formulas.evaluation import Interpreter, bound, materialise
from opconform.spec.indexing import indices
from opconform.spec.members import flattened
from opconform.spec.registry import all_kernels, is_shipped

SHIPPED = [name for name, kernel in all_kernels().items() if is_shipped(kernel)]
FLAT = ["multiply", "divide", "kron_grad", "legacy_expand_grad", "partial_sum", "cumprod", "prod"]
FLAT += ["prod_grad", "prod_grad.legacy", "prod_grad.compatible"]


def small_trials(kernel, each_cell, **selection):
    for recipe in selected_recipes(Options(kernels=(kernel,), invalid=False, **selection)):
        if recipe.scenario.order == "drawn" and not recipe.scenario.layouts:
            trials = islice(CaseStream(recipe, 0).planned(), 4)
            yield from islice((trial for trial in trials if trial.case.size < 80), each_cell)


def packed(output):
    return list(map(packed, output)) if isinstance(output, list) else pack(materialise(output))


@pytest.mark.parametrize("kernel", SHIPPED)
def test_every_kernel_traces_and_its_exact_values_pass(kernel):
    judged_elements = returned = 0
    for trial in small_trials(kernel, 1):
        for output in flattened(trial.expected):
            assert not output.by_element and output.tree()
        outputs = list(map(packed, trial.expected.values()))
        reply = Reply(outputs[0] if len(outputs) == 1 else outputs)
        judgement = Judge(measures=True).detailed()(trial.case, trial.expected, reply)
        assert not judgement.symptoms and judgement.counts.strain <= 1, trial.case
        judged_elements += judgement.counts.judged
        returned += judgement.counts.returned
    assert judged_elements > 0.8 * returned > 0


@pytest.mark.parametrize("kernel", FLAT)
def test_arrays_decide_flat_elements_as_the_exact_bounds_do(kernel):
    chance, rejected, admitted = random.Random(kernel), 0, 0
    for trial in small_trials(kernel, 2):
        for output in flattened(trial.expected):
            dtype, shape = output.dtype, output.shape
            if not dtype.is_inexact or 0 in shape:
                continue
            flags = [chance.random() < 0.3 for _ in range(3)]
            narrow = FLOAT32 if flags[0] and dtype.size == 2 else None
            rounding = Rounding(dtype, not trial.case.kernel.gradient, narrow, *flags[1:])
            exact = array(materialise(output)).ravel()
            ulps = np.array([chance.choice([0, 1, -1, 2, -3, 6, -14, 50, 1e4]) for _ in exact])
            actual = array(held(stepped(exact, ulps, dtype), dtype))
            actual[chance.randrange(len(actual))] = chance.choice([0, -0.0, np.inf, np.nan, 1])
            block = Block(list(map(range, shape)), shape)
            with np.errstate(all="ignore"):
                reading = Reading(output, rounding, Precision.STANDARD)
                found = reading.compare(block, block.values(actual))
            wrong, vague = (
                np.broadcast_to(False if mask is None else mask, block.lengths()).ravel()
                for mask in found[:2]
            )
            tree, interpreter = output.tree(), Interpreter(dtype)
            for n, index in enumerate(indices(shape)):
                element = interpreter.written_out(tree.root, bound(tree, index))
                allowed = bound_of(element, rounding)
                is_right = allowed is None or allowed.admits(actual[n].item())
                said = element, rounding, actual[n], str(allowed)
                assert wrong[n] == (not is_right) or (vague[n] and not wrong[n]), said
                rejected += wrong[n]
                admitted += not (wrong[n] or vague[n] or actual[n] == exact[n])
    assert rejected > 100 and admitted > 10


class RandomTree:
    """One seeded expression over a matrix, as a formula and as NumPy code in the data's dtype."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.formula, self.compute = self.expression(3)

    def expression(self, depth):
        if depth == 0:
            which, constant = self.chance.randrange(3), self.chance.choice([2, 0.1, -3, 1e-5])
            if which == 2:
                return (
                    lambda x, y: Formula(x.shape, lambda i: x[i] * constant),
                    lambda x, y: x * x.dtype.type(constant),
                )
            return (lambda *inputs: inputs[which],) * 2
        (f, first), (g, second) = (
            self.expression(depth - 1),
            self.expression(self.chance.randrange(depth)),
        )
        ours, theirs = self.chance.choice(OPERATIONS)

        def formula(x, y):
            a, b = f(x, y), g(x, y)
            return Formula(x.shape, lambda i: ours(a, b, i, x))

        return formula, lambda x, y: theirs(first(x, y), second(x, y), x) + np.zeros_like(x)


OPERATIONS = [
    (lambda a, b, i, x: a[i] + b[i], lambda a, b, x: a + b),
    (lambda a, b, i, x: a[i] - b[i], lambda a, b, x: a - b),
    (lambda a, b, i, x: a[i] * b[i], lambda a, b, x: a * b),
    (lambda a, b, i, x: a[i] / b[i], lambda a, b, x: a * (1 / b)),
    (lambda a, b, i, x: abs(a[i]) - b[i] ** 3, lambda a, b, x: abs(a) - b * b * b),
    (lambda a, b, i, x: exp(a[i]), lambda a, b, x: np.exp(a)),
    (lambda a, b, i, x: log(a[i] ** 2 + 0.5), lambda a, b, x: np.log(a * a + 0.5)),
    (lambda a, b, i, x: log(a[i]), lambda a, b, x: np.log(a)),
    (lambda a, b, i, x: sqrt(a[i]), lambda a, b, x: np.sqrt(a)),
    (lambda a, b, i, x: rsqrt(a[i] ** 2), lambda a, b, x: 1 / np.sqrt(a * a)),
    (lambda a, b, i, x: Greatest(a[i], b[i]), lambda a, b, x: np.maximum(a, b)),
    (lambda a, b, i, x: choose(x[i] > 0, a[i], b[i]), lambda a, b, x: np.where(x > 0, a, b)),
    (lambda a, b, i, x: Sum(along(a, 0, i)), lambda a, b, x: a[::-1].sum(0, keepdims=True)),
    (lambda a, b, i, x: Sum(along(a, 1, i).before(i[1] + 1)), lambda a, b, x: a.cumsum(1)),
    (lambda a, b, i, x: Mean(along(a, 1, i)), lambda a, b, x: a.mean(1, keepdims=True)),
    (lambda a, b, i, x: Greatest(along(a, 1, i)), lambda a, b, x: a.max(1, keepdims=True)),
    (lambda a, b, i, x: a[i[::-1]] + 1, lambda a, b, x: a.T + 1),
    (
        lambda a, b, i, x: Contraction(each(x.shape[0], lambda k: a[i[0], k] * b[k, i[1]])),
        lambda a, b, x: (a[:, :, None] * b).sum(1),
    ),
]
SPECIAL = [
    values.SPECIAL_MIX,
    values.ZEROS,
    values.SUBNORMAL,
    values.TINY_AND_HUGE,
    values.INFINITY,
]


def random_cases(dtype, families, count):
    for seed in range(count):
        tree = RandomTree(f"{dtype}/{seed}")
        pools = [values.pool(tree.chance.choice(families), dtype, 2, 4, 0) for _ in "xy"]
        x, y = (np.reshape(tree.chance.choices(pool, k=9), (3, 3)) for pool in pools)
        yield tree, call(op(tree.formula), x, y, dtype=dtype)


@pytest.mark.parametrize(
    ("families", "least_conclusive"),
    [([values.ORDINARY, values.SMALL_INTEGERS], 0.9), ([values.ORDINARY, *SPECIAL], 0.7)],
    ids=["ordinary", "special"],
)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_random_formulas_admit_their_exact_value_and_plain_code(dtype, families, least_conclusive):
    conclusive = caught = total = 0
    for tree, case in random_cases(dtype, families, 70):
        exact = reference(case)
        working = "float64" if dtype.size == 8 else "float32"
        with np.errstate(all="ignore"):
            computed = tree.compute(*(array(one).astype(working) for one in case.inputs.values()))
            spoilt = np.where(np.isfinite(exact), exact * 1.5 + np.copysign(1, exact), 1)
        for result in (exact, computed):
            judgement = judged(case, result)
            assert not judgement.symptoms, (case.formulas()["out"].tree().root, case.inputs)
        total += exact.size
        conclusive += judgement.counts.judged
        caught += judged(case, spoilt).counts.wrong
    assert min(conclusive, caught) >= least_conclusive * total


def test_blocks_and_chunks_of_any_size_give_the_same_counts(monkeypatch):
    cases = [case for _, case in random_cases(FLOAT32, [values.ORDINARY], 60)]
    cases += [t.case for k in [*FLAT, "softmax", "layer_norm", "matmul", "take"]
              for t in small_trials(k, 3, scenarios=("random",), dtypes=("float32", "int32"))
              if len(t.expected) == 1 and "out" in t.expected]  # fmt: skip
    results = [reference(case) for case in cases]
    for result in results:
        result.flat[-1:] = np.where(np.isfinite(result.flat[-1:]), result.flat[-1:] * 2 + 7, 1)

    def wrong():
        found = [judged(*pair).counts for pair in zip(cases, results, strict=True)]
        assert all(one.judged + one.inconclusive == one.returned for one in found)
        return [(one.wrong, [wrong.at for wrong in one.first_wrong]) for one in found]

    whole = wrong()
    assert sum(count for count, _ in whole) > 0.8 * len(cases)
    monkeypatch.setattr(regions, "BLOCK", 2)
    monkeypatch.setattr(regions, "CHUNK", 2)
    monkeypatch.setattr(walk, "CHUNK", 2)
    assert wrong() == whole
