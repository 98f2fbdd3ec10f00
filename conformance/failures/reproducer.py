"""A script that shows a failure, exits non-zero while it lasts, and needs no opconform."""

import builtins
import math
import symtable
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import indent

from opconform.backends.host import DIRT
from opconform.backends.loading import shipped
from opconform.conformance.cases.deflating import with_origins
from opconform.conformance.cases.layouts import PADDING, POISON, lay_out, lay_out_shared
from opconform.conformance.cases.packed import Packed, pack, unpack
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.failures.literals import (
    DEALT,
    IN_PLACES,
    TILED,
    UNPACKED,
    data_literal,
    dtype_literal,
    literal,
)
from opconform.conformance.failures.record import Found
from opconform.conformance.failures.sources import Source
from opconform.conformance.judge.requests import forms_for
from opconform.conformance.judge.values import Wrong
from opconform.conformance.worker import interpreter_pace
from opconform.conformance.worker.convention import Convention
from opconform.conformance.worker.destinations import DIRTY, GUARD, UNWRITTEN, guarded
from opconform.conformance.worker.messages import Symptom
from opconform.conformance.worker.worker import Limits
from opconform.reports.records import Column
from opconform.reports.text import one_line, printable
from opconform.spec.case import Case
from opconform.spec.dtypes import DTYPES
from opconform.spec.kernel import Formulas, Inputs
from opconform.spec.members import flattened, members
from opconform.spec.rules import Rule
from opconform.spec.tensor import CONTIGUOUS, Tensor

_PLAIN = """def tensor(values, dtype, shape):
    return from_numpy(np.array(values, dtype).reshape(shape), device)"""
_STRIDED = """def tensor(values, dtype, shape, strides, offset, size, padding):
    host = np.frombuffer(bytearray(padding * size), dtype)
    steps = [stride * host.itemsize for stride in strides]
    elements = np.ndarray(shape, dtype, host, offset * host.itemsize, steps)
    elements[...] = np.array(values, dtype).reshape(shape)
    stored.append((from_numpy(host.copy(), device), host))
    return view(stored[-1][0], shape, strides, offset)"""
_GUARDED = """def guarded(values, dtype, shape, strides, offset, size, padding):
    array = tensor(values, dtype, shape, strides, offset, size, padding)
    outside = np.ones(size, bool)
    np.ndarray(shape, bool, outside, offset, strides)[...] = False
    guards.append((*stored.pop(), outside))
    return array"""
_NO_OVERRUN = """for storage, before, outside in guards:
    is_kept = to_numpy(storage)[outside].tobytes() == before[outside].tobytes()
    assert is_kept, 'the call wrote outside its output'"""
_WATCHED = """def tensor(values, dtype, shape):
    host = np.array(values, dtype).reshape(shape)
    stored.append((from_numpy(host.copy(), device), host))
    return stored[-1][0]"""
_SNAPSHOT = """def snapshot(result):
    if isinstance(result, (list, tuple)):
        return list(map(snapshot, result))
    array = to_numpy(result)
    return array.shape, array.dtype, array.tobytes()"""
_MUST_RAISE = """try:
    result = {call}
except Exception as error:
    assert not isinstance(error, MemoryError), error
    print("rejected, as it should be:", error)
else:
    raise SystemExit(f"accepted invalid input, and returned {{result!r}}")"""
_EARLIER = """try:
    earlier = {call}
except Exception as error:
    print("an earlier call raised:", error)"""
_LIKE_THE_FIRST = """result = to_numpy({array})
first = first if turn else result.copy()
if result.tobytes() != first.tobytes():
    is_close = np.allclose(result.astype(complex), first.astype(complex), 0, {margin!r}, True)
    assert is_close, 'the same call gave another result'"""
_UNCHANGED = """for storage, before in stored:
    assert to_numpy(storage).tobytes() == before.tobytes(), 'an input or its padding changed'"""
_NEVER_REPEATED = """print("The failure never repeated, so this right call shows no mend.")
raise SystemExit(2)"""
_LIMITED = """import resource
in_use = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (in_use + {size},) * 2)"""
_IN_A_CHILD = """import os
if os.fork():  # the call exits with status 0, so a child makes it, and ends with 42 if it returns
    ended_early = os.waitstatus_to_exitcode(os.wait()[1]) != 42
    raise SystemExit("the call did not return" if ended_early else 0)"""
