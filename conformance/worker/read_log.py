"""A file in which the processes of a round of --watch say what they read, just before they do.

So it is complete even if an import fails or a call crashes, and it tells which version was read.
"""

import json
import os
from contextlib import suppress
from typing import IO, Literal, NamedTuple

VARIABLE = "OPCONFORM_READ_LOG"  # its path, which the round's jobs and workers inherit


class Entry(NamedTuple):
    event: Literal["read", "written", "answered", "refused"]
    path: str = ""
    digest: str = ""  # empty if there is no such file


def append(log: str, entry: Entry) -> None:
    """In one write, so that processes do not mix their lines."""
    with suppress(OSError):  # the round is over
        descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, json.dumps(entry).encode() + b"\n")
        finally:
            os.close(descriptor)


def new_entries(log: IO[bytes]) -> list[Entry]:
    *lines, unfinished = log.read().split(b"\n")
    log.seek(-len(unfinished), os.SEEK_CUR)
    return [Entry(*json.loads(line)) for line in lines]
