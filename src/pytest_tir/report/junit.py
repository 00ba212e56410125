"""The gate's checks as JUnit XML, for a verdict that pytest did not produce."""

from __future__ import annotations

from xml.etree import ElementTree

from pytest_tir.core.summary import Summary
from pytest_tir.core.text import one_line


def junit_report(summary: Summary) -> bytes:
    cases = [(check.name, None if check.passed else "failure", check.reason) for check in summary.checks]
    if summary.verdict == "incomplete":
        cases.append(("complete", "error", "; ".join(summary.reasons)))
    problems = [problem for _, problem, _ in cases]
    root = ElementTree.Element("testsuites")
    counts = {"tests": len(cases), "failures": problems.count("failure"), "errors": problems.count("error")}
    suite = ElementTree.SubElement(root, "testsuite", {name: str(count) for name, count in counts.items()}, name="gate")
    for name, problem, reason in cases:
        case = ElementTree.SubElement(suite, "testcase", classname="gate", name=one_line(name))
        if problem:
            ElementTree.SubElement(case, problem, message=one_line(reason))
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document
