"""Ways to put a result to the judge, for kernels and for formulas written in a test."""

import numpy as np

from opconform.conformance.cases.arrays import array_of, rounded_to
from opconform.conformance.cases.packed import pack
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.precision import precision_named
from opconform.conformance.worker.messages import Reply
from opconform.spec.case import Case
from opconform.spec.dtypes import ALL, dtype_named
from opconform.spec.kernel import Kernel
from opconform.spec.registry import kernel_named
from opconform.spec.tensor import Tensor
from opconform.spec.user_ops import guarded


def op(definition):
    """A kernel that no registry knows."""
    return Kernel(guarded(definition, ["out"]), "op", ALL, [], ["out"], False)


def held(values, dtype):
    dtype = dtype_named(dtype)
    with np.errstate(all="ignore"):
        array = rounded_to(dtype, np.asarray(values, complex if dtype.kind == "complex" else None))
    return Tensor(dtype, array.shape, array.ravel().tolist())


def array(tensor):
    return array_of(tensor.data, tensor.dtype).reshape(tensor.shape).copy()


def call(kernel, *values, dtype="float32", **attrs):
    kernel = kernel_named(kernel) if isinstance(kernel, str) else kernel
    tensors = [v if v is None or isinstance(v, Tensor) else held(v, dtype) for v in values]
    return Case(kernel, kernel.named(tensors), attrs)


def reference(case):
    (output,) = case.kernel.evaluate(case.inputs, case.attrs).values()
    return array(output)


def judged(case, result, precision="standard", **more):
    """The result is rounded to the output's dtype."""
    expected = case.formulas()
    (output,) = expected.values()
    reply = Reply(pack(held(result, output.dtype)))
    return Judge(precision=precision_named(precision), **more)(case, expected, reply)


def passes(case, result, precision="standard"):
    judgement = judged(case, result, precision)
    assert not judgement.counts.inconclusive
    return not judgement.symptoms


def stepped(values, ulps, dtype):
    """Each value moved away from zero by so many of its own last places."""
    dtype = dtype_named(dtype)
    if dtype.kind == "complex":
        part = "float32" if dtype.size == 8 else "float64"
        moved = np.array(values, complex)
        moved.real, moved.imag = stepped(moved.real, ulps, part), stepped(moved.imag, -ulps, part)
        return moved
    values = np.asarray(values, float)
    with np.errstate(all="ignore"):
        exponent = np.frexp(np.maximum(abs(values), dtype.smallest_normal))[1]
        return values + np.copysign(np.ldexp(1.0, exponent - dtype.precision), values) * ulps
