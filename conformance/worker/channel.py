"""Messages between the harness and a worker, sent with no whole copy of a large tensor."""

import copyreg
import io
import os
import pickle
from multiprocessing.connection import Connection
from typing import Any

_PIECE = 2**18  # bytes


class Channel:
    """Unlike `Connection.send`, pickling to a stream writes and reads large bytes in place."""

    def __init__(self, connection: Connection, *, is_forked: bool) -> None:
        self.poll, self.close = connection.poll, connection.close
        self._stream = _Descriptor(connection) if is_forked else _Pieces(connection)
        self._reader = io.BufferedReader(self._stream, _PIECE)

    def send(self, message: object) -> None:
        pickler = pickle.Pickler(self._stream, protocol=5)
        pickler.dispatch_table = copyreg.dispatch_table | {memoryview: _as_bytes}
        pickler.dump(message)

    def recv(self) -> Any:
        return pickle.load(self._reader)


def _as_bytes(view: memoryview) -> tuple[Any, ...]:
    """A read-only view of an array stands for bytes, and arrives as bytes."""
    return bytes, (pickle.PickleBuffer(view),)


class _Descriptor(io.RawIOBase):
    """A connection's socket as a stream. It spares the copies that `recv_bytes` makes."""

    def __init__(self, connection: Connection) -> None:
        self._fileno = connection.fileno

    def readable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        left = content = memoryview(data).cast("B")
        while left:
            left = left[os.write(self._fileno(), left) :]
        return len(content)

    def readinto(self, buffer: Any) -> int:
        if not (size := os.readv(self._fileno(), [buffer])):
            raise EOFError
        return size


class _Pieces(io.RawIOBase):
    """Any connection as a stream. On Windows it has no file descriptor."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        content = memoryview(data).cast("B")
        for start in range(0, len(content), _PIECE):
            self._connection.send_bytes(content[start : start + _PIECE])
        return len(content)

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(self._connection.recv_bytes())
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size
