"""The build's branches for hosts that are not Debian 12. Stand-ins play Ubuntu's apt and the server
of the kernel's source."""
import hashlib
import os
import subprocess

import pytest
from harness import PATIENCE, TOP
from servers import HttpServer, Network

RELEASE = "linux-6.12.114.tar.xz"
# An apt that knows the packages in the file "offered" only after an update, and notes what it is
# asked to install.
APT = {
    "dpkg-query": 'sed "s/^/installed /" "$HOME/installed"',
    "apt-cache": 'grep -qs "$2" "$HOME/lists" && echo "  Candidate: 1.0"',
    "apt-get": '''case $1 in
        update) cp "$HOME/offered" "$HOME/lists" ;;
        install) printf "%s\\n" "$@" | tee -a "$HOME/installed" ;;
        esac''',
    "sudo": 'exec "$@"',
}


def script(*words, home, **variables):
    variables = {"PATH": f"{home}/bin:{os.environ['PATH']}", "HOME": str(home), **variables}
    return subprocess.run(words, env=variables, capture_output=True, text=True, timeout=PATIENCE)


@pytest.mark.parametrize("offered, chosen", [
    ("linux-source-6.12 node-llhttp", "linux-source-6.12 node-llhttp"),
    ("linux-source-6.12 node-llhttp libllhttp-dev", "linux-source-6.12 libllhttp-dev"),
    ("linux-source-6.8.0 node-llhttp", "curl node-llhttp"),
], ids=["debian-12", "debian-13", "ubuntu"])
def test_deps_asks_only_for_what_apt_offers(tmp_path, offered, chosen):
    (tmp_path / "bin").mkdir()
    for name, text in APT.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "offered").write_text(offered.replace(" ", "\n"))
    (tmp_path / "installed").touch()
    assert script(TOP / "scripts/install-packages", "build", home=tmp_path).returncode == 0
    choices = {"linux-source-6.12", "curl", "node-llhttp", "libllhttp-dev"}
    assert set((tmp_path / "installed").read_text().split()) & choices == set(chosen.split())
    again = script(TOP / "scripts/install-packages", "build", home=tmp_path)
    assert (again.returncode, again.stderr) == (0, "")


@pytest.fixture
def mirror():
    with Network() as network, HttpServer(network, 80) as server:
        server.network = network
        yield server


def kernel_source(mirror, home, **variables):
    """Where there is no linux-source package."""
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs - /usr/src && exec "$0"']
    return script(*mirror.network.command(*hide, TOP / "scripts/kernel-source"), home=home,
                  KERNEL_MIRROR="http://127.0.0.1/v6.x", **variables)


def test_kernel_source_is_downloaded_once(mirror, tmp_path):
    mirror.routes[f"/v6.x/{RELEASE}"] = lambda it: it.reply(b"source")
    for _ in range(2):
        done = kernel_source(mirror, tmp_path, KERNEL_SHA256=hashlib.sha256(b"source").hexdigest())
        with open(done.stdout.strip()) as tarball:
            assert tarball.read() == "source"
    assert len(mirror.requests) == 1


@pytest.mark.parametrize("status, complaint", [(200, "has the SHA-256"), (404, "KERNEL_MIRROR")])
def test_download_that_is_not_the_pinned_release_is_not_kept(mirror, tmp_path, status, complaint):
    mirror.routes[f"/v6.x/{RELEASE}"] = lambda it: it.reply(b"other", status=status)
    for _ in range(2):
        done = kernel_source(mirror, tmp_path)
        assert (done.returncode, done.stdout) == (1, "") and complaint in done.stderr
    assert len(mirror.requests) == 2


def test_kernel_build_says_how_far_it_is(tmp_path):
    """The source is a stand-in whose make logs three files, and waits until they are reported."""
    (tmp_path / "linux").mkdir()
    (tmp_path / "linux/Makefile").write_text(
        "allnoconfig:\n\t@printf '  CC      %s\\n' a.o b.o c.o\n"
        "\t@until grep -q files $(HOME)/said; do sleep 0.1; done; false\n")
    subprocess.run(["tar", "-cJf", RELEASE, "linux"], cwd=tmp_path, check=True)
    script("sh", "-c", '"$0" emulated-host ~/vmlinux 2>~/said', TOP / "scripts/build-kernel",
           home=tmp_path, KERNEL_SOURCE=str(tmp_path / RELEASE), MVBOX_PROGRESS_SECONDS="1",
           KERNEL_SHA256=hashlib.sha256((tmp_path / RELEASE).read_bytes()).hexdigest())
    assert "kernel: 3 of about " in (tmp_path / "said").read_text()


@pytest.mark.parametrize("goal, strict", [("programs", False), ("test", True)])
def test_warnings_are_errors_only_in_tests(tmp_path, goal, strict):
    shown = script("make", "-C", TOP, "--dry-run", f"BUILD={tmp_path}/build", goal, home=tmp_path)
    assert "-Wall" in shown.stdout and ("-Werror" in shown.stdout) == strict
