from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import xmlschema
from synthetic_results import cell, hostile_run, run

from opconform.reports.junit import render_junit
from opconform.reports.records import Verdict

SCHEMA = xmlschema.XMLSchema(str(Path(__file__).with_name("junit_structure.xsd")))


def valid_tree(*runs):
    root = ElementTree.fromstring(render_junit(runs).encode())
    SCHEMA.validate(root)
    return root


def test_only_a_pass_is_a_plain_test_case():
    root = valid_tree(run(*(cell(f"{each}/int8", each, seconds=0.5) for each in get_args(Verdict))))
    outcomes = {c.get("name").split("/")[3]: [e.tag for e in c] for c in root.iter("testcase")}
    assert outcomes == {
        "pass": [],
        "fail": ["failure"],
        "error": ["error"],
        "known": ["skipped"],
        "unsupported": ["skipped"],
        "not_run": ["skipped"],
    }
    totals = [root[0].get(name) for name in ("tests", "failures", "errors", "skipped", "time")]
    assert totals == ["6", "1", "1", "3", "3.000"]
    assert "opconform replay" in root.find(".//failure").text
    assert root.find(".//skipped").get("message") == "known: on record"


def test_an_incomplete_run_is_an_error():
    root = valid_tree(run(cell("int8"), complete=False))
    assert (root.get("errors"), root.find(".//error").get("type")) == ("1", "incomplete")


def test_versions_have_their_own_suites():
    root = valid_tree(run(cell("int8")), run(cell("int8"), version="2.0"))
    assert [suite.get("name") for suite in root] == ["numpy/cpu@1.0", "numpy/cpu@2.0"]


def test_foreign_text_stays_text():
    assert "<script>alert(1)</script>" in valid_tree(hostile_run()).find(".//failure").text


def test_no_results_are_valid():
    assert valid_tree(run()).get("tests") == "0"
