"""--strict waits for the disk. The task is given no time to start, and leaves a record anyway."""
import re


def test_strict_run_syncs_its_record_before_it_prints_the_result(mvbox, tmp_path):
    trace = tmp_path / "trace"
    traced = mvbox.having(wrapper=["strace", "-f", "-y", "-o", trace, "-e", "trace=fsync,write"])
    result = traced.result("--strict", "--start-timeout", "1ms", "true")
    before_result, printed, _ = trace.read_text().partition('"{\\"schema\\"')
    synced = re.findall(r"fsync\(\d+<(.*?)>", before_result)
    home = mvbox.environment["MVBOX_HOME"]
    assert printed and {f"{home}/audit/{result['id']}/events.jsonl",
                        f"{home}/ledger.jsonl"} <= set(synced)
