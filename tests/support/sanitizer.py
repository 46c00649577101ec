"""A plugin of pytest that fails a test during which ASan or UBSan reported anything, in any
process. tests/sanitize/runtime.c writes the file that this reads."""
import os
import re
import subprocess
import sys

import pytest
from harness import BUILD

# Only a sanitized build has this link, which leads to a folder in memory.
LINK = BUILD / "sanitizer-reports"
COUNT_SIZE, FILE_SIZE = 8, 1 << 20


def symbolize(frame):
    """A confined process cannot read its own symbols, so it reports offsets."""
    program, offset = frame.groups()
    return subprocess.run(["addr2line", "-pfe", program, offset], capture_output=True,
                          text=True).stdout.strip() or frame[0]


def take_reports():
    with open(LINK / "text", "r+b", buffering=0) as file:
        count = int.from_bytes(file.read(COUNT_SIZE), sys.byteorder)
        text = file.read(min(count, FILE_SIZE)).decode(errors="replace")
        if count:
            os.pwrite(file.fileno(), bytes(COUNT_SIZE), 0)
    return re.sub(r"\((/[^()]+)\+(0x[0-9a-f]+)\)(?: \(BuildId: \w+\))?", symbolize, text)


def pytest_sessionstart(session):
    if LINK.is_symlink():
        LINK.readlink().mkdir(mode=0o755, exist_ok=True)
        with open(LINK / "text", "ab") as file:
            file.truncate(FILE_SIZE)
            os.fchmod(file.fileno(), 0o666)  # some tests run mvbox as another user
    elif (session.config.option.job or "").startswith("asan-"):
        raise pytest.UsageError(f"{BUILD} is not a sanitized build: run 'make sanitized'")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    """After the teardown, so that the servers which a test's fixtures end are covered too."""
    report = (yield).get_result()
    if call.when == "teardown" and LINK.is_symlink() and (reports := take_reports()):
        report.outcome, report.longrepr = "failed", f"A sanitizer reported:\n{reports}"
