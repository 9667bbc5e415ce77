"""In CI, a skip that skips.txt does not list is a failure."""

import os

import pytest

from tests import skips


def judged(report):
    if os.environ.get("LINNET_CI") == "1" and report.skipped and not hasattr(report, "wasxfail"):
        _file, _line, message = report.longrepr
        if complaint := skips.complaint(report.nodeid, message.removeprefix("Skipped: ")):
            report.outcome, report.longrepr = "failed", complaint
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return judged((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return judged((yield))
