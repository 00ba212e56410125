"""report.html: one file that opens offline. `assets/` holds its template, style and scripts."""

from pytest_tir.report.page.entries import BaselineRun
from pytest_tir.report.page.run import report_page

__all__ = ["BaselineRun", "report_page"]
