"""A tenant's pool serves that tenant alone, and lives no longer than its configuration."""
from harness import children, status_of, wait_until
from operating import tenant
from pools import children_named, unused


def start_of(operator, sandbox):
    sandbox.kill()
    wait_until(lambda: operator.events(sandbox.id, "task.end"))
    return operator.events(sandbox.id, "task.end")[0]["result"]["start"]


def test_pool_serves_its_tenant_alone_and_ends_with_its_setting(operator):
    server = operator.serve({**tenant("alice", pool=1), **tenant("bob")})
    launcher = children(server.process.pid)["mvbox-launcher"]
    wait_until(lambda: any(map(unused, children_named(launcher, "mvbox-pool"))), 600)
    [pool] = children_named(launcher, "mvbox-pool")
    spare = unused(pool)
    assert start_of(operator, operator.client("bob").create()) == "snapshot"
    assert operator.mvbox.result("true")["start"] == "snapshot"
    assert unused(pool) == spare

    sandbox = operator.client("alice").create(envVars={"COLOUR": "red"})
    wait_until(lambda: unused(pool) not in ([], spare))
    refill = unused(pool)
    operator.reload({**tenant("alice"), **tenant("bob")})
    wait_until(lambda: not any(map(status_of, [pool, *refill])))
    outcome = sandbox.run("echo $COLOUR $PWD; whoami; hostname; grep -c ^user: /etc/passwd")
    assert outcome.stdout.decode() == f"red /home/user\nuser\n{sandbox.id}\n1\n"
    assert start_of(operator, sandbox) == "pool"
