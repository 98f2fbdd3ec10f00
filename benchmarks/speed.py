"""Cases per CPU-second: opconform beside the usual Hypothesis test, on NumPy and float32.

    python benchmarks/speed.py [SECONDS of ours in each round]

Both sides test the same function. Ours runs the `random` scenario with isolation on, and its time
is that of every process, the start of the worker included.
"""

import math
import resource
import sys
import time
from contextlib import closing

import numpy as np
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from opconform.backends.numpy_backend import NumpyBackend
from opconform.conformance.cases.stream import CaseStream
from opconform.conformance.run.executors import Executor
from opconform.conformance.run.options import Options
from opconform.conformance.run.plan import plan
from opconform.conformance.run.run import run
from opconform.conformance.run.selection import selected_recipes

KERNELS = NumpyBackend.kernels
ROUNDS = 3
USUAL_EXAMPLES = 1000
ELEMENTS = st.floats(-8, 8, width=32)


def arrays(shape):
    return hnp.arrays(np.float32, shape, elements=ELEMENTS)


def usual_kron(data):
    x, y = (data.draw(arrays(hnp.array_shapes(max_dims=3, max_side=3))) for _ in "xy")
    expected = np.kron(x.astype(float), y.astype(float))
    np.testing.assert_allclose(KERNELS["kron"](x, y), expected, rtol=1e-6, atol=1e-30)
    return expected.size, repr((x.tolist(), y.tolist()))


def usual_strided_slice(data):
    x = data.draw(arrays(hnp.array_shapes(max_dims=3, max_side=8)))
    axis = data.draw(st.integers(0, x.ndim - 1))
    start = data.draw(st.integers(0, x.shape[axis] - 1))
    end, stride = data.draw(st.integers(start + 1, x.shape[axis])), data.draw(st.integers(1, 3))
    attrs = {"axes": [axis], "starts": [start], "ends": [end], "strides": [stride]}
    actual = KERNELS["strided_slice"](x, **attrs, infer_flags=[1], decrease_axis=[])
    np.testing.assert_allclose(actual, x.take(range(start, end, stride), axis))
    return actual.size, repr((x.tolist(), attrs))


def usual_prod_grad(data):
    x = data.draw(arrays(hnp.array_shapes(max_dims=3, max_side=5)))
    axis = data.draw(st.integers(0, x.ndim - 1))
    out = np.asarray(x.prod(axis))
    out_grad = data.draw(arrays(out.shape))
    attrs = {"dims": [axis], "keep_dim": False, "reduce_all": False}
    others = [np.delete(x.astype(float), i, axis).prod(axis) for i in range(x.shape[axis])]
    expected = np.stack([out_grad * product for product in others], axis)
    actual = KERNELS["prod_grad"](x, out, out_grad, **attrs)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-30)
    return x.size, repr((x.tolist(), out_grad.tolist(), axis))


def cpu_seconds():
    everyone = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in everyone)


def measure_usual(test, round_number):
    """CPU seconds, elements, and a hash of each case."""
    seen = []

    @settings(
        max_examples=USUAL_EXAMPLES,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @seed(round_number)
    @given(st.data())
    def usual(data):
        seen.append(test(data))

    started = time.process_time()
    usual()
    seconds = time.process_time() - started
    return seconds, sum(size for size, _ in seen), [hash(case) for _, case in seen]


def measure_ours(kernel, budget, round_number):
    selection = {"kernels": (kernel,), "scenarios": ("random",), "dtypes": ("float32",)}
    options = Options(**selection, budget=budget, seed=round_number)
    started = cpu_seconds()
    with closing(Executor(options)) as executor:
        cell, _ = run(plan(options, executor), executor)
    seconds = cpu_seconds() - started
    assert cell.verdict == "pass", cell

    return seconds, cell.elements, hashes_of_as_many(options, cell.cases)


def hashes_of_as_many(options, count):
    """Of the same stream, drawn again outside the timing and with nothing to steer it."""
    (recipe,) = selected_recipes(options)
    stream, hashes = CaseStream(recipe, options.seed), []

    def note(trials):
        hashes.extend(hash(repr((trial.case.inputs, trial.case.attrs))) for trial in trials)
        return 0.0 if len(hashes) < count else None

    note(stream.planned())
    stream.further(note)
    return hashes[:count]


def totals(rounds):
    """Cases a second, mean elements, and the share of distinct cases within a round."""
    seconds, elements, hashes = zip(*rounds, strict=True)
    cases = sum(map(len, hashes))
    return cases / sum(seconds), sum(elements) / cases, sum(map(len, map(set, hashes))) / cases


def main(budget):
    usual_tests = {
        "kron": usual_kron,
        "strided_slice": usual_strided_slice,
        "prod_grad": usual_prod_grad,
    }
    print("| Kernel | Test | Cases per CPU-second | Mean elements | Distinct cases | Ratio |")
    print("|---|---|---|---|---|---|")
    for kernel, test in usual_tests.items():
        # The two take turns, because a shared machine changes speed from minute to minute.
        rounds = [(measure_usual(test, n), measure_ours(kernel, budget, n)) for n in range(ROUNDS)]
        usual, ours = map(totals, zip(*rounds, strict=True))
        for name, (rate, size, distinct) in (("usual", usual), ("opconform", ours)):
            ratio = math.floor(10 * rate / usual[0]) / 10
            print(f"| {kernel} | {name} | {rate:,.0f} | {size:.1f} | {distinct:.1%} | {ratio} |")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 5)
