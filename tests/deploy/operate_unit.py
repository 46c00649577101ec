"""What an operator does with mvbox.service. systemd runs this in the emulated host, as root."""
import hashlib
import json
import subprocess
from pathlib import Path

from e2b_client import Client
from harness import PATIENCE, wait_until

SETTINGS = Path("/etc/mvbox")


def systemctl(*words):
    return subprocess.check_output(["systemctl", *words, "mvbox"], text=True)


def configure(key):
    hashed = "sha256:" + hashlib.sha256(key.encode()).hexdigest()
    (SETTINGS / "serve.yaml").write_text(json.dumps({
        "version": 1, "listen": "127.0.0.1:8701",
        "tenants": {"one": {"keys": [hashed], "images": ["base"], "policy": "policy.yaml"}}}))


def start(port):
    """The unit is started only once the server is ready."""
    systemctl("start")
    Client(port, None)("GET", "/health").having(200)


def stop():
    systemctl("stop")
    assert systemctl("show", "--value", "--property=Result") == "success\n"


SETTINGS.mkdir()
(SETTINGS / "policy.yaml").write_text(json.dumps({
    "version": 1, "strict": True, "cold": True, "memory": "128M", "allow": ["a.test"],
    "start-timeout": "10m", "pausable": True}))
configure("e2b_old")
start(8701)
sandbox = Client(8701, "e2b_old").create()
sandbox.run("echo served >file")

stop()
start(8701)
assert sandbox.again().run("cat file").stdout == b"served\n"

configure("e2b_new")
systemctl("reload")
wait_until(lambda: Client(8701, "e2b_new")("GET", "/metrics").status == 200, PATIENCE)
Client(8701, "e2b_new")("DELETE", f"/sandboxes/{sandbox.id}").having(204)
stop()

(SETTINGS / "serve.env").write_text("MVBOX_LISTEN=127.0.0.1:8702\n")
start(8702)
stop()
print(Path("/var/lib/mvbox/audit", sandbox.id, "events.jsonl").read_text(), end="")
