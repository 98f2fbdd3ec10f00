"""From a file to text, and from plain values to typed records. Every reader starts here."""

import codecs
import os
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from opconform.spec.errors import UsageError, unknown

MAX_JSON_BYTES = 2**30  # results, cases and manifests
MAX_TOML_BYTES = 2**26  # known failures and settings

Record = TypeVar("Record")


def read_text(path: Path, limit: int = MAX_JSON_BYTES, *, may_be_cut: bool = False) -> str:
    """With plain line ends. A file that `may_be_cut` may stop in the middle of a character."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe, whose length shows by reading
            content = b"" if size > limit else file.read(size or limit + 1)
        if max(size, len(content)) > limit:
            raise UsageError(f"{path}: the file is larger than the limit of {limit >> 20:,} MiB")
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(content, final=not may_be_cut)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None
    # Files that were joined keep their byte-order marks.
    return re.sub(r"\r\n?", "\n", text).replace("\ufeff", "")


def validated(record_type: type[Record], value: Any) -> Record:
    """The record that a JSON or TOML value stands for. An error names the key and the cause."""
    try:
        return msgspec.convert(value, record_type)
    except (msgspec.ValidationError, UnicodeError) as error:
        cause, _, place = str(error).partition(" - at `$")
    if extra := re.fullmatch("Object contains unknown field `(.*)`", cause, re.DOTALL):
        raise unknown("key", extra[1], record_type.__annotations__)
    cause = cause.replace("Object missing required field", "missing")
    cause = cause[0].lower() + cause[1:]
    raise UsageError(f"{place.strip('.`')}: {cause}" if place else cause)
