"""A home of records, as tests make and read it. tests/e2e/recorder.c writes records with no VM."""
import json
import subprocess

from harness import BUILD, PATIENCE


class Home:
    def __init__(self, mvbox, path):
        self.mvbox, self.path = mvbox.having(MVBOX_HOME=path), path
        self.ledger = path / "ledger.jsonl"

    def audit(self, *arguments, status=0):
        done = self.mvbox("audit", *arguments)
        assert done.returncode == status, (done.stdout, done.stderr)
        return (done.stderr if status == 125 else done.stdout).decode()

    def lines(self, *arguments):
        return [json.loads(line) for line in self.audit(*arguments).splitlines()]

    def listed(self, *filters):
        return [row["id"] for row in json.loads(self.audit("list", "--json", *filters))]

    def folder(self, task):
        return self.path / "audit" / task

    def file(self, task):
        return self.folder(task) / "events.jsonl"

    def events(self, task, kind):
        return [event for event in self.lines("show", task, "--json") if event["type"] == kind]

    def kept(self, task):
        return b"".join(file.read_bytes() for file in self.folder(task).iterdir())

    def recorder(self, task, *arguments, tenant="acme"):
        process = subprocess.Popen([BUILD / "e2e/recorder", task, tenant, *arguments], bufsize=0,
                                   env=self.mvbox.environment, stdin=subprocess.PIPE)
        self.mvbox.started.append(process)
        return process

    def record(self, task, *events, alert=(), tenant="acme", verdict="clean"):
        process = self.recorder(task, *alert, tenant=tenant)
        process.communicate(encode(*events, {"type": "close", "verdict": verdict}), PATIENCE)
        assert process.returncode == 0
        return task

    def follower(self, *arguments):
        process = subprocess.Popen(self.mvbox.words("audit", "follow", *arguments),
                                   env=self.mvbox.environment, stdout=subprocess.PIPE)
        self.mvbox.started.append(process)
        return process


def encode(*events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()
