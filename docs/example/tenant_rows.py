#!/usr/bin/env python3
"""A tool that serves one tenant's orders from orders.db, beside this file.

    mvbox run --label tenant=acme --tool orders=./tenant_rows.py -- mvbox-call orders

The request is empty, or JSON such as {"region": "north"}. The reply is CSV. Whose rows these are
comes from the operator's label, and never from the request, which the task writes.
"""
import csv
import json
import os
import sqlite3
import sys
from pathlib import Path

DATABASE = Path(__file__).resolve().with_name("orders.db")
QUERY = "SELECT id, region, amount FROM orders WHERE tenant = ?1 AND (?2 IS NULL OR region = ?2)"


def main() -> int:
    tenant = json.loads(os.environ["MVBOX_LABELS"]).get("tenant")
    try:
        request = json.loads(sys.stdin.buffer.read().strip() or b"{}")
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict) or not isinstance(request.get("region", ""), str):
        print('send nothing, or JSON such as {"region": "north"}')
        return 2
    database = sqlite3.connect(f"{DATABASE.as_uri()}?mode=ro", uri=True)
    rows = database.execute(QUERY, (tenant, request.get("region")))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(column[0] for column in rows.description)
    writer.writerows(rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
