"""Standard output that cannot change a command's result."""

import io
import os
import sys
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
