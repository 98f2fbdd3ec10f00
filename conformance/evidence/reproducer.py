"""A script that shows a failure, exits non-zero while it lasts, and needs no opconform."""

from collections.abc import Iterator

from opconform.backends.running.layouts import POISON, lay_out
from opconform.backends.running.loading import shipped
from opconform.backends.running.packing import pack
from opconform.conformance.engine.subject import Subject
from opconform.conformance.generation.scenario import Trial
from opconform.conformance.judging.judge import Fault
from opconform.conformance.workers.worker import Limits
from opconform.reports.wording.text import one_line, printable
from opconform.spec.dtypes import BFLOAT16, DType, Scalar
from opconform.spec.kernel import Formulas, Inputs
from opconform.spec.named import flattened, members
from opconform.spec.rules import Rule
from opconform.spec.tensor import CONTIGUOUS, Tensor

_PLAIN = """
def tensor(values, dtype, shape):
    host = np.array(values, dtype).reshape(shape)
    stored.append((from_numpy(host.copy(), device), host))
    return stored[-1][0]
"""
_STRIDED = """
def tensor(values, dtype, shape, strides, offset, size, padding):
    host = np.frombuffer(bytearray(padding * size), dtype)
    steps = [stride * host.itemsize for stride in strides]
    np.lib.stride_tricks.as_strided(host[offset:], shape, steps)[...] = np.reshape(
        np.array(values, dtype), shape
    )
    stored.append((from_numpy(host.copy(), device), host))
    return view(stored[-1][0], shape, strides, offset)
"""
_MUST_RAISE = """try:
    result = {call}
except Exception as error:
    print("rejected, as it should be:", error)
else:
    raise SystemExit(f"accepted invalid input, and returned {{result!r}}")"""
_UNCHANGED = """for storage, before in stored:
    assert to_numpy(storage).tobytes() == before.tobytes(), 'an input or its padding changed'"""
_MAX_CHECKED = 4


def reproducer(source: str, subject: Subject, trial: Trial, fault: Fault, limits: Limits) -> str:
    case, column = trial.case, subject.column
    tensors = flattened(case.inputs)
    # Padding and offsets are left out where they cannot be the cause.
    is_plain = len(subject.declared.layouts) == 1 or (
        all(tensor.layout == CONTIGUOUS for tensor in tensors)
        and fault.kind != "mutated_input"
        and (column.backend in shipped() or fault.kind not in ("value", "crash"))
    )
    release = f"{column.library} {column.version}".strip() or column.backend
    lines = [f"# {printable(one_line(f'{case.kernel.name}, {release}: {fault.message}', 200))}"]
    lines += [source.strip(), "\n"]
    if "import numpy as np" not in source:
        lines.insert(1, "import numpy as np")
    if case.dtype is BFLOAT16 and "import ml_dtypes" not in source:
        lines.insert(1, "import ml_dtypes")
    lines += [(_PLAIN if is_plain else _STRIDED).strip(), "\n"]
    lines += [
        f"device, stored, inf, nan = {column.device!r}, [], np.inf, np.nan",
        "activate(device)",
    ]
    lines += _guards(fault, limits)

    arguments = [*case.inputs, *(f"{name}={_literal(v)}" for name, v in case.attrs.items())]
    call = f"kernel({', '.join(arguments)})"
    if case.previous is not None:
        lines += [*_assignments(case.previous, is_plain), f"earlier = {call}"]
    if fault.kind == "overwritten_output":
        lines += ["as_returned = repr(earlier)"]
    lines += _assignments(case.inputs, is_plain)
    if isinstance(trial.expected, Rule):
        lines.append(_MUST_RAISE.format(call=call))
    else:
        lines += [f"{', '.join(trial.expected)} = {call}", *_checks(trial.expected, fault)]
        lines.append('print("ok")')
    return "\n".join(lines) + "\n"


def _guards(fault: Fault, limits: Limits) -> Iterator[str]:
    if fault.kind == "hang":
        yield "import faulthandler"
        yield f"faulthandler.dump_traceback_later({limits.seconds!r}, exit=True)"
    if fault.kind == "memory":
        yield "import resource"
        yield f"resource.setrlimit(resource.RLIMIT_DATA, ({int(limits.memory) + 2**30},) * 2)"


def _assignments(inputs: Inputs, is_plain: bool) -> Iterator[str]:
    for name, value in inputs.items():
        if isinstance(value, list):
            yield "\n".join([f"{name} = [", *(f"    {_tensor(t, is_plain)}," for t in value), "]"])
        else:
            yield f"{name} = {_tensor(value, is_plain)}"


def _tensor(tensor: Tensor, is_plain: bool) -> str:
    values = f"[{', '.join(map(_literal, tensor.data))}]"
    plain = f"{values}, {_dtype(tensor.dtype)}, {tensor.shape}"
    if is_plain:
        return f"tensor({plain})"
    strides, offset, size = lay_out(pack(tensor))[1]
    padding = POISON[tensor.dtype.name]
    return f"tensor({plain}, strides={strides}, offset={offset}, size={size}, padding={padding!r})"


def _dtype(dtype: DType) -> str:
    return "ml_dtypes.bfloat16" if dtype is BFLOAT16 else repr(dtype.name)


def _literal(value: Scalar) -> str:
    return f"complex({value.real!r}, {value.imag!r})" if isinstance(value, complex) else repr(value)


def _checks(expected: Formulas, fault: Fault) -> Iterator[str]:
    for name, output in expected.items():
        if isinstance(output, list):
            test = f"isinstance({name}, (list, tuple)) and len({name}) == {len(output)}"
            yield f"assert {test}, {name}"
    of_interest = {wrong.output for wrong in fault.wrong} or {fault.message.partition(" ")[0]}
    for number, (name, formula) in enumerate(members(expected)):
        if name not in of_interest and number >= _MAX_CHECKED:
            continue
        variable, _, position = name.partition(".")
        array = f"{variable}[{position}]" if position else variable
        if fault.kind == "device":
            yield f"assert device in str({array}.device).lower(), {array}.device"
        yield f"result = to_numpy({array})"
        yield f"assert result.shape == {formula.shape}, result.shape"
        yield f"assert result.dtype == {_dtype(formula.dtype)}, result.dtype"
        for wrong in [wrong for wrong in fault.wrong if wrong.output == name][:_MAX_CHECKED]:
            yield f"value = result[{wrong.at}].item()"
            complaint = f"{name}{list(wrong.at)} should be {wrong.allowed}, not"
            yield f"assert {wrong.allowed.condition('value')}, ({complaint!r}, value)"
    if fault.kind == "mutated_input":
        yield _UNCHANGED
    if fault.kind == "overwritten_output":
        yield 'assert repr(earlier) == as_returned, "the second call changed the first result"'
