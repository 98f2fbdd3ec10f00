"""Writing files without harming those that are there."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from opconform.spec.errors import UsageError

FOLDER = Path("opconform-out")
_HEAD_BYTES = 4096


def prepare(paths: Sequence[Path], inputs: Sequence[Path] = ()) -> None:
    """Make the folders of files that are to be written, none of which may be used otherwise."""
    taken = set(map(os.path.realpath, inputs))
    for path in paths:
        with writing(path):
            if os.path.realpath(path) in taken and (path.is_file() or not path.exists()):
                raise UsageError(f"{path} is named twice, and would be overwritten")
            taken.add(os.path.realpath(path))
            is_new_folder = not path.parent.exists()
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise UsageError(f"cannot write {path}: it is a folder, or read-only")
            if is_new_folder and path.parent == FOLDER:
                (FOLDER / ".gitignore").write_text("*\n")


def refuse_to_overwrite(paths: Sequence[Path], *, but_for: str = "") -> None:
    """A slip such as `report --html *.jsonl` names an input where an output belongs."""
    for path in paths:
        if (content := content_of(path)) and content != but_for:
            raise UsageError(f"{path} holds {content}, and would be overwritten")


def content_of(path: Path) -> str | None:
    """What a file holds, if it is of a kind that opconform reads."""
    head = b""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES).replace(b"\0", b"")
    if not head:
        return None
    if path.suffix in (".py", ".toml"):
        return "source or settings"
    if re.match(rb'\W*\{[^\n]*"type"\s*:\s*"header"', head):
        return "results"
    return "cases" if re.match(rb'(?s)\W*\{.*"(kernel|inputs)"\s*:', head) else None


def write_file(path: Path, text: str) -> None:
    """Replace a file whole, so that an interruption loses nothing that it held."""
    content = text.encode(errors="backslashreplace")
    with writing(path):
        is_special = path.is_symlink() or (path.exists() and not path.is_file())  # as /dev/stdout
        if is_special or not os.access(path.parent, os.W_OK):
            path.write_bytes(content)
            return
        partial = path.with_name(f".opconform-{os.getpid()}")
        try:
            partial.write_bytes(content)
            if path.exists():
                shutil.copymode(path, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None
