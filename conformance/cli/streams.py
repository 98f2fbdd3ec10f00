"""Standard output that cannot change a command's result."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opconform.spec.errors import UsageError


class _Output(io.BufferedWriter):
    """It wraps the buffer. Below that, Ctrl-C could hide a write, which would then be repeated."""

    def write(self, content: Any) -> int:
        with self._until_lost():
            super().write(content)
        return len(content)

    def flush(self) -> None:
        with self._until_lost():
            super().flush()

    @contextmanager
    def _until_lost(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), self.fileno())
            if not isinstance(error, BrokenPipeError):  # a reader such as `head` has seen enough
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
        buffer = _Output(io.FileIO(stream.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(
            buffer, stream.encoding, "backslashreplace", line_buffering=True
        )
