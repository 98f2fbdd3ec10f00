"""No element escapes, wherever it lies and whatever lies around it."""

import tracemalloc

import numpy as np
import pytest
from judged_calls import array, call, judged

from opconform.backends.numpy_backend import NumpyBackend
from opconform.conformance.cases.arrays import ArrayData
from opconform.conformance.cases.packed import pack_array
from opconform.conformance.judge.judge import Judge
from opconform.conformance.worker.messages import Reply
from opconform.spec.dtypes import FLOAT32, INT64
from opconform.spec.tensor import Tensor


def normal(*shape, seed=0):
    values = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return Tensor(FLOAT32, shape, ArrayData(values.ravel()))


def numpy_result(case):
    arrays = [array(case.inputs[n]) if n in case.inputs else None for n in case.kernel.inputs]
    return np.array(NumpyBackend.kernels[case.kernel.name](*arrays, **case.attrs), order="C")


def counts_of(case, result):
    return Judge()(case, case.formulas(), Reply(pack_array(result))).counts


LARGE = {
    "flip": lambda: call("flip", normal(300, 700), axis=[0]),
    "kron": lambda: call("kron", normal(30, 20), normal(10, 35)),
    "multiply": lambda: call("multiply", normal(300, 700), normal(700)),
    "divide": lambda: call("divide", normal(300, 700), normal(700, seed=1)),
    "cumprod": lambda: call("cumprod", normal(70_000, 3), dim=1, exclusive=False, reverse=True),
    "softmax": lambda: call("softmax", normal(300, 700), axis=0),
    "layer_norm": lambda: call("layer_norm", normal(300, 700), normal(700), None, epsilon=1e-5),
    "matmul": lambda: call("matmul", normal(300, 40), normal(40, 700)),
    "take": lambda: call("take", normal(300, 9), Tensor(INT64, (700,), [3, -1] * 350), axis=1),
}


@pytest.mark.parametrize("kernel", LARGE)
def test_wrong_elements_are_found_and_counted_anywhere(kernel):
    case = LARGE[kernel]()
    result = numpy_result(case)
    counts = counts_of(case, result)
    assert counts.returned == counts.judged + counts.inconclusive == 210_000
    assert counts.inconclusive < 2000 and not counts.wrong
    places = np.random.default_rng(0).choice(result.size, 5, replace=False)
    result.flat[places] += 7
    counts = counts_of(case, result)
    assert counts.wrong == 5
    assert np.ravel_multi_index(counts.first_wrong[0].at, result.shape) in places
    result.flat[places] = numpy_result(case).flat[places]
    result.reshape(300, 700)[200:264, 320:384] = np.nan
    assert counts_of(case, result).wrong == 64 * 64


def test_legal_cancellation_hides_no_error():
    rows = np.ones((4, 40))
    rows[:, :3], rows[:, -1] = [[1e8], [1], [-1e8], [1]], [1, 2, 3, 4]
    case = call("legacy_expand_grad", np.zeros(40), rows.ravel(), expand_times=[4])
    result = [1] * 3 + [4] * 36 + [12]
    counts = judged(case, result).counts
    assert (counts.wrong, counts.inconclusive, counts.first_wrong[0].at) == (1, 3, (39,))


@pytest.mark.parametrize("shape", [(2**22,), (2**11, 2**11)])
@pytest.mark.slow
def test_memory_does_not_grow_with_the_output(shape):
    case = call("softmax", normal(*shape), axis=-1)
    reply = Reply(pack_array(numpy_result(case)))
    tracemalloc.start()
    judgement = Judge()(case, case.formulas(), reply)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert not judgement.symptoms and peak < 100e6


@pytest.mark.parametrize("wrong", [None, 0, 3])
def test_a_batch_passes_only_if_each_of_its_cases_does(wrong):
    cases = [call("kron", [1.1 + n, 2], [3, 4.7 - n]) for n in range(4)]
    results = list(map(numpy_result, cases))
    if wrong is not None:
        results[wrong] = results[wrong - 1]
    batch = [(c, c.formulas(), pack_array(r)) for c, r in zip(cases, results, strict=True)]
    judgements = Judge().together(batch)
    if wrong is None:
        assert [one.counts.judged for one in judgements] == [4] * 4
    else:
        assert judgements is None


def test_a_definition_that_reads_values_is_not_batched():
    cases = [call("nonzero", x) for x in ([1, 0], [0, 1])]
    first = pack_array(numpy_result(cases[0]))
    assert Judge().together([(case, case.formulas(), first) for case in cases]) is None