# What the steps assign to. A user's op may give one of these names to a tensor.
_OWN_NAMES = {"as_returned", "before", "earlier", "error", "first", "is_kept", "outside", "result"}
_OWN_NAMES |= {"device", "guards", "inf", "nan", "shared", "storage", "stored", "tensor", "value"}
_OWN_NAMES |= {"as_given", "in_use", "is_close", "ml_dtypes", "np", "os", "resource", "turn"}
# Each is in a script only if its steps call it. One of three forms of `tensor` always is.
_HELPERS = {"guarded": _GUARDED, "unpacked": UNPACKED, "dealt": DEALT, "tiled": TILED}
_HELPERS |= {"in_places": IN_PLACES, "snapshot": _SNAPSHOT}
_MAX_CHECKED = 4


def reproducer(code: Source, column: Column, found: Found, limits: Limits, *, repeats: bool) -> str:
    source, convention = code
    case, symptom = found.trial.case, found.symptom
    defined = _names_in(source)
    # Padding and offsets are left out where they cannot be the cause.
    is_plain = "view" not in defined or (
        all(
            t.layout == CONTIGUOUS and t.size  # libraries differ in the strides of an empty array
            for c in (case, *case.calls_before())
            for t in flattened(c.inputs)
        )
        and symptom.kind != "mutated_input"
        and not convention.gives_outputs
        and (column.backend in shipped() or symptom.kind not in ("value", "crash"))
    )
    steps = _Steps(
        found.trial._replace(case=with_origins(case)),
        symptom,
        found.judgement.counts.first_wrong,
        is_plain,
        convention,
        defined,
    )
    ending = 'print("ok")' if repeats else _NEVER_REPEATED
    body = "\n".join([*_start(symptom, limits), *steps.lines(), ending])
    if _exits_quietly(symptom):
        body += "\nprint(end='', flush=True)\nos._exit(42)"

    maker = _STRIDED if not is_plain else _WATCHED if symptom.kind == "mutated_input" else _PLAIN
    helpers = [maker, *(text for name, text in _HELPERS.items() if f"{name}(" in body)]
    imports = ["import ml_dtypes"] * ("ml_dtypes." in body) + ["import numpy as np"]
    release = f"{column.library} {column.version}".strip() or column.backend
    # Python reads "coding: ..." in the first two lines as an encoding, so the message comes later.
    comments = [f"{case.kernel.name}, {release}", "", symptom.message]
    head = [f"# {printable(one_line(text, 200))}".rstrip() for text in comments]
    if interpreter_pace.is_asked_for():
        head += ["import os", 'os.environ.setdefault("TRITON_INTERPRET", "1")']
    head += [line for line in imports if line not in source.splitlines()]
    constants = f"device, inf, nan = {column.device!r}, np.inf, np.nan"
    constants += "\nstored = []" * (maker is not _PLAIN) + "\nguards = []" * ("guarded(" in body)
    return "\n\n\n".join(["\n".join([*head, source.strip()]), *helpers, f"{constants}\n{body}\n"])


def _names_in(source: str) -> set[str]:
    """Those of its top level."""
    return set(symtable.symtable(source, "<reproducer>", "exec").get_identifiers())


def _exits_quietly(symptom: Symptom) -> bool:
    return symptom.kind == "crash" and "exited with status 0" in symptom.message


def _start(symptom: Symptom, limits: Limits) -> Iterator[str]:
    if _exits_quietly(symptom):
        yield _IN_A_CHILD
    if symptom.kind == "hang":
        yield "import faulthandler"
        yield f"faulthandler.dump_traceback_later({limits.seconds!r}, exit=True)"
    yield "activate(device)"
    if symptom.kind == "memory" and sys.platform == "linux":  # no other enforces this limit
        yield _LIMITED.format(size=int(limits.memory))


