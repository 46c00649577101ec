"""Memory that a task has freed goes back to the host."""
from harness import children, status_of, wait_until

MIB = 1 << 20
# Files are in the guest's memory. The kept one is written between the pieces of the other.
FILL_AND_FREE = """
echo up; read line
seq 20000 >first
dd if=/dev/zero of=large bs=1M count=48 status=none
cp first second
dd if=/dev/zero of=large bs=1M count=48 seek=48 status=none
echo filled; read line
rm large
echo freed; read line
seq 20000 | cmp - first && cmp first second && echo intact
"""


def test_freed_memory_returns_to_the_host_and_the_rest_is_kept(mvbox):
    task = mvbox.start("--timeout", "10m", "sh", "-c", FILL_AND_FREE)

    def answer():
        task.stdin.write(b"\n")
        return task.stdout.readline()

    assert task.stdout.readline() == b"up\n"
    monitor = children(task.pid)["mvbox-vmm"]

    def resident():
        return int(status_of(monitor)["RssAnon"].split()[0]) << 10

    before = resident()
    assert answer() == b"filled\n"
    assert resident() > before + 90 * MIB
    assert answer() == b"freed\n"
    wait_until(lambda: resident() < before + 32 * MIB)
    assert answer() == b"intact\n"
