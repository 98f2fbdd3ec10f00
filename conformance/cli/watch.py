"""Checking again at each edit. Every round is a new process, which imports before it is needed."""

import os
import pickle
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from rich.console import Console

from opconform.conformance.cli.output_files import has_content, last_results
from opconform.conformance.cli.outputs import Outputs
from opconform.conformance.run.shared_options import Settings
from opconform.conformance.worker.code_files import drop_bytecode, file_digests, shown_path
from opconform.conformance.worker.guard import kill_family
from opconform.conformance.worker.parent_watch import start_follower
from opconform.conformance.worker.read_log import new_entries
from opconform.reports.results_file import remove_footer
from opconform.reports.text import counted, listed
from opconform.spec.errors import UsageError

_POLL_SECONDS = 0.025
_HEAD_START = 2  # seconds for which a round has the machine, before the next begins to import
_COARSEST_DATE = 2  # seconds within which a file system may give two saves the same date

Versions = dict[str, tuple[int, str]]  # by path: the date and the digest


class _Round:
    def __init__(self, kernel: str, impl: str, settings: Settings) -> None:
        self.read: dict[str, set[str]] = {}  # the digests that each file had when it was opened
        self.written: set[str] = set()
        self.outcome = ""
        self._first_read = 0.0
        cache = os.environ.get("HYPOTHESIS_STORAGE_DIRECTORY", ".hypothesis")
        self._cache = os.path.abspath(cache) + os.sep
        descriptor, self._path = tempfile.mkstemp(prefix="opconform-round-")
        self._log = open(descriptor, "r+b", buffering=0)  # noqa: SIM115
        self._log.write(pickle.dumps((kernel, impl, settings)))
        self._process = start_follower(f"{__package__}.watch_round", [], self._path, bufsize=0)

    def begin(self, named: Iterable[str]) -> None:
        self.read = {path: {digest} for path, (_, digest) in _versions(named).items()}
        assert self._process.stdin
        with suppress(OSError):  # `follow` finds it dead
            self._process.stdin.write(b".")

    def follow(self) -> None:
        """It has its outcome with the answer, while the process may still be tidying up."""
        status = self._process.poll()
        for event, path, digest in new_entries(self._log):
            if path.startswith(self._cache):
                continue
            if event == "read":
                self.read.setdefault(path, set()).add(digest)
                self._first_read = self._first_read or time.monotonic()
            elif event == "written":
                self.written.add(path)
            else:
                self.outcome = event
        if status is not None:
            self.stop()  # now, since its number is free for another process
            if not self.outcome:
                self.outcome = "died"
                how = f"signal {-status}" if status < 0 else f"status {status}"
                Console(stderr=True).out(f"error: the check ended with {how}", highlight=False)

    def seconds(self) -> float:
        """Since its own imports ended."""
        return self._first_read and time.monotonic() - self._first_read

    def outdated(self, known: set[str]) -> list[str]:
        """The files that it has read in another version than the present one."""
        paths = []
        for path, (_, digest) in _versions(self.read.keys() - self.written).items():
            was_temporary = not digest and path not in known
            if self.read[path] != {digest} and not was_temporary:
                paths.append(path)
        return sorted(paths)

    def stop(self) -> None:
        """Its servers and their workers follow it."""
        if self._log.closed:
            return
        kill_family(self._process.pid)
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
        self._log.close()
        Path(self._path).unlink(missing_ok=True)
        if self.read and not self.outcome and (console := Console(stderr=True)).is_terminal:
            console.file.write("\r\x1b[2K")  # its progress bar
            console.show_cursor()


