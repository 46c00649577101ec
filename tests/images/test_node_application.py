"""An image as Node's own are made: its command is "npm start", and uid 1000 is the user "node"."""
import json

import pytest
from harness import conda_package, output_of, tool
from makers import copy_in, entry, extracted, imported, libraries_of, symlink, tar

USERS = "root:x:0:0:root:/root:/bin/sh\nnode:x:1000:1000::{}:/bin/sh\nlast:x:10000:1000::/srv:\n"
APPLICATION = b"""const fs = require('fs'), user = require('os').userInfo();
fs.writeFileSync(user.homedir + '/state', 'kept');
console.log(process.cwd(), user.username, fs.readFileSync(process.env.HOME + '/state', 'utf8'));"""


def test_user_that_the_image_has_gets_the_tasks_home(mvbox, tmp_path):
    for number, (given, wanted) in enumerate([
        (USERS.format("/home/node"), USERS.format("/home/task")),
        ("node:x:1000:1000::", "node:x:1000:1000::/home/task"),
        ("node:x:1000:\nnext:x:1:1::/srv:\n", "node:x:1000:\nnext:x:1:1::/srv:\n"),
    ]):
        (tmp_path / "root.tar").write_bytes(tar(entry("bin/a", mode=0o755),
                                                entry("etc/passwd", given.encode())))
        imported(mvbox, "root.tar", f"app{number}")
        assert (extracted(mvbox, f"app{number}") / "etc/passwd").read_text() == wanted


@pytest.mark.extended
def test_npm_start_runs_in_the_images_folder_with_a_writable_home(mvbox, layout, tmp_path):
    prefix = conda_package("nodejs=24")
    copy_in(tmp_path / "root", prefix / "bin/node", *libraries_of(prefix / "bin/node"))
    tool("tar", "-cf", "node.tar", "-C", "root", ".", "-C", prefix, "lib/node_modules/npm",
         cwd=tmp_path)
    layout.add((tmp_path / "node.tar").read_bytes()).add(tar(
        symlink("bin/node", prefix / "bin/node"), symlink("usr/bin/env", "/bin/env"),
        symlink("bin/npm", "/lib/node_modules/npm/bin/npm-cli.js"),
        entry("etc/passwd", USERS.format("/home/node").encode()),
        entry("home/node/app/package.json",
              json.dumps({"scripts": {"start": "node main.js"}}).encode()),
        entry("home/node/app/main.js", APPLICATION)))
    layout.configure("--config.workingdir=/home/node/app", "--config.user=node",
                     "--config.cmd=npm", "--config.cmd=start")
    imported(mvbox, "layout")
    result = mvbox.result("--image", "app", "--cold", "--timeout", "10m", "--start-timeout", "5m",
                          "--workdir", "image")
    assert output_of(result).splitlines()[-1] == "/home/node/app node kept"
