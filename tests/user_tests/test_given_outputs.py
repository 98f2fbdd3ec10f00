"""Functions that write to an array of the harness: --out-arg and --in-place."""

import sys

import numpy as np
import pytest

import opconform
from opconform.backends.loading import Calling, Target, load
from opconform.backends.numpy_backend import NumpyBackend
from opconform.conformance.worker.convention import convention_of

RESULTS = "opconform-out/results.jsonl"
FILE = """
import numpy as np

def at(array, index):
    flat = np.lib.stride_tricks.as_strided(array, (2,), (index * array.itemsize,))
    return flat[1:]

def f({parameters}):
    {call}
    {fault}
"""
OUT_ARG = "kron", "x, y, out", "out[...] = np.kron(x, y)", "--out-arg=out"
IN_PLACE = "exp", "x", "np.exp(x, out=x)", "--in-place=x"
SKIPS_LAST = "kron", "x, y, out", "out.flat[:-1] = np.kron(x, y).flat[:-1]", "--out-arg=out"
READS_OUT = "kron", "x, y, out", "out[...] = 0 * out + np.kron(x, y)", "--out-arg=out"
FAULTS = {
    "past_the_end": (OUT_ARG, "at(out, out.size)[0] = 1", "overrun", "1 element past the end of"),
    "far": (OUT_ARG, "at(out, out.size + 99)[0] = 1", "overrun", "up to 100 away"),
    "before": (OUT_ARG, "at(out, -1)[0] = 1", "overrun", "1 element before the start of out"),
    "copied_padding": (OUT_ARG, "at(out, out.size)[0] = at(x, x.size)[0]", "overrun", "past"),
    "in_place": (IN_PLACE, "at(x, x.size)[0] = 1", "overrun", "past the end of x"),
    "unwritten": (SKIPS_LAST, "", "value", "never written"),
    "reads_its_output": (READS_OUT, "", "value", "is nan"),
}


def check(user, form, fault="", *more):
    kernel, parameters, call, option = form
    user.write("k.py", FILE.format(parameters=parameters, call=call, fault=fault))
    return in_process(user, "check", kernel, option, *(more or user.ONE_CELL))


def in_process(user, *arguments):
    """That is safe, since each stray write lands in a guard."""
    try:
        return user.cli(*arguments, "--impl=k.py:f", "--in-process")
    finally:
        sys.modules.pop("k", None)


@pytest.mark.parametrize(("form", "fault", "kind", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_and_shows_again(user, form, fault, kind, words):
    ran = check(user, form, fault)
    (failure,) = user.cells()[0].failures
    assert (ran.status, failure.kind, failure.repeats) == (1, kind, True)
    assert words in ran.out and form[3].replace("=", " ") in ran.out
    assert in_process(user, "replay", RESULTS, form[3]).status == 1
    assert "AssertionError" in user.python("-", stdin=failure.reproducer).err
    _, parameters, call, _ = IN_PLACE if form is IN_PLACE else OUT_ARG
    user.write("k.py", FILE.format(parameters=parameters, call=call, fault=""))
    assert user.python("-", stdin=failure.reproducer).out == "ok\n"


@pytest.mark.parametrize("form", [OUT_ARG, IN_PLACE], ids=["out_arg", "in_place"])
def test_a_correct_function_passes(user, form):
    assert check(user, form, "", "--quick", "--dtype=float16").status == 0


def test_an_element_that_should_be_nan_must_be_written_too():
    def skips_nan(x, out):
        np.copyto(out, np.exp(x), where=~np.isnan(x))

    chosen = {"dtypes": "float32", "scenarios": "nan", "in_process": True}
    assert "never written" in str(opconform.check("exp", skips_nan, out_arg="out", **chosen))


def test_several_outputs_get_a_keyword_each_or_one_tuple():
    def each(x, *, values, indices, **attrs):
        values[...], indices[...] = NumpyBackend.kernels["topk"](x, **attrs)

    def together(x, *, out, **attrs):
        each(x, values=out[0], indices=out[1], **attrs)

    chosen = {"dtypes": "float32", "scenarios": "random", "in_process": True}
    assert opconform.check("topk", each, out_arg="values,indices", **chosen)
    assert opconform.check("topk", together, out_arg="out", **chosen)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"out_arg": "result"}, "with the output passed as result"),
        ({"in_place": "z"}, "input 'z'"),
        ({"in_place": "x", "out_arg": "out"}, "choose one"),
        ({"in_place": "x,y"}, "for each output"),
    ],
)
def test_a_wrong_name_is_refused(options, words):
    with pytest.raises(opconform.UsageError, match=words):
        opconform.check("kron", lambda x, y, out=None: None, in_process=True, **options)


@pytest.mark.parametrize(
    ("function", "passed"),
    [(lambda x: x, {}), (lambda x, axis: x, {"axis": -1}), (lambda x, **more: x, {"axis": -1})],
)
def test_a_fixed_attribute_goes_only_to_a_function_that_takes_it(function, passed):
    backend = load(Target("numpy", "softmax", function, Calling()))
    assert convention_of(backend, "softmax", ["axis"]).passed({"axis": -1}) == passed


def test_the_keywords_of_several_outputs_may_be_a_list():
    def both(x, a, b):
        np.abs(x, out=a), np.negative(x, out=b)

    op = opconform.from_reference(lambda x: (np.abs(x), -x), x="n")
    narrow = {"dtypes": "float32", "scenarios": "random", "in_process": True}
    assert opconform.check(op, both, out_arg=["a", "b"], **narrow).ok
    with pytest.raises(opconform.UsageError, match="array names a library"):
        opconform.check(op, both, array=None)