class _Watch:
    def __init__(self, kernel: str, impl: str, settings: Settings) -> None:
        self._request, self._impl = (kernel, impl, settings), impl
        places = [impl.rpartition(":")[0], *settings.get("op", [])]
        self._named = {os.path.abspath(place) for place in places if os.path.isfile(place)}
        self._files = set(self._named)
        self._results = Outputs(settings).results
        self._rounds: list[_Round] = []  # the present one, and the next
        self._repeats_for_data = False

    def run(self) -> None:
        while True:
            present, known = self._checked(), self._files
            self._watch_files_of(present)
            # An import may have failed for want of a file.
            sources = _sources(self._files) if present.outcome == "refused" else []
            folders = set(map(os.path.dirname, sources))
            seen = self._look(folders)
            outdated = present.outdated(known)
            is_due = self._is_due_again(present, outdated)
            self._announce(outdated, is_due)
            self._prepare_next()
            now = self._await_edit(folders, {} if is_due else seen)
            self._rounds[0].stop()
            del self._rounds[0]
            drop_bytecode([*outdated, *(path for path in now if now[path] != seen.get(path))])
            print(flush=True)

    def close(self) -> None:
        for one in self._rounds:
            one.stop()

    def _checked(self) -> _Round:
        """A round that has its outcome, or was stopped since it had read code that is now old."""
        if not self._rounds:
            self._rounds.append(_Round(*self._request))
        present = self._rounds[0]
        earlier = self._results.read_bytes() if has_content(self._results) else b""
        present.begin(self._named)
        while not present.outcome:
            if _sources(present.outdated(self._files)):
                present.stop()
                if earlier and os.path.abspath(self._results) in present.written:
                    _keep_last_failures(self._results, earlier)
                break
            if present.seconds() > _HEAD_START:
                self._prepare_next()
            time.sleep(_POLL_SECONDS)
            present.follow()
        return present

    def _watch_files_of(self, present: _Round) -> None:
        self._files = self._named | (self._files | present.read.keys()) - present.written
        if not any(map(os.path.isfile, self._files)) and not self._named:
            raise UsageError(f"there is no file of {self._impl} to watch")

    def _is_due_again(self, present: _Round, outdated: list[str]) -> bool:
        """A program that the function starts may write to a data file in every round."""
        has_old_code = not present.outcome or bool(_sources(outdated))
        self._repeats_for_data = bool(outdated) and not has_old_code and not self._repeats_for_data
        return has_old_code or self._repeats_for_data

    def _announce(self, outdated: list[str], is_due: bool) -> None:
        names = listed([shown_path(path) or path for path in outdated]) if outdated else ""
        if is_due:
            print(f"Starting again, since {names or 'a file'} changed meanwhile.", flush=True)
            return
        if names:
            print(f"{names} changed during this round too. If you did that, save again.")
        count = sum(map(os.path.isfile, self._files))
        print(f"Watching {counted(count, 'file')}. Ctrl-C stops.", flush=True)

    def _prepare_next(self) -> None:
        if len(self._rounds) < 2:
            self._rounds.append(_Round(*self._request))

    def _look(self, folders: Iterable[str]) -> Versions:
        beside = {str(path) for folder in folders for path in Path(folder).glob("[!.]*.py")}
        return dict.fromkeys(beside, (0, "")) | _versions(self._files)

    def _await_edit(self, folders: Iterable[str], seen: Versions) -> Versions:
        """An editor may save in several steps, so the files must also have come to rest."""
        last = seen
        while (now := self._look(folders)) == seen or now != last:
            last = now
            time.sleep(2 * _POLL_SECONDS)
        return now


def watch_function(kernel: str, impl: str, settings: Settings) -> int:
    if settings.get("in_process") or settings.get("resume"):
        raise UsageError("choose one of --watch, --in-process and --resume")
    watch = _Watch(kernel, impl, settings)
    try:
        with suppress(KeyboardInterrupt):
            watch.run()
        return 130
    finally:
        watch.close()


def _keep_last_failures(path: Path, earlier: bytes) -> None:
    """The next round starts with them, unless the one that was stopped has found its own."""
    if (results := last_results(path)) and all(cell.verdict != "fail" for cell in results.cells):
        path.write_bytes(earlier)
        remove_footer(path)


def _sources(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if path.endswith(".py")]


def _versions(paths: Iterable[str]) -> Versions:
    versions = dict.fromkeys(paths, (0, ""))
    for path in versions:
        with suppress(OSError):
            status = os.stat(path)
            is_settled = time.time() - status.st_ctime > _COARSEST_DATE
            stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_size
            digest = _digest(path, stamp) if is_settled else _digest.__wrapped__(path, stamp)
            versions[path] = status.st_mtime_ns, digest
    return versions


@lru_cache(2**14)
def _digest(path: str, stamp: object) -> str:
    return file_digests([path]).get(path, "")
