"""Fails a pytest run in which too little could be judged, as `opconform check` would."""

from collections import Counter, defaultdict

import pytest

# Properties of a test's report, which xdist carries from its workers. The value is a cell's id.
JUDGED, INCONCLUSIVE = "opconform_judged", "opconform_inconclusive"


class RunVerdict:
    def __init__(self) -> None:
        # For each test and column, by how many cells each kernel is more inconclusive than not.
        self._margins: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for name, cell_id in report.user_properties if report.when == "call" else ():
            if name in (JUDGED, INCONCLUSIVE):
                column, kernel, _, _ = str(cell_id).rsplit("/", 3)
                test = report.nodeid.partition("[")[0]
                self._margins[test, column][kernel] += 1 if name == INCONCLUSIVE else -1

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK and self._undecided():
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        for sentence in self._undecided():
            terminalreporter.write_line(sentence, red=True)

    def _undecided(self) -> list[str]:
        return [
            f"{test}: too little of {', '.join(+margins)} on {column} could be judged to pass. "
            "The option -rs says why."
            for (test, column), margins in self._margins.items()
            if 2 * len(+margins) >= len(margins)
        ]
