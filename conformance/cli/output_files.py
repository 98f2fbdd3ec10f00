"""Writing files without harming those that are there."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from opconform.conformance.cases.files import json_values
from opconform.reports.junit import render_junit
from opconform.reports.reading import read_text
from opconform.reports.records import Header, Results
from opconform.reports.results_file import read_results
from opconform.spec.errors import UsageError

FOLDER = Path("opconform-out")
_UNFINISHED_PAGE = "<!doctype html><title>opconform</title><p>The latest run has not finished.\n"
_REPORT_SUFFIXES = (".html", ".htm", ".xml", ".md")
# Ours may have any name, as a CI job's summary file does.
_REPORT_OPENINGS = (b"<!doctype html>", b"<?xml ", b"## Conformance ")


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
            with suppress(FileNotFoundError):
                path.stat()  # from Python 3.14, `exists` hides that a name is too long
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise UsageError(f"cannot write {path}: it is a folder, or read-only")
            if is_new_folder and path.parent == FOLDER:
                (FOLDER / ".gitignore").write_text("*\n")


def refuse_to_overwrite(reports: Sequence[Path], results: Path | None = None) -> None:
    """A slip such as `report --html *.jsonl` names an input where an output belongs."""
    if results and has_content(results) and not holds_results(results):
        raise UsageError(f"{results} is not a results file, and would be overwritten")
    for path in reports:
        if has_content(path) and not _is_report(path) and not _is_step_summary(path):
            raise UsageError(f"{path} is not a report, and would be overwritten")


def holds_results(path: Path) -> bool:
    """Results declare themselves by the tag of their first record."""
    with suppress(UsageError):  # whoever reads the file for its content says what is wrong
        text = read_text(path, may_be_cut=True) if has_content(path) else ""
        _, first = next(json_values(text, str(path)), ("", None))
        return isinstance(first, dict) and first.get("type") == "header"
    return False


def last_results(path: Path) -> Results | None:
    with suppress(UsageError):  # a run can do without them
        return read_results(path) if has_content(path) else None
    return None


def _is_report(path: Path) -> bool:
    if path.suffix.lower() in _REPORT_SUFFIXES:
        return True
    with writing(path), path.open("rb") as file:
        return file.read(64).startswith(_REPORT_OPENINGS)


def _is_step_summary(path: Path) -> bool:
    """Of GitHub Actions, to which each command of a step adds its part."""
    return str(path) == os.environ.get("GITHUB_STEP_SUMMARY")


def has_content(path: Path) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0


def retire_reports(html: Path | None, junit: Path | None, inputs: Sequence[Path] = ()) -> None:
    """Replace earlier reports, which would pass for those of a command that never finishes."""
    unfinished = render_junit([Results(Header(0, "", ""))])
    spared = set(map(os.path.realpath, inputs))
    for path, text in ((html, _UNFINISHED_PAGE), (junit, unfinished)):
        if path and has_content(path) and os.path.realpath(path) not in spared and _is_report(path):
            write_file(path, text)


def remove_if_empty(path: Path) -> None:
    """Take back a file or folder that was made for a run which wrote nothing."""
    with suppress(OSError):
        if path == FOLDER and os.listdir(path) == [".gitignore"]:
            (path / ".gitignore").unlink()
        if path.is_dir():
            path.rmdir()
        elif not has_content(path):
            path.unlink()


def lock(path: Path, held: ExitStack) -> None:
    """Keep other runs from a file until `held` closes. The lock ends with the process, too."""
    if sys.platform == "win32" or not os.path.isfile(path):
        return
    import fcntl

    with writing(path):
        file = held.enter_context(path.open("ab"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"another run is writing {path}. Wait for it, or name other files with --out and "
                "--html."
            ) from None
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise  # those three mean a file system without locks


def write_file(path: Path, text: str) -> None:
    """Replace a file whole, so that an interruption loses nothing that it held."""
    content = text.encode(errors="backslashreplace")
    with writing(path):
        if _is_step_summary(path) and has_content(path):
            content = path.read_bytes() + b"\n" + content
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
