"""Results as JUnit XML: a suite for each column, and a test case for each cell."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from opconform.reports.failure_text import evidence_lines
from opconform.reports.merge import MergedColumn, Occurrence, merge
from opconform.reports.paths import without_local_paths
from opconform.reports.records import Cell, Results
from opconform.reports.summary import INCONCLUSIVE, strictly_stale, undecided
from opconform.reports.text import one_line, printable
from opconform.reports.verdicts import WORDS, lacks_values, standing_of


def render_junit(runs: Sequence[Results]) -> str:
    merged = merge(without_local_paths(runs))
    root = Element("testsuites", name="opconform")
    for column in merged.columns:
        _add_suite(root, column)
    is_unexplained = lacks_values(merged.cells()) and not (merged.gaps or undecided(merged))
    # Without these, a CI server would show the cells that did pass as a green build.
    for name, kind, sentences in (
        ("the run is complete", "incomplete", merged.gaps),
        ("the run is conclusive", "inconclusive", undecided(merged)),
        ("values were compared", "unsupported", ["No value was compared."] * is_unexplained),
        ("each known failure still occurs", "stale", strictly_stale(merged)),
    ):
        if sentences:
            suite = _add(root, "testsuite", name="opconform")
            case = _add(suite, "testcase", classname="opconform", name=name)
            _add(case, "error", "\n".join(sentences), type=kind, message=sentences[0])
    for element in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
        element.set("time", f"{sum(float(c.get('time', 0)) for c in element.iter('testcase')):.3f}")
    for suite in root:
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_suite(root: Element, column: MergedColumn) -> None:
    suite = _add(root, "testsuite", name=column.name)
    if date := min(column.dates, default=""):
        suite.set("timestamp", printable(date[:19]))
    facts = {"library": column.release, "hardware": column.about.hardware}
    properties = _add(suite, "properties")
    for name, value in (facts | {"absent": column.about.absent}).items():
        if value:
            _add(properties, "property", name=name, value=value)
    for cell in column.cells.values():
        case = _add(
            suite,
            "testcase",
            classname=f"{column.name}/{cell.id.kernel}",
            name=str(cell.id),
            time=f"{max(cell.seconds, 0):.3f}",
        )
        _add_outcome(case, cell, column.occurrences.get(cell.id, []))


def _add_outcome(case: Element, cell: Cell, occurrences: list[Occurrence]) -> None:
    text = "\n\n".join(
        "\n".join(evidence_lines(each.failure))
        + f"\nreplay    {each.replay_command}" * bool(each.replay_command)
        for each in occurrences
    )
    first = occurrences[0].failure if occurrences else None
    if cell.verdict == "fail":
        kind, message = (first.kind, first.message) if first else ("fail", cell.reason)
        _add(case, "failure", text, type=kind, message=one_line(message))
    elif cell.verdict == "error":
        _add(case, "error", cell.reason, type="error", message=one_line(cell.reason))
    elif cell.verdict != "pass":
        reason = one_line((first and first.known) or cell.reason, 500)
        word, reason = WORDS[standing_of(cell)], reason.removeprefix(INCONCLUSIVE)
        message = f"{word}: {reason}" if reason else word
        _add(case, "skipped", text, type=cell.verdict, message=message)


def _add(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: printable(each) for name, each in attributes.items()})
    element.text = printable(text) or None
    return element
