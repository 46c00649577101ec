"""Imported images in real VMs."""
import json
import os
import shutil
from pathlib import Path

import pytest
from harness import conda_package, output_of
from makers import (Layout, contents_of, copy_in, copy_node, entry, imported, libraries_of,
                    settings_of, store_of, tar, tool)
from servers import PUBLIC, Authority, HttpServer, Network

# Building a snapshot would take longer than the one boot that it saves.
APP = ["--image", "app", "--cold", "--memory", "256M", "--timeout", "5m", "--start-timeout", "5m"]


def test_node_runs_with_the_images_variables_entrypoint_and_command(mvbox, tmp_path):
    root = tmp_path / "root"
    copy_node(root, "opt/node")
    (root / "main.js").write_text("""
        const {PATH, HOME, MODE, LEVEL} = process.env, user = require("os").userInfo().username;
        console.log(JSON.stringify({PATH, HOME, MODE, LEVEL, user, folder: process.cwd()}))""")
    layout = Layout(tmp_path / "layout")
    tool("umoci", "insert", "--rootless", "--image", layout.name, root, "/")
    layout.configure("--config.entrypoint=node", "--config.cmd=main.js", *(
        f"--config.env={pair}" for pair in ["PATH=/opt/node", "HOME=/root", "MODE=a", "LEVEL=1"]))
    imported(mvbox, "layout")

    result = mvbox.result(*APP, "--env", "LEVEL=2")
    assert json.loads(output_of(result)) == {
        "PATH": "/home/task/.local/bin:/opt/node:/.mvbox/bin", "HOME": "/home/task", "MODE": "a",
        "LEVEL": "2", "user": "task", "folder": "/task"}
    assert '"command": ["node", "/main.js"]' in json.dumps(json.loads(
        mvbox("audit", "show", "last", "--json").stdout.splitlines()[1]))

    # Node has its own list of authorities, and must trust the task's too.
    authority = Authority(tmp_path)
    with Network() as network, HttpServer(network, 443, authority.context("api.test")) as server:
        network.dns.records = {"api.test": [PUBLIC]}
        done = mvbox.having(wrapper=network.command(), KEY="real")(
            "run", *APP, "--secret", "KEY@api.test", "--ca-file", authority.path, "--",
            "-e", """require("https").get("https://api.test/", {headers: {key: process.env.KEY}},
                                          reply => reply.pipe(process.stdout))""")
    assert (done.stdout, server.requests[0].headers["key"]) == (b"hello", "real"), done.stderr


def test_musl_program_runs_in_an_image_with_no_shell(mvbox, tmp_path):
    source = b'#include <stdio.h>\nint main(int n, char **w) { printf("%d %s", n, w[1]); }'
    tool("musl-gcc", "-x", "c", "-o", tmp_path / "show", "-", input=source)
    loader = Path("/lib/ld-musl-x86_64.so.1")
    layout = Layout(tmp_path / "layout").add(tar(
        entry("show", (tmp_path / "show").read_bytes(), mode=0o700),
        entry(str(loader), loader.read_bytes(), mode=0o755)))
    layout.configure("--config.entrypoint=/show", "--config.cmd=one", "--config.cmd=two")
    imported(mvbox, "layout")
    assert output_of(mvbox.result(*APP, "--", "mine")) == "2 mine"
    assert "nothing to run" in mvbox.result(*APP, "--no-entrypoint")["error"]["message"]


def test_compiler_passes_the_filter(mvbox, tmp_path):
    programs = [tool("gcc", "-print-prog-name=cc1").strip(), "/bin/sh",
                *(f"/usr/bin/{name}" for name in ("make", "gcc", "as", "ld"))]
    copy_in(tmp_path / "root", *programs, *libraries_of(*programs))
    imported(mvbox, "root")
    (tmp_path / "main.c").write_text('void _start(void) { asm("syscall" :: "a"(60), "D"(0)); }')
    (tmp_path / "Makefile").write_text(
        "CFLAGS = -pipe -ffreestanding\nall: main.o\n"
        "\tgcc -nostdlib -static -fno-use-linker-plugin -o main $< && ./main && echo ran")
    result = mvbox.result(*APP, "--intent", "build", "--in", "main.c", "--in", "Makefile",
                          "make", "-sj2", "CC=gcc")
    assert (output_of(result), result["findings"]) == ("ran\n", [])


def test_removing_an_image_does_not_break_its_task(mvbox, layout):
    late = os.urandom(1 << 19).hex()
    layout.add(tar(entry("late", late.encode()))).configure("--config.entrypoint=false")
    imported(mvbox, "layout")
    task = mvbox.start(*APP, "--no-entrypoint", "sh", "-c", "echo up; read line; "
                       "tail -c 9 /late; stat -c ' %i' /bin/sh /bin/cat | uniq -c")
    assert task.stdout.readline() == b"up\n", task.stderr.read()
    assert mvbox("image", "remove", "app").returncode == 0 and contents_of(mvbox) == []
    tail, names_of_one_file, _ = task.communicate(b"\n")[0].decode().split()
    assert (tail, names_of_one_file, task.returncode) == (late[-9:], "2", 0)


def import_python(mvbox, version, modules):
    """conda-forge's build, on the host's glibc."""
    prefix, root = conda_package(f"python={version}"), mvbox.folder / "root"
    library = prefix / f"lib/python{version}"
    shutil.copytree(library, root / "usr/lib" / library.name, ignore=shutil.ignore_patterns(
        "site-packages", "config-*", "idlelib", "tkinter", "lib2to3", "distutils", "ensurepip",
        "test", "*.opt-?.pyc"))
    (root / "usr/bin").mkdir()
    shutil.copy(prefix / "bin/python3", root / "usr/bin")
    extensions = [path for name in modules for path in library.glob(f"lib-dynload/{name}.*")]
    for path in libraries_of(prefix / "bin/python3", *extensions):
        if path.startswith(str(prefix)):
            shutil.copy(path, root / "usr/lib")
        else:
            copy_in(root, path)
    imported(mvbox, root)


@pytest.mark.extended
def test_cell_runs_in_python_3_8_from_a_warm_snapshot(mvbox, tmp_path):
    import_python(mvbox, "3.8", ["_ctypes", "binascii"])
    settings = {**settings_of(mvbox), "env": ["PYTHONHOME=/usr"], "preload": {"modules": ["csv"]}}
    (tmp_path / "own").mkdir()
    (tmp_path / "own/image.json").write_text(json.dumps(settings))
    (tmp_path / "own/root.erofs").symlink_to(store_of(mvbox) / "names/app/root.erofs")
    result = mvbox.cell("import sys\nsys.version_info[:2], 'csv' in sys.modules",
                        "--image", "./own", "--memory", "128M")
    assert (result["interpreter"], result["interpreter_reason"]) == ("warm", None)
    assert result["results"] == [{"text": "((3, 8), True)"}]


@pytest.mark.extended
def test_cell_in_an_older_python_says_so(mvbox):
    import_python(mvbox, "3.6", [])
    result = mvbox.cell("1", *APP)
    assert result["$?"] == 126
    assert "--code needs Python 3.8 or later, and this image has 3.6." in result["stderr"]
