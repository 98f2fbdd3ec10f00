"""Fails a pytest run in which too little could be judged, as `opconform check` would."""

from collections import Counter, defaultdict

import pytest

# Properties of a test's report, which xdist carries from its workers. The value is a cell's id.
JUDGED, INCONCLUSIVE = "opconform_judged", "opconform_inconclusive"
COMPARED, UNCOMPARED = "opconform_compared", "opconform_uncompared"  # of cells of values


class RunVerdict:
    def __init__(self) -> None:
        # For each test and column, by how many cells each kernel is more inconclusive than not.
        self._margins: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._tests_with: dict[str, set[str]] = defaultdict(set)  # a property

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test = report.nodeid.partition("[")[0]
        for name, cell_id in report.user_properties if report.when == "call" else ():
            self._tests_with[name].add(test)
            if name in (JUDGED, INCONCLUSIVE):
                column, kernel, _, _ = str(cell_id).rsplit("/", 3)
                self._margins[test, column][kernel] += 1 if name == INCONCLUSIVE else -1

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK and self._lacks():
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        for lack in self._lacks():
            terminalreporter.write_line(f"{lack}. The option -rs says why.", red=True)

    def _lacks(self) -> list[str]:
        uncompared = self._tests_with[UNCOMPARED] - self._tests_with[COMPARED]
        return [
            f"{test}: too little of {', '.join(+margins)} on {column} could be judged to pass"
            for (test, column), margins in self._margins.items()
            if 2 * len(+margins) >= len(margins)
        ] + [f"{test}: no value was compared" for test in sorted(uncompared)]
