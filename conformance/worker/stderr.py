"""Where workers write their stderr, and the part of it that is worth showing."""

import os
import re
import sys
import tempfile

_SHOWN = 2000  # characters
_READ = 2**16  # bytes, enough to reach past the fault handler's list of modules
_MAX_BYTES = 2**26
_OUR_FOLDER = re.escape(os.path.dirname(__file__))
_NOISE = re.compile(
    rf'^  File "(<frozen|{_OUR_FOLDER}).*\n(    .*\n)*|^Extension modules: .*\n', re.MULTILINE
)
_EMPTY_STACK = re.compile(r"^(Stack|Traceback) \(most recent call \w+\):\n(?!  )", re.MULTILINE)


class StderrFile:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0, prefix="opconform-")  # noqa: SIM115
        # Writers share our position in it. Appending keeps them from writing where we read.
        if sys.platform != "win32":
            import fcntl

            fcntl.fcntl(self.file, fcntl.F_SETFL, os.O_APPEND)

    def clear(self) -> None:
        if self._size():
            self.file.seek(0)
            self.file.truncate(0)

    def trim(self) -> None:
        """Keep a flood from filling the disk."""
        if self._size() > _MAX_BYTES:
            end = self._end()
            self.clear()
            self.file.write(end)

    def tail(self) -> str:
        text = _NOISE.sub("", self._end().decode(errors="replace") + "\n")
        return _EMPTY_STACK.sub("", text).strip()[-_SHOWN:]

    def _size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def _end(self) -> bytes:
        self.file.seek(max(self._size() - _READ, 0))
        return self.file.read(_READ)
