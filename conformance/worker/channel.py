"""Messages between the harness and a worker, sent with no whole copy of a large tensor.

They go through shared memory, which costs a third of what a socket does. The connection only says
whose turn it is, and shows when the other process has gone.
"""

import copyreg
import io
import mmap
import pickle
from multiprocessing.connection import Connection
from typing import IO, Any

_PIECE = 2**20  # bytes
_PROGRESS_BYTES = 8


class SharedMemory:
    """A file that the harness and its workers all map."""

    def __init__(self, descriptor: int) -> None:
        self.piece = mmap.mmap(descriptor, _PIECE)
        # The worker writes here which item it is on, so that a batch costs one message.
        self.progress = memoryview(mmap.mmap(descriptor, _PROGRESS_BYTES, offset=_PIECE)).cast("q")

    @classmethod
    def made_in(cls, file: IO[bytes]) -> "SharedMemory":
        file.write(bytes(_PIECE + _PROGRESS_BYTES))  # a hole on a full disk would be a bus error
        file.flush()
        return cls(file.fileno())

    def close(self) -> None:
        self.piece.close()
        self.progress.release()


class Channel:
    """The two ends take turns to send."""

    def __init__(self, connection: Connection, shared: SharedMemory) -> None:
        self.poll, self.close = connection.poll, connection.close
        self._connection, self._piece = connection, shared.piece

    def send(self, message: object) -> None:
        self._connection.fileno()  # it raises in a kernel's fork, which must not write either
        outgoing = _Outgoing(self._connection, self._piece)
        pickler = pickle.Pickler(outgoing, protocol=5)
        pickler.dispatch_table = copyreg.dispatch_table | {memoryview: _as_bytes}
        pickler.dump(message)
        outgoing.hand_over()

    def recv(self) -> Any:
        return pickle.load(io.BufferedReader(_Incoming(self._connection, self._piece)))


def _as_bytes(view: memoryview) -> tuple[Any, ...]:
    """A read-only view of an array stands for bytes, and arrives as bytes."""
    return bytes, (pickle.PickleBuffer(view),)


class _Outgoing:
    """One message, which is handed over whenever it fills the piece."""

    def __init__(self, connection: Connection, piece: mmap.mmap) -> None:
        self._connection, self._piece = connection, piece
        piece.seek(0)

    def write(self, data: Any) -> None:
        left = memoryview(data).cast("B")
        while left := left[self._piece.write(left[: _PIECE - self._piece.tell()]) :]:
            self.hand_over()
            self._connection.recv()  # the piece has been read
            self._piece.seek(0)

    def hand_over(self) -> None:
        self._connection.send(self._piece.tell())


class _Incoming(io.RawIOBase):
    """One message, whose next piece is asked for when it is needed."""

    def __init__(self, connection: Connection, piece: mmap.mmap) -> None:
        self._connection, self._piece = connection, piece
        self._start, self._end = 0, connection.recv()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._start == self._end:
            self._connection.send(None)
            self._start, self._end = 0, self._connection.recv()
        start, self._start = self._start, min(self._start + len(buffer), self._end)
        buffer[: self._start - start] = memoryview(self._piece)[start : self._start]
        return int(self._start - start)
