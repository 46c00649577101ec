"""Sandboxes of "mvbox start", as their owner uses them."""
import contextlib
import json


class Box:
    def __init__(self, mvbox, name):
        self.mvbox, self.id = mvbox, name

    def exec(self, *arguments, **options):
        return self.mvbox("exec", self.id, *arguments, **options)

    def shell(self, script, *arguments, **options):
        return self.exec(*arguments, "--", "sh", "-c", script, **options)

    def result(self, *arguments, **options):
        done = self.exec("--json", *arguments, **options)
        return {**json.loads(done.stdout), "$?": done.returncode}

    def begin(self, script, *arguments):
        """A job that goes on running."""
        return self.mvbox.begin("exec", self.id, *arguments, "--", "sh", "-c", script)

    def row(self):
        """What "mvbox ps" says of it; None once it has ended."""
        rows = json.loads(self.mvbox("ps", "--json").stdout)
        return next((row for row in rows if row["id"] == self.id), None)

    def events(self, kind):
        return self.mvbox.events({"id": self.id}, kind)


@contextlib.contextmanager
def started(mvbox, *arguments):
    done = mvbox("start", "--image", "base", *arguments)
    assert done.returncode == 0, done.stderr
    box = Box(mvbox, done.stdout.decode().removesuffix("\n"))
    try:
        yield box
    finally:
        mvbox("kill", box.id)


def aim_package_at(mvbox, monkeypatch):
    """Has the Python package use the same program, home and folder as `mvbox`."""
    for name, value in {**mvbox.environment, "MVBOX_PROGRAM": mvbox.prefix / "bin/mvbox"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(mvbox.folder)
