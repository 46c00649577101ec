"""What the operator of a server does."""
import contextlib
import hashlib
import json
import os
import re
import signal
import subprocess

from e2b_client import PATIENCE, Client, Server
from harness import ACCEL, BUILD, TOP, Mvbox

MVBOX = BUILD / "bin/mvbox"


def key_of(name):
    return "e2b_" + hashlib.sha256(name.encode()).hexdigest()[:48]


def hash_of(name):
    return "sha256:" + hashlib.sha256(key_of(name).encode()).hexdigest()


def tenant(name, **settings):
    """Its key is key_of(name). Unless a test is about that, all share one snapshot."""
    return {name: {"keys": [hash_of(name)], "images": ["base"], "share-pages": True, **settings}}


class Operator(contextlib.ExitStack):
    def __init__(self, folder, cache):
        super().__init__()
        self.folder = folder
        self.prefix = BUILD  # of the installation that start() runs
        self.records = folder / "home/audit"
        self.environment = {"PATH": os.environ["PATH"], "MVBOX_ACCEL": ACCEL, "MVBOX_CACHE": cache,
                            "MVBOX_HOME": str(folder / "home")}
        self.mvbox = Mvbox(BUILD, folder, self.environment)

    def write(self, name, settings):
        path = self.folder / name
        path.write_text(json.dumps({"version": 1, **settings}))
        return str(path)

    def configure(self, tenants, **settings):
        """A test's connection may be idle for long, and must not be closed then."""
        defaults = {"max-memory": "unlimited", "request-timeout": "1h"}
        return self.write("serve.yaml", {**defaults, **settings, "tenants": tenants})

    def start(self, *flags, **variables):
        self.server = Server(self.prefix / "bin/mvbox", {**self.environment, **variables}, flags)
        self.callback(self.server.close)
        return self.server

    def serve(self, tenants, **settings):
        return self.start("--config", self.configure(tenants, **settings))

    def reload(self, tenants, **settings):
        self.configure(tenants, **settings)
        self.server.process.send_signal(signal.SIGHUP)
        return self.server.expect("reloaded")

    def client(self, name=None):
        client = Client(self.server.port, name and key_of(name))
        self.callback(client.connection.close)
        return client

    def json(self, *arguments):
        done = self.mvbox(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def broker_of(self, sandbox):
        broker, = (row["pid"] for row in self.json("ps") if row["id"] == sandbox.id)
        return broker

    def events(self, sandbox_id, kind):
        *lines, _unfinished = (self.records / sandbox_id / "events.jsonl").read_bytes().split(b"\n")
        return [event for event in map(json.loads, lines) if event["type"] == kind]


class Script:
    """A file of node:test tests, each of which becomes one of pytest's."""

    def __init__(self, name):
        self.path = TOP / "tests/serve" / name
        self.names = re.findall(r"^test\('(.*?)',", self.path.read_text(), re.M)

    def run(self, version, environment):
        """Returns what each test said, by its name. The file's imports find this version."""
        command = ["./node", "--test-reporter=tap", "--test-force-exit", "--input-type=module"]
        done = subprocess.run(command, input=self.path.read_text(), cwd=BUILD / "sdk" / version,
                              env=environment, text=True, capture_output=True, timeout=2 * PATIENCE)
        reports = re.findall(r"^((?:not )?ok \d+ - (.*)\n(?: .*\n)*)", done.stdout, re.M)
        silence = dict.fromkeys(self.names, done.stdout[-3000:] + done.stderr)
        return {**silence, **{name: report for report, name in reports}}
