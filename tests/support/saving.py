"""What the tests of a server's saves share."""
from e2b_client import Sandbox


def act(sandbox, action, **body):
    return sandbox.client("POST", f"/sandboxes/{sandbox.id}/{action}", body)


def state_of(sandbox):
    return sandbox.client("GET", f"/sandboxes/{sandbox.id}").having(200).json["state"]


def start_reader(sandbox):
    """Leaves a command running that waits for a line, and returns its pid."""
    other = sandbox.again()
    pid = next(other.start("read line; echo $line >heard", stdin=True))["event"]["start"]["pid"]
    other.client.vanish()
    return pid


def wakes_reader(sandbox, pid):
    body = {"process": {"pid": pid}, "input": {"stdin": "aGkK"}}
    sandbox("POST", "/process.Process/SendInput", body).having(200)
    return sandbox.run("until [ -s heard ]; do sleep 0.1; done; cat heard").stdout == b"hi\n"


def forks_of(parent, outcomes):
    return [Sandbox(parent.client, each["sandbox"]["sandboxID"], each["sandbox"]["envdAccessToken"])
            for each in outcomes]


def metric(client, name):
    """The value of one of the tenant's series."""
    lines = client("GET", "/metrics").having(200).body.decode().splitlines()
    value, = (line.split()[1] for line in lines if line.startswith(f"mvbox_{name}{{"))
    return int(value)
