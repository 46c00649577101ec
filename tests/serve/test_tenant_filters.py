"""A repeated --tenant selects the sandboxes of any of those tenants."""
from operating import tenant


def test_ps_and_kill_take_several_tenants(operator):
    operator.serve({**tenant("ann"), **tenant("bob"), **tenant("cat")})
    boxes = {name: operator.client(name).create() for name in ("ann", "bob", "cat")}
    both = "--tenant", "ann", "--tenant", "bob"
    assert {row["id"] for row in operator.json("ps", *both)} == {boxes["ann"].id, boxes["bob"].id}
    assert operator.mvbox("kill", *both).returncode == 0
    for name in "ann", "bob":
        assert b"ended by 'mvbox kill'" in boxes[name].read("x").having(502).body
    assert boxes["cat"].run("echo alive").stdout == b"alive\n"
