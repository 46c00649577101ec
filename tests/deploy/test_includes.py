"""The linter that holds the folders to depending one way."""
import subprocess

import pytest
from harness import TOP


@pytest.mark.parametrize("source, include, header, allowed", [
    ("vmm/cli/a.c", "e2b/b.h", "vmm/e2b/b.h", True),
    ("vmm/config/a.c", "image/b.h", "vmm/image/b.h", True),
    ("vmm/proto/a.h", "guest/kernel/abi.h", "guest/kernel/abi.h", True),
    ("guest/a.c", "proto/b.h", "vmm/proto/b.h", True),
    ("vmm/mcp/a.c", "cli/b.h", "vmm/cli/b.h", False),
    ("vmm/e2b/a.c", "mcp/b.h", "vmm/mcp/b.h", False),
    ("vmm/audit/a.c", "config/b.h", "vmm/config/b.h", False),
    ("vmm/broker/a.c", "worker/b.h", "vmm/worker/b.h", False),
    ("vmm/proto/a.h", "guest/b.h", "guest/b.h", False),
    ("vmm/base/file/a.c", "../../vm/b.h", "vmm/vm/b.h", False),
    ("guest/a.c", "audit/b.h", "vmm/audit/b.h", False),
    ("vmm/new/a.c", "base/b.h", "vmm/base/b.h", False),
])
def test_an_include_may_only_go_downwards(tmp_path, source, include, header, allowed):
    for name, text in (source, f'#include <stdio.h>\n#include "{include}"\n'), (header, ""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = subprocess.run([TOP / "tests/check-includes", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr.split(":")[0]) == ((0, "") if allowed else (1, source))
