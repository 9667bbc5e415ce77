"""Holds skipped tests to skips.txt. conftest.py does so for pytest, if LINNET_CI is 1.

For ctest's JUnit reports: python -m tests.skips REPORT..."""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

LINES = Path(__file__).with_name("skips.txt").read_text().splitlines()
ALLOWED = [line.split("\t") for line in LINES if not line.startswith("#")]
CMOCKA_SKIP = re.compile(r"^\[ RUN +\] (.+)\n((?:(?!\[ RUN ).*\n)*?)\[ +SKIPPED \] \1$", re.M)


def complaint(test, message):
    """None for a skip that is listed."""
    for tests, messages, _why in ALLOWED:
        if re.fullmatch(tests, test) and re.fullmatch(messages, message):
            return None
    return f"{test} was skipped ({message}), and tests/skips.txt does not allow that"


def skips_in(report):
    """Whole programs, and the cmocka tests in programs that passed."""
    for case in ElementTree.parse(report).iter("testcase"):
        program, output = report.parent / case.get("name"), case.findtext("system-out", "")
        if case.get("status") in ("notrun", "disabled"):
            yield str(program), output.strip()
        for name, message in CMOCKA_SKIP.findall(output):
            yield f"{program}::{name}", message.strip()


def main():
    skips = [skip for report in sys.argv[1:] for skip in skips_in(Path(report))]
    sys.exit("\n".join(filter(None, (complaint(*skip) for skip in skips))) or None)


if __name__ == "__main__":
    main()
