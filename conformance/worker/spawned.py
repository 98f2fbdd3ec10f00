"""The program of a worker that is not forked."""

import mmap
import os
import sys
from collections.abc import Sequence
from multiprocessing.connection import Listener
from typing import NoReturn

from opconform.conformance.worker.preload import import_quietly

LISTENING = b"the worker listens"


def main(address: str, progress_path: str, modules: Sequence[str]) -> NoReturn:
    if not (key := sys.stdin.buffer.read()):
        sys.exit("the parent is gone")
    with open(progress_path, "r+b") as shared:
        progress = memoryview(mmap.mmap(shared.fileno(), 8)).cast("q")
    with Listener(address, authkey=key) as listener:
        os.write(1, LISTENING + b"\n")
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), 1)
        connection = listener.accept()
    import_quietly(modules)
    # Imported late, so that the library comes first, as in a worker that is forked.
    from opconform.conformance.worker.serve import work

    connection.send(os.getpid())
    work(connection, progress, is_forked=False)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3:])
