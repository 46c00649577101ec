"""A fake agent lies to the real worker, broker and server, in the frames and parts that only a
server's sandbox has."""
import shutil
import textwrap
from pathlib import Path

import pytest
from harness import TOP, install, peak_memory
from operating import tenant

OPENING = Path(__file__).with_name("fake_agent.py").read_text()
CLOSING = "\nexpect(DRAIN)\nsend(DONE)\n"


@pytest.fixture(scope="module")
def play(module_operator):
    operator = module_operator
    operator.prefix = install(operator.folder / "fake")
    shutil.copy(TOP / "tests/e2e/fake_monitor.py", operator.prefix / "libexec/mvbox/mvbox-vmm")
    kernel = operator.folder / "script"
    kernel.write_text(OPENING)
    policy = operator.write("ann.yaml", {"cold": True, "kernel": "script"})
    operator.serve(tenant("ann", policy=policy))

    def play(script):
        kernel.write_text(OPENING + textwrap.dedent(script) + CLOSING)
        return operator.client("ann").create()

    return play


@pytest.mark.parametrize("action, cause", [
    ("send(MARK, bytes(15))", "a mark has 15 bytes"),
    ("send(MARK, bytes(16), to=99)", "out of turn"),
    ("send(DONE)", "out of turn"),
    ("send(SIGNAL, bytes(4))", "frame of type 21"),
])
def test_a_broken_rule_ends_the_sandbox_with_its_cause(play, action, cause):
    sandbox = play(f"expect(EXECUTE); {action}")
    assert cause in sandbox.read("x").having(502).json["message"]
    assert [sandbox.verdict()[key] for key in ("status", "verdict")] == ["guest_fault", "violation"]


def test_parts_that_never_end_are_bounded_together(play):
    sandbox = play("""
        for _ in range(6):
            expect(EXECUTE)
            started()
            part(VALUE, b"x", size=60 << 20)""")
    streams = [sandbox.again().start("true") for _ in range(5)]
    assert [next(stream)["event"]["start"] for stream in streams] == [{"pid": 7}] * 5
    assert sandbox.verdict()["state"] == "running"
    assert "broke the protocol" in sandbox.run("true").trailer["error"]["message"]


def test_a_false_description_of_files_fails_that_request_alone(play):
    lies = ["None", "b''", "described(b'/home/user/a')[:-1]", "described(b'/home/user/a') * 2",
            "described(b'/home/user/other')", r"described(b'/home/user/a\0/name')",
            "described(b'/home/user/a', b't' * 5000)"]
    sandbox = play(f"""
        for entries in {", ".join(lies)}:
            file_operation(entries)
        file_operation(described(b'/' * 5000))
        file_operation(None, failure=-2**31)
        expect(EXECUTE); send(DATA, b'noise', STDERR); finished(failure=2); exited()
        file_operation(described(b'/home/user/a', b'\\xff', seconds=2**63 - 1))""")
    for lie in lies:
        assert sandbox.write("a", b"").status == 429, lie
    sandbox("POST", "/filesystem.Filesystem/ListDir", {"path": "a"}).having(429)
    assert "Unknown error" in sandbox.read("a").having(400).json["message"]
    sandbox.read("a").having(404)
    entry = sandbox("POST", "/filesystem.Filesystem/Stat", {"path": "a"}).having(200).json["entry"]
    assert (entry["size"], entry["symlinkTarget"], entry["modifiedTime"]) == (
        "0", "\ufffd", "9999-12-31T23:59:59.294967295Z")
    sandbox.kill()


@pytest.mark.unsanitized
def test_a_listing_takes_no_more_than_its_size_until_it_is_answered(module_operator, play):
    sandbox = play("""
        file_operation(b'')
        expect(EXECUTE)
        entries = described(b'/') * 1500
        send(DATA, struct.pack('=2I', ENTRIES, 4 * len(entries)), RESULTS)
        for _ in range(4):
            send(DATA, entries, RESULTS)
        finished(failure=2); exited()""")
    broker = module_operator.broker_of(sandbox)
    sandbox("POST", "/filesystem.Filesystem/ListDir", {"path": "a"}).having(200)
    before = peak_memory(broker)
    sandbox("POST", "/filesystem.Filesystem/ListDir", {"path": "a"}).having(404)
    assert peak_memory(broker) - before < 3 << 20
    sandbox.kill()


def test_a_command_that_never_starts_or_never_ends_says_so_first(play):
    sandbox = play("""
        expect(EXECUTE); send(DATA, b'noise', STDERR); part(STARTED, b'7'); exited()
        expect(EXECUTE); expect(KILL); exited()
        expect(EXECUTE); started()
        send(DATA, struct.pack('=2I3i', FINISHED, 12, 0, 0, 0), RESULTS); mark(stdout=1)
        expect(KILL); exited()""")
    refusal, = sandbox.start("true")
    assert "cannot run" in refusal["error"]["message"]
    for _ in range(2):
        *_, trailer = sandbox.start("true", **{"Connect-Timeout-Ms": "100"})
        assert trailer["error"]["code"] == "deadline_exceeded"
    sandbox.kill()


def test_of_a_cells_parts_only_what_is_well_formed_is_passed_on(play):
    sandbox = play(r"""
        expect(EXECUTE)
        part(HTML, b'of no result'); part(ENTRIES, b'?'); part(STARTED, bytes(4))
        part(VALUE, b'\xff\n'); part(PNG, b'<script>'); part(ERROR, b'Only\xff'); part(FINISHED)""")
    result, count, error, end = sandbox.cell("1")
    assert result == {"type": "result", "is_main_result": False, "text": "\ufffd\n"}
    assert error == {"type": "error", "name": "Only\ufffd", "value": "", "traceback": ""}
    assert (count["execution_count"], end["type"]) == (1, "end_of_execution")
    sandbox.kill()


def test_flood_after_hundreds_of_hints_still_makes_the_sandbox_incomplete(play):
    sandbox = play("""
        def record(kind, path=b"", detail=b""):
            return struct.pack("=Q2I2H4B", 0, 1, 0, len(path), len(detail), kind, 0, 0, 0) + (
                path + detail)
        for _ in range(200):
            expect(EXECUTE); send(WITNESS, record(6, detail=bytes(24))); exited()
        expect(EXECUTE)
        for first in range(0, 11000, 1000):
            send(WITNESS, b"".join(record(0, b"/opt/%d" % n) for n in range(first, first + 1000)))
        exited()""")
    for _ in range(200):
        sandbox.cell("dict(os.environ)")
    assert sandbox.verdict()["verdict"] == "clean"
    sandbox.cell("")
    assert sandbox.verdict()["verdict"] == "incomplete"
    sandbox.kill()
    assert sandbox.verdict()["verdict"] == "incomplete"
