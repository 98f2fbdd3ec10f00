"""The count, extent and pattern of wrong elements, and how close a pass came to failing."""

import tracemalloc

import numpy as np
import pytest

from opconform.backends.host import DIRT
from opconform.conformance.cases.arrays import ArrayData
from opconform.conformance.cases.packed import pack_array
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.failures.record import Found, failure_record
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.pattern import pattern_of
from opconform.conformance.worker.messages import Reply
from opconform.reports.digits import with_digits_of
from opconform.reports.maps import MAX_HEIGHT, MAX_WIDTH, boxing_of
from opconform.reports.terminal import describe_failure
from opconform.spec.case import Case
from opconform.spec.dtypes import DTYPES
from opconform.spec.registry import kernel_named
from opconform.spec.tensor import Tensor

at = np.s_


def judged(name, arrays, result, judge=None, **attrs):
    kernel = kernel_named(name)
    tensors = [Tensor(DTYPES[a.dtype.name], a.shape, ArrayData(a.ravel())) for a in arrays]
    case = Case(kernel, kernel.named(tensors), attrs)
    trial = Trial(case, case.formulas())
    judge = judge or Judge(measures=True).detailed()
    return trial, judge(case, trial.expected, Reply(pack_array(result)))


def spoilt_product(shape, where, value=0, dtype="float32", **more):
    x = np.random.default_rng(0).uniform(1, 9, shape).astype(dtype)
    out = x * x
    out[where] = value
    trial, judgement = judged("multiply", [x, x], out)
    return failure_record(Found(trial, judgement, judgement.symptoms[0]), Judge(), **more), x


@pytest.mark.parametrize(
    ("shape", "places", "words"),
    [
        ([1001], [at[700:]], "the last 301 elements"),
        ([1001], [at[-1]], "the last one"),
        ([1001], [at[64:128]], "elements 64 to 127"),
        ([100], [at[3::4]], "every 4th element (3, 7, ..., 99)"),
        ([100], [at[[5, 17, 40]]], "elements 5, 17 and 40"),
        ([30, 71], [at[:, -7:]], "the last 7 columns of every row"),
        ([30, 71], [at[0]], "the first row"),
        ([1, 71], [at[:, 64:]], "the last 7 columns"),
        ([64, 96], [at[16:32, 32:64]], "columns 32 to 63 of rows 16 to 31"),
        (
            [9, 32],
            [at[:, 6::8], at[:, 7::8]],
            "2 columns in every 8 (from 6, 14, ..., 30) of every row",
        ),
        ([35, 39], [at[32:], at[:, 32:]], "the last 3 rows and the last 7 columns"),
        ([3, 5, 7], [at[1:]], "the last 2 indices of axis 0"),
        ([3, 5, 7], [at[1, :, 0]], "the first column of every row, at index 1 of axis 0"),
        ([10, 10], [at[6, 4:], at[7:]], "the last 36 elements, in row-major order"),
        ([8, 12], [np.triu_indices(8, 1, 12)], "those above the diagonal"),
        ([12, 8], [np.tril_indices(12, 0, 8)], "those on and below the diagonal"),
        ([8, 8], [np.diag_indices(8)], "the diagonal"),
        ([1001], [at[700:800], at[803:]], "most of the last 301 elements"),
        (
            [40, 40],
            [at[[0, 1, 4, 9, 16, 25, 36, 38, 39], -1]],
            "some of the last column of every row",
        ),
        ([40, 40], [np.random.default_rng(1).random((40, 40)) < 0.3], "in no simple pattern"),
        ([4, 4], [at[:]], ""),
    ],
)
def test_patterns_in_words(shape, places, words):
    wrong = np.zeros(shape, bool)
    for place in places:
        wrong[place] = True
    assert pattern_of(wrong) == words


def test_a_tail_is_counted_and_shown_where_it_starts():
    failure, x = spoilt_product([1001], at[700:])
    text = describe_failure("id", failure)
    assert f"out[700] is 0.0; expected exactly {x[700] * x[700]!s}" in text
    assert "301 of 1,001 elements of out are wrong, from [700] to [1000]: the last 301" in text
    for values in (x[697:705], (x * x)[697:705], [*(x * x)[697:700], *[0.0] * 5]):
        assert f"[..., {', '.join(map(str, values))}, ...] from [697]" in text


@pytest.mark.parametrize("shape", [[5], [70], [200_003], [3, 1], [130, 1, 300], [2, 70_001]])
def test_each_box_of_the_map_tells_of_its_own_elements(shape):
    wrong = np.random.default_rng(2).random(shape) < 0.01
    wrong.flat[-(wrong.size // 3) :] = True
    (spread,) = spoilt_product(shape, wrong)[0].spreads
    width, tall, wide = boxing_of(shape)
    rows, columns = np.divmod(np.arange(wrong.size), width)
    box = rows // tall * -(-width // wide) + columns // wide
    share = np.bincount(box, wrong.ravel()) / np.bincount(box)
    assert "".join(spread.map) == "".join("0" if not s else "5" if s == 1 else "f" for s in share)
    assert len(spread.map) <= MAX_HEIGHT and len(spread.map[0]) <= MAX_WIDTH
    assert spread.count == wrong.sum()


@pytest.mark.parametrize(
    ("dtype", "words"), [("float16", "never written"), ("int32", "probably never written")]
)
def test_dirt_that_comes_back_was_never_written(dtype, words):
    (dirt,) = np.frombuffer(bytes([DIRT]) * np.dtype(dtype).itemsize, dtype)
    failure, _ = spoilt_product([4, 9], at[:, 8], dirt, dtype)
    assert failure.message.endswith(f". It was {words}")
    assert f"of every row. They were {words}." in describe_failure("id", failure)
    assert "written" not in describe_failure("id", spoilt_product([4, 9], at[:, 8], 0, dtype)[0])


def test_a_large_failure_is_described_in_little_memory():
    tracemalloc.start()
    failure, x = spoilt_product([1000, 2000], at[:, -7:], is_kept=False)
    text = describe_failure("id", failure)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "7,000 of 2,000,000" in text and "from [0, 1990]" in text
    assert peak < 6 * x.nbytes  # the test holds three, and a list of the values would take eight


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_digits_are_those_that_numpy_prints(dtype):
    chance = np.random.default_rng(3)
    for value in (chance.standard_normal(300) * 10.0 ** chance.integers(-7, 2, 300)).astype(dtype):
        assert float(with_digits_of(dtype, repr(value.item()))) == float(str(value))


def test_only_values_of_the_dtype_lose_digits():
    assert (
        with_digits_of("bfloat16", "0.10009765625..2048.0 or 0.12345") == "0.1..2048.0 or 0.12345"
    )


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_strain_is_0_for_the_nearest_value_and_passes_1_with_the_bound(dtype):
    x = np.random.default_rng(4).standard_normal((1, 50)).astype(dtype)
    weights = np.exp(x.astype(float))
    out = (weights / weights.sum()).astype(dtype)
    strains = []
    while not (found := judged("softmax", [x], out, axis=-1)[1]).symptoms:
        strains.append(found.counts.strain)
        out[0, 7] = np.nextafter(out[0, 7], np.inf, dtype=dtype)
    assert strains[0] == 0 and strains == sorted(strains)
    assert strains[-1] <= 1 < found.counts.strain
    assert dtype == "float16" or strains[-1] > 0.9
