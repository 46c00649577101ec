"""Runs the commands of docs/tutorial.md, in a network namespace that has a registry of its own."""
import gzip
import json
import re
import subprocess

import pytest
from harness import PATIENCE, TOP
from makers import entry, tar
from servers import PUBLIC, HttpServer, Network

pytestmark = [pytest.mark.emulated, pytest.mark.extended]
PACKAGE = {"name": "escape-html", "version": "1.0.0"}
SOURCE = b"module.exports = text => text.replaceAll('<', '&lt;').replaceAll('>', '&gt;');"


def registry_routes():
    archive = gzip.compress(tar(entry("package/package.json", json.dumps(PACKAGE).encode()),
                                entry("package/index.js", SOURCE)))
    index = {**PACKAGE, "dist-tags": {"latest": "1.0.0"}, "versions": {
        "1.0.0": {**PACKAGE, "dist": {"tarball": "http://registry.test/package.tgz"}}}}
    return {"/escape-html": lambda it: it.reply(json.dumps(index).encode()),
            "/package.tgz": lambda it: it.reply(archive)}


def test_page_takes_a_repository_from_start_to_apply(mvbox, tmp_path):
    blocks = re.findall(r"^```sh\n(.*?)^```", (TOP / "docs/tutorial.md").read_text(), re.M | re.S)
    (tmp_path / ".gitconfig").write_text("[user]\nname = test\nemail = test@localhost\n")
    environment = {**mvbox.environment, "HOME": str(tmp_path),
                   "PATH": f"{mvbox.prefix}/bin:{mvbox.environment['PATH']}",
                   "REGISTRY": "http://registry.test/", "REGISTRY_HOST": "registry.test"}
    script = f"cd '{TOP}'; trap 'mvbox kill greeter 2>&- || true' EXIT\n" + "".join(blocks)
    with Network() as network, HttpServer(network, 80) as registry:
        network.dns.records = {"registry.test": [PUBLIC]}
        registry.routes = registry_routes()
        done = subprocess.run(network.command("bash", "-ec", script), env=environment, text=True,
                              stdin=subprocess.DEVNULL, capture_output=True, timeout=4 * PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "'.env' were left out" in done.stderr
    lines = done.stdout.splitlines()
    for line in ("The test fails.", "<h1>Hello, &lt;Ann&gt;!</h1>", "clean",
                 "+const escape = require('escape-html');"):
        assert line in lines, done.stdout + done.stderr
    assert lines[-4:] == [" M greet.js", " M package.json", "?? .env", "?? package-lock.json"]
    assert not (tmp_path / "greeter/node_modules").exists()
