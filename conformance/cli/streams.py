"""Standard output that cannot change a command's result, and streams from another process."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Any

from opconform.spec.errors import UsageError


class _Output(io.FileIO):
    _is_lost = False

    def write(self, content: Any) -> int:
        try:
            return len(content) if self._is_lost else super().write(content)
        except OSError as error:
            self._is_lost = True
            if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has seen enough
                return len(content)
            raise UsageError(f"cannot write to standard output: {error.strerror}") from None


def protect_stdout() -> None:
    """From being closed, from a closed pipe, and from text that its encoding lacks."""
    stream = sys.stdout
    if stream is None or stream.closed:
        print("warning: standard output is closed, so nothing is shown there", file=sys.stderr)
        sys.stdout = open(os.devnull, "w", errors="backslashreplace")  # noqa: SIM115
        return
    if stream is not sys.__stdout__ or not isinstance(stream, io.TextIOWrapper):
        return
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
    else:
        buffer = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(
            buffer, stream.encoding, "backslashreplace", line_buffering=True
        )


def adopt_streams(descriptors: Sequence[int]) -> None:
    """Make these the standard three. Python's objects are made anew, since they know their file."""
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        old = getattr(sys, f"__{name}__")
        old.flush()
        os.dup2(descriptors[number], number)
        os.close(descriptors[number])
        size = 0 if old.write_through and name != "stdin" else -1  # as with python -u
        buffer = open(number, old.mode + "b", size, closefd=False)  # noqa: SIM115
        by_line = name == "stderr" or buffer.isatty()
        new = io.TextIOWrapper(buffer, old.encoding, old.errors, "\n", by_line, old.write_through)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
