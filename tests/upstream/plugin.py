"""A pytest plugin that runs scikit-learn's own tests under the patch: `scripts/test upstream`.

ACCEL_TARGET=opencl:cpu:0 runs them on that device. Tests that fail are run again unpatched, and
count only if they pass there. The run also fails if a module passed without the native call that
`expected` lists for it, or if a call fell back for a reason that is not listed there.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

import sklearnpatch

from . import expected

os.environ["ACCEL_CACHE_DIR"] = os.devnull

_FALLBACK_DEVICE = "sklearn"
_calls_key = pytest.StashKey[Counter]()


def pytest_configure(config):
    sklearnpatch.patch_sklearn(verbose=False)
    config.add_cleanup(sklearnpatch.unpatch_sklearn)
    if not sklearnpatch.sklearn_is_patched():
        raise pytest.UsageError("some estimators could not be patched")
    sklearnpatch.set_config(allow_fallback_to_host=True)
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(ResultCollector())


def pytest_collection_modifyitems(items):
    for item in items:
        for name in (item.name, item.name.partition("[")[0]):
            if reason := expected.FAILURES.get(f"{item.path.name}::{name}"):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with sklearnpatch.profile() as profile:
        try:
            return (yield)
        finally:
            item.stash[_calls_key] = Counter((c.name, c.device, c.reason) for c in profile.calls)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Attach the calls to the report, which pytest-xdist sends back from its workers."""
    report = yield
    if call.when == "call":
        report.patched_calls = list(item.stash[_calls_key].items())
    return report


def upstream_failures(config, tests):
    """Return those of the tests that also fail in a new process, with no patch."""
    with tempfile.TemporaryDirectory() as folder:
        listing, record = Path(folder, "tests"), Path(folder, "v", "cache", "lastfailed")
        listing.write_text("".join(f"{config.rootpath}/{test}\n" for test in tests))
        options = ["-c", config.inipath, "--rootdir", config.rootpath, "-o", f"cache_dir={folder}"]
        command = [sys.executable, "-m", "pytest", *options, f"@{listing}"]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
        return tests & set(json.loads(record.read_text())) if record.exists() else set()


class ResultCollector:
    """Gathers the reports of every worker, and decides whether the run passed."""

    def __init__(self):
        self.native, self.fallbacks = Counter(), Counter()
        self.failed, self.upstream_failed, self.xfailed, self.required = set(), set(), set(), set()

    def pytest_collectreport(self, report):
        if report.failed:
            self.failed.add(report.nodeid)

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.failed.add(report.nodeid)
        if report.when != "call":
            return
        if getattr(report, "wasxfail", None) in expected.FAILURES.values():
            self.xfailed.add(report.nodeid)
        module = Path(report.fspath)
        self.required.update(n for path, n in expected.NATIVE_CALLS.items() if module.match(path))
        for (name, device, reason), count in report.patched_calls:
            if device == _FALLBACK_DEVICE:
                self.fallbacks[name, reason] += count
            else:
                self.native[name, device] += count

    def problems(self):
        target = sklearnpatch.get_config()["target_offload"]
        # Host fallback is on, so a run on the CPU counts only if no device was asked for.
        ran = {name for name, device in self.native if device != "cpu" or target in ("auto", "cpu")}
        return [
            *(f"{test} passes unpatched" for test in sorted(self.failed - self.upstream_failed)),
            *(f"{name} never ran natively on {target}" for name in sorted(self.required - ran)),
            *(
                f"{name} fell back unexpectedly: {reason}"
                for name, reason in self.fallbacks
                if not expected.FALLBACKS.fullmatch(reason)
            ),
        ]

    def pytest_sessionfinish(self, session):
        if session.exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            return
        if self.failed:
            self.upstream_failed = upstream_failures(session.config, self.failed)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED if self.problems() else pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("sklearnpatch")
        native, reasons = Counter(), Counter()
        for (name, device), count in self.native.items():
            native[f"{name.split('.')[-2]} on {device}"] += count
        for (_, reason), count in self.fallbacks.items():
            reasons[reason] += count
        for title, counts in (
            ("calls ran natively", native),
            ("calls fell back", reasons),
            ("cases failed as expected", by_function(self.xfailed)),
            ("cases fail unpatched too, and do not count", by_function(self.upstream_failed)),
        ):
            terminalreporter.line(f"{counts.total()} {title}", bold=True)
            for label, count in counts.most_common():
                terminalreporter.line(f"{count:9} {label}")
        for problem in self.problems():
            terminalreporter.line(f"FAILED {problem}", red=True)


def by_function(tests):
    return Counter(test.partition("[")[0] for test in sorted(tests))
