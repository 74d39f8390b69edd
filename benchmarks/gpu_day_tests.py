"""A pytest plugin that writes each result down at once, so that a run which is cut short or crashes can go on."""

import json
import os
import sys
from pathlib import Path

import pytest

RECORD = "FUSE_TEST_RECORD"  # the variable that names the file
STARTED = "started"


def read_record(path):
    """The last word on each test: its outcome, and what went wrong."""
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return {name: (outcome, text) for name, outcome, text in map(json.loads, lines)}


def _write(name, outcome, text=""):
    with open(os.environ[RECORD], "a", encoding="utf-8") as file:
        file.write(json.dumps([name, outcome, text]) + "\n")


class Recorder:
    def __init__(self, done):
        self._done = done

    @pytest.hookimpl(trylast=True)  # after the large families have been sampled
    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if item.nodeid not in self._done]

    def pytest_collectreport(self, report):
        if report.failed:
            _write(report.nodeid, "failed", report.longreprtext[-1500:])

    def pytest_runtest_logstart(self, nodeid):
        _write(nodeid, STARTED)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            _write(report.nodeid, report.outcome, report.longreprtext[-1500:] if report.failed else "")
        if report.failed and (cupy := sys.modules.get("cupy")):
            try:
                cupy.cuda.runtime.deviceSynchronize()
            except cupy.cuda.runtime.CUDARuntimeError:
                os._exit(1)  # a fault in a kernel spoils the whole process, so a new one takes over


def pytest_configure(config):
    record = Path(os.environ[RECORD])
    # A worker that replaces a crashed one has to collect the same tests as the others did.
    at_start = record.with_suffix(".start")
    if not hasattr(config, "workerinput"):
        at_start.write_text(json.dumps(list(read_record(record))), "utf-8")
    if hasattr(config, "workerinput") or not getattr(config.option, "numprocesses", 0):
        config.pluginmanager.register(Recorder(set(json.loads(at_start.read_text("utf-8")))))