@dataclass
class _Steps:
    """Making the inputs, calling the kernel, and testing what it did."""

    trial: Trial
    symptom: Symptom
    wrong: list[Wrong]
    is_plain: bool
    convention: Convention
    defined: set[str]  # by the source of the code under test

    def lines(self) -> Iterator[str]:
        case, expected, kind = self.trial.case, self.trial.expected, self.symptom.kind
        for earlier in case.calls_before():
            yield from self._assignments(earlier.inputs)
            yield _EARLIER.format(call=self._call_text(earlier))
        if kind == "overwritten_output":
            yield "as_returned = snapshot(earlier)"
        yield from self._assignments(case.inputs)
        if isinstance(expected, Rule):
            yield _MUST_RAISE.format(call=self._call_text(case))
            return
        if case.calls == 1:
            yield from self._one_call(expected)
            return
        turn = []
        if self.convention.gives_outputs:  # the last call wrote them, and its guards are spent
            turn += ["stored, guards = [], []", *self._assignments(case.inputs)]
        turn += [*self._one_call(expected), *self._like_the_first()]
        yield f"for turn in range({10 * case.calls}):"
        yield indent("\n".join(turn), "    ")

    def _like_the_first(self) -> Iterator[str]:
        """Another element may be wrong each time, while a right sum may come in any order."""
        if self.wrong:
            errors = [abs(wrong.actual - wrong.expected) for wrong in self.wrong]
            margin = min(filter(math.isfinite, errors), default=sys.float_info.max) / 2
            yield _LIKE_THE_FIRST.format(array=self._array(self.wrong[0].output), margin=margin)

    def _one_call(self, expected: Formulas) -> Iterator[str]:
        case, kind = self.trial.case, self.symptom.kind
        call = self._call_text(case)
        read = [name for name in case.inputs if name not in self.convention.in_place]
        inputs = f"snapshot([{', '.join(map(self._variable, read))}])"
        if kind == "mutated_input":
            yield f"as_given = {inputs}"
        if kind == "value" and not self.convention.gives_outputs:
            yield from _dirtying(expected)
        if kind == "count" and len(expected) > 1:
            yield from [f"result = {call}", _is_list("result", len(expected))]
            call = "result"
        yield f"{', '.join(map(self._variable, expected))} = {call}"
        if kind == "overrun":
            yield _NO_OVERRUN
        yield from self._checks(expected)
        if kind == "mutated_input":
            yield _UNCHANGED
            yield f"assert {inputs} == as_given, 'an input reads its memory in another way'"
        if kind == "overwritten_output":
            yield 'assert snapshot(earlier) == as_returned, "the call changed the earlier result"'

    def _variable(self, name: str) -> str:
        """A tensor's name, unless the script needs that for something else."""
        is_taken = name in self.defined or name in _OWN_NAMES or name in _HELPERS
        return f"{name}_" if is_taken or hasattr(builtins, name) else name

    def _array(self, member: str) -> str:
        name, _, position = member.partition(".")
        return self._variable(name) + (f"[{position}]" if position else "")

    def _assignments(self, inputs: Inputs) -> Iterator[str]:
        tensors = flattened(inputs)
        content, views = (b"", {}) if self.is_plain else lay_out_shared(list(map(pack, tensors)))
        sharing = {id(tensors[number]): geometry for number, geometry in views.items()}
        if views:
            dtype = tensors[min(views)].dtype
            content = content[PADDING:-PADDING]
            whole = unpack(Packed(dtype.name, (len(content) // dtype.size,), content))
            yield f"{self._tensor(whole)}\nshared = {{}}"

        def made(name: str, tensor: Tensor) -> str:
            if name in self.convention.in_place and not self.is_plain:
                return _guarded(data_literal(tensor), pack(tensor))
            if id(tensor) not in sharing:
                return self._tensor(tensor)
            place = tensor.shape, *sharing[id(tensor)][:2]
            return f"shared.setdefault({place}, view(storage, *{place}))"

        yield from ["storage = stored[-1][0]"] * bool(views)
        for name in self.trial.case.kernel.inputs:
            if (value := inputs.get(name)) is None:
                yield f"{self._variable(name)} = None"
            elif isinstance(value, list):
                rows = [f"    {made(name, tensor)}," for tensor in value]
                yield "\n".join([f"{self._variable(name)} = [", *rows, "]"])
            else:
                yield f"{self._variable(name)} = {made(name, value)}"

    def _tensor(self, tensor: Tensor) -> str:
        arguments = f"{data_literal(tensor)}, {dtype_literal(tensor.dtype)}, {tensor.shape}"
        if not self.is_plain:
            strides, offset, size = lay_out(pack(tensor))[1]
            padding = POISON[tensor.dtype.name]
            arguments += f", {strides=}, {offset=}, {size=}, {padding=}"
        made = f"tensor({arguments})"
        return (
            f"with_lod({made}, {tensor.lod})" if "with_lod" in self.defined and tensor.lod else made
        )

    def _call_text(self, case: Case) -> str:
        """An expression whose value is the result."""
        convention, inputs = self.convention, list(map(self._variable, case.kernel.inputs))
        keywords = {name: literal(value) for name, value in convention.passed(case.attrs).items()}
        results = list(map(self._variable, convention.in_place))
        if convention.out_args:
            forms = forms_for(case)
            results = list(map(self._variable, forms))
            made = [
                f"({self._variable(name)} := {self._output(one)})" for name, one in forms.items()
            ]
            for name, one in convention.keywords(made).items():
                keywords[name] = f"({', '.join(one)})" if isinstance(one, tuple) else one
        call = f"kernel({', '.join([*inputs, *map('='.join, keywords.items())])})"
        return f"({call}, {', '.join(results)})[1{':' * (len(results) > 1)}]" if results else call

    def _output(self, form: Packed | list[Packed] | None) -> str:
        if not isinstance(form, Packed):
            return f"[{', '.join(map(self._output, form or []))}]"
        name, dtype = form.dtype, dtype_literal(DTYPES[form.dtype])
        # Where NaN is the right value, only dirt shows that it was never written.
        (dirt,) = unpack(Packed(name, (1,), DIRTY[name])).data
        is_dirty = any(wrong.actual.real == dirt.real for wrong in self.wrong)
        fill = (DIRTY if is_dirty else UNWRITTEN)[name]
        values = f"np.frombuffer({fill!r} * {math.prod(form.shape)}, {dtype})"
        return (
            f"tensor({values}, {dtype}, {form.shape})" if self.is_plain else _guarded(values, form)
        )

    def _checks(self, expected: Formulas) -> Iterator[str]:
        symptom = self.symptom
        for name, output in expected.items():
            if isinstance(output, list):
                yield _is_list(self._variable(name), len(output))
        of_interest = {wrong.output for wrong in self.wrong} or {symptom.message.partition(" ")[0]}
        for number, (name, formula) in enumerate(members(expected)):
            if name not in of_interest and number >= _MAX_CHECKED:
                continue
            array = self._array(name)
            if symptom.kind == "device":
                yield f"assert device in str({array}.device).lower(), {array}.device"
            if symptom.kind == "lod":
                yield f"assert lod_of({array}) == {formula.lod}, lod_of({array})"
            yield f"result = to_numpy({array})"
            yield f"assert result.shape == {formula.shape}, result.shape"
            yield f"assert result.dtype == {dtype_literal(formula.dtype)}, result.dtype"
            for wrong in [wrong for wrong in self.wrong if wrong.output == name][:_MAX_CHECKED]:
                yield f"value = result[{wrong.at}].item()"
                complaint = f"{name}{list(wrong.at) or ''} should be {wrong.allowed}, not"
                yield f"assert {wrong.allowed.condition('value')}, ({complaint!r}, value)"


def _guarded(values: str, packed: Packed) -> str:
    (strides, offset, size), padding = guarded(packed)[1], GUARD[packed.dtype]
    arguments = f"{values}, {dtype_literal(DTYPES[packed.dtype])}, {packed.shape}"
    return f"guarded({arguments}, {strides=}, {offset=}, {size=}, {padding=})"


def _dirtying(expected: Formulas) -> Iterator[str]:
    sizes = [math.prod(formula.shape) * formula.dtype.size for formula in flattened(expected)]
    blocks = f"[from_numpy(np.full(size, {DIRT}, 'uint8'), device) for size in {sizes[:8]}]"
    yield f"{blocks}  # freed, to show unwritten output"


def _is_list(variable: str, length: int) -> str:
    test = f"isinstance({variable}, (list, tuple)) and len({variable}) == {length}"
    return f"assert {test}, ('expected {length} arrays, not', {variable})"
