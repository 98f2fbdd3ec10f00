"""The warnings of the code under test, each kept once."""

import warnings
from collections.abc import Iterable

from opconform.conformance.worker.code_files import shown_path
from opconform.reports.causes import wording_of
from opconform.reports.text import one_line

_MOST = 12  # past it, the messages probably hold data
_FOR_DEVELOPERS = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


class WarningLog:
    def __init__(self) -> None:
        self._wordings: set[str] = set()
        self._new: list[str] = []

    def listen(self) -> None:
        """Take this process's warnings from now on. None of them becomes an exception."""
        warnings.filters[:] = [one for one in warnings.filters if one[0] != "error"]  # type: ignore[index]
        warnings.showwarning = self._show  # type: ignore[assignment]

    def add(self, texts: Iterable[str]) -> None:
        """Those that differ only in their numbers and dtypes count as one."""
        for text in texts:
            if len(self._wordings) < _MOST and (wording := wording_of(text)) not in self._wordings:
                self._wordings.add(wording)
                self._new.append(text)

    def news(self) -> list[str]:
        """Those added since this was last asked."""
        texts, self._new = self._new, []
        return texts

    def put_back(self, texts: list[str]) -> None:
        self._new[:0] = texts

    def _show(self, message: Warning, kind: type, file: str, line: int, *_: object) -> None:
        if not issubclass(kind, _FOR_DEVELOPERS):
            place = f" (at {path}:{line})" if (path := shown_path(file)) else ""
            self.add([f"{kind.__name__}: {one_line(str(message), 300)}{place}"])
