"""Where workers write their stderr, and the part of it that is worth showing."""

import os
import re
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
        descriptor, path = tempfile.mkstemp(prefix="opconform-")
        # In append mode, so that writers start again at 0 when it is emptied.
        self.file = open(path, "a+b", buffering=0)  # noqa: SIM115
        os.close(descriptor)
        os.unlink(path)

    def clear(self) -> None:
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
        return os.pread(self.file.fileno(), _READ, max(self._size() - _READ, 0))
