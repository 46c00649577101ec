"""mvbox-call, and the host programs behind it."""
import json
import shutil
import sqlite3

import pytest
from harness import EXAMPLE, output_of, rules_of

pytestmark = pytest.mark.emulated


def tool(mvbox, name, script):
    path = mvbox.folder / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return "--tool", f"{name}=./{name}"


def test_a_tool_gets_the_request_and_the_tags_and_nothing_else(mvbox):
    result = mvbox.having(PRIVATE="x").shell(
        "printf '$(a)\\0;' | mvbox-call show; echo $?", "--session", "s", "--label", "a=b",
        *tool(mvbox, "show", 'cat; echo "$# $MVBOX_TASK_ID $MVBOX_SESSION $MVBOX_LABELS $PRIVATE."'
                             "; exit 3"))
    assert output_of(result) == f'$(a)\0;0 {result["id"]} s {{"a":"b"}} .\n3\n'
    assert result["verdict"] == "clean"


def test_calls_are_limited_in_size_time_and_number(mvbox):
    result = mvbox.shell("""
        head -c 1048576 /dev/zero | mvbox-call count
        head -c 1048577 /dev/zero | mvbox-call count; echo $?
        for name in endless slow absent count; do mvbox-call $name </dev/null; echo $?; done""",
                         *tool(mvbox, "count", "wc -c"), *tool(mvbox, "endless", "exec yes"),
                         *tool(mvbox, "slow", "exec sleep 600"), "--max-calls", "5",
                         "--max-reply", "1M", "--call-timeout", "3s")
    assert output_of(result).split() == ["1048576", "126", "126", "124", "127", "126"]
    assert [event["outcome"] for event in mvbox.events(result, "tool.call")] == [
        "exited", "request_too_large", "reply_too_large", "timeout", "unknown", "too_many"]
    assert rules_of(result) == ["tool.denied", "tool.limit"]


def test_the_example_serves_the_rows_of_the_labelled_tenant_alone(mvbox):
    shutil.copy(EXAMPLE / "tenant_rows.py", mvbox.folder)
    sqlite3.connect(mvbox.folder / "orders.db").executescript("""
        CREATE TABLE orders (tenant, id, region, amount);
        INSERT INTO orders VALUES ('acme', 1, 'north', 5), ('other', 2, 'north', 6),
                                  ('acme', 3, 'south', 7)""")
    request = json.dumps({"region": "north", "tenant": "other"})
    result = mvbox.shell(f"echo '{request}' | mvbox-call orders", "--label", "tenant=acme",
                         "--tool", "orders=./tenant_rows.py")
    assert output_of(result) == "id,region,amount\n1,north,5\n"
