"""What goes wrong in a reference, told as the reference's own mistake, with its file and line."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from traceback import walk_stack, walk_tb
from types import FrameType

from opconform.spec.errors import UsageError, describe_error
from opconform.spec.formulas.nodes import Untraceable

_LIBRARIES = ("opconform", "torch", "numpy", "functools", "contextlib")
NO_RULE = "opconform has no rule for it"


class ReferenceRaised(UsageError):
    """The reference raised an exception of its own."""


def called(
    reference: Callable[..., object], arguments: Sequence[object], inputs: str
) -> list[object]:
    """Its outputs. `inputs` describes the arguments, for a message."""
    try:
        returned = reference(*arguments)
    except UsageError:
        raise
    except Exception as error:
        line = _first_line(reversed(list(walk_tb(error.__traceback__))))
        raise raised(line, inputs, error) from error
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def raised(line: str, inputs: str, error: Exception) -> ReferenceRaised:
    return ReferenceRaised(f"{line}the reference, given {inputs}, raised {describe_error(error)}")


def line_being_traced() -> str:
    """The innermost line outside the libraries that is running now, as a prefix for a message."""
    return _first_line(walk_stack(sys._getframe()))


def untraceable(line: str, step: str, reason: object) -> UsageError:
    return UsageError(f"{line}the reference's {step} cannot be traced: {reason}")


def require_options(
    translate: Callable[..., object], arguments: Sequence[object], keywords: Mapping[str, object]
) -> None:
    """An option that a translation does not know must not be ignored."""
    try:
        inspect.signature(translate).bind(*arguments, **keywords)
    except TypeError:
        said = f" ({', '.join(keywords)})" if keywords else ""
        raise Untraceable(f"its options{said} are not traced") from None


def not_a_tensor(returned: object) -> UsageError:
    kind = type(returned).__name__
    return UsageError(f"the reference must return a tensor or a tuple of tensors, not {kind}")


def _first_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The frames go from the innermost outward, as far as the harness's call of the reference."""
    for frame, line in frames:
        if frame.f_code is called.__code__:
            break
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            return f"{os.path.basename(frame.f_code.co_filename)}:{line}: "
    return ""
