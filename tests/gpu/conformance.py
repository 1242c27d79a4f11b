"""A worker that runs its share of the tests that its arguments select."""

import sys
import zlib

import pytest

import eddy

from .workers import Journal


def _is_broken(client):
    try:
        client.put(0.0, timeout=10)
    except eddy.Error:
        return True
    return False


class Share:
    """A plugin for pytest."""

    def __init__(self):
        self._journal, self._reports, self._client = Journal(), [], None

    def pytest_collectreport(self, report):
        if report.failed:
            self._journal.record(report.nodeid, "failed", f"It cannot be collected.\n{report.longreprtext}")

    def pytest_runtest_call(self, item):
        self._client = item.funcargs.get("client")

    def pytest_runtest_logreport(self, report):
        self._reports.append(report)

    def pytest_runtestloop(self, session):
        # Shuffled, so that a run that is cut short has sampled every file.
        items = sorted(session.items, key=lambda item: (zlib.crc32(item.nodeid.encode()), item.nodeid))
        for index in self._journal.share_of([item.nodeid for item in items]):
            self._reports, self._client = [], None
            # The next test is not known yet. This keeps the session's fixtures, and so the server.
            items[index].ihook.pytest_runtest_protocol(item=items[index], nextitem=session)
            outcome, detail = self._outcome()
            if outcome == "failed" and (self._client is None or _is_broken(self._client)):
                session._setupstate.teardown_exact(None)
            self._journal.record(items[index].nodeid, outcome, detail)
        return True

    def _outcome(self):
        for report in self._reports:
            if report.failed:
                crash = getattr(report.longrepr, "reprcrash", None)
                headline = " ".join(crash.message.split())[:300] if crash else "It could not start."
                return "failed", f"{headline}\n{report.longreprtext}"
            if report.skipped:
                return "set aside", report.longreprtext
        return "passed", ""


if __name__ == "__main__":
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
    status = pytest.main([*options, *sys.argv[1:]], [Share()])
    # The journal has the failures of tests.
    sys.exit(0 if status == pytest.ExitCode.TESTS_FAILED else status)
