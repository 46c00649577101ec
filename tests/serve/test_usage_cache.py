"""The totals that spare a restarted server the wait for its count of records are only a cache."""
import json

import pytest
from harness import wait_until
from operating import tenant
from test_fair_shares import MIB, faked, plant_record  # noqa: F401

pytestmark = pytest.mark.native


@pytest.mark.parametrize("cached", ['{"ann": 0}\n', '{"ann": 99999999999}\n', "damaged\n"])
def test_count_of_the_records_replaces_a_wrong_cache(faked, cached):  # noqa: F811
    plant_record(faked, "old", "ann", 4 * MIB)
    cache = faked.records.parent / "usage.json"
    cache.write_text(cached)
    faked.serve(tenant("ann", **{"max-records": "4M"}))
    wait_until(lambda: cache.read_text().startswith(json.dumps({"ann": 4 * MIB}) + "\n"))
    faked.client("ann").try_create().having(507)
