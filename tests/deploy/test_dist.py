"""The archive of "make dist" on hosts that have nothing of the one that built it, and building with
newer tools. The roots of Debian 13 come from DEBIAN_MIRROR, or from mmdebstrap's default."""
import hashlib
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import driver
import pytest
from harness import BUILD, PATIENCE, TOP, conda_package, make, output_of, tool
from servers import PUBLIC, Authority, HttpServer, Network

pytestmark = pytest.mark.extended
# A space and a colon, which a list of libraries' folders could not hold.
UNPACKED = "/any where:1"


def debian_13(target, *options):
    """Building in such a root takes longer than PATIENCE."""
    done = subprocess.run(
        ["mmdebstrap", "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
         "--dpkgopt=force-unsafe-io", *options, "trixie", target,
         *filter(None, [os.environ.get("DEBIAN_MIRROR")])],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=12 * PATIENCE)
    assert done.returncode == 0, done.stdout[-5000:]
    return done.stdout


def unpack(archive, folder):
    """The python image is large, and no test here runs it."""
    folder.mkdir()
    tool("tar", "-C", folder, "--strip-components=1", "--exclude=*/images/python/*", "-xf", archive)
    return folder


@pytest.fixture(scope="module")
def archive():
    make("--old-file=all", "dist")
    return max(BUILD.glob("mvbox-*.tar.zst"), key=os.path.getmtime)


@pytest.fixture(scope="module", params=["busybox", "debian-13"])
def root(request, archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    if request.param == "debian-13":
        debian_13(f"{folder}.tar", "--variant=essential")
        tool("tar", "-C", folder, "--exclude=./dev/*", "--no-same-owner", "-xf", f"{folder}.tar")
    for name in "bin", "dev", "proc", "etc/ssl/certs", "tmp":
        (folder / name).mkdir(parents=True, exist_ok=True)
    shutil.copy(shutil.which("busybox"), folder / "bin")
    for name in "hosts", "resolv.conf":
        (folder / "etc" / name).touch()
    unpack(archive, folder / UNPACKED[1:])
    folder.chmod(0o755)
    return folder


def test_archive_imports_runs_and_serves_with_a_network(root):
    key = "e2b_" + "0" * 48
    (root / "etc/hosts").write_text(f"{PUBLIC} api.test\n")
    tenant = {"keys": ["sha256:" + hashlib.sha256(key.encode()).hexdigest()], "images": ["base"]}
    (root / "serve.yaml").write_text(json.dumps({"version": 1, "tenants": {"ann": tenant}}))
    (root / "job").write_text(f"""
        export MVBOX_HOME=/tmp/home MVBOX_CACHE=/tmp/cache MVBOX_ACCEL=kvm PATH=/bin
        mvbox() {{ '{UNPACKED}/bin/mvbox' "$@"; }}
        cd /tmp
        busybox mkdir -p app/bin site
        busybox cp /bin/busybox app/bin
        mvbox image import ./app app >&2

        echo fetched >site/index.html
        busybox ip link set lo up
        busybox ip address add {PUBLIC}/32 dev lo
        busybox httpd -h site -p {PUBLIC}:80
        small='--accel=kvm --image=app --memory=128M --start-timeout=10m --timeout=10m'
        mvbox run --json $small --allow api.test:80 -- /bin/busybox wget -qO- http://api.test/

        mvbox serve --config /serve.yaml --listen 127.0.0.1:3000 >&2 &
        until busybox wget -qO/dev/null http://127.0.0.1:3000/health; do
            kill -0 $! && busybox sleep 1 || exit
        done
        busybox wget -qO- --header 'X-API-Key: {key}' --header 'Content-Type: application/json' \\
            --post-data '{{"templateID": "base"}}' http://127.0.0.1:3000/sandboxes""")
    said = tool(TOP / "scripts/with-kvm", "--emulate", "sh", "-ec", """cd "$0"
        mount --bind /dev dev; mount -t proc - proc; mount -t tmpfs - tmp
        chroot . /bin/busybox sh -e /job""", root, input=b"")
    result, sandbox = map(json.loads, said.splitlines())
    assert output_of(result) == "fetched\n" and "landlock" not in result["missing_layers"]
    assert sandbox["templateID"] == "base" and sandbox["sandboxID"]


def test_gateway_uses_the_hosts_name_server_and_certificates(root, tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    shutil.copy(authority.path, root / "etc/ssl/certs/ca-certificates.crt")
    (root / "etc/resolv.conf").write_text("nameserver 127.0.0.1\n")
    (root / "etc/hosts").write_text("")
    inside = [shutil.which("chroot", path="/usr/sbin:/usr/bin"), str(root),
              f"{UNPACKED}/libexec/mvbox/mvbox-gateway"]
    (tmp_path / "gateway").write_text(f"#!/bin/sh\nexec {shlex.join(inside)}\n")
    (tmp_path / "gateway").chmod(0o755)
    monkeypatch.setattr(driver, "PROGRAM", tmp_path / "gateway")
    with Network() as network, HttpServer(network, 443, authority.context("api.test")):
        network.dns.records = {"api.test": [PUBLIC]}
        gateway = driver.Gateway(network, {"allow": [{"rule": "api.test", "methods": ["GET"]}]})
        assert driver.send_request(gateway.connect_tls("api.test")).read() == b"hello"
        assert Path(f"/proc/{gateway.process.pid}/comm").read_text() == "mvbox-gateway\n"
        gateway.close()


def test_make_run_works_in_a_fresh_debian_13(tmp_path):
    """The kernels and the images take long, so they are copied in unless
    MVBOX_TEST_COLD is set. What that root builds then passes the gateway's tests, which tries
    its newer libc, OpenSSL and llhttp."""
    tool("git", "-C", TOP, "archive", "--prefix=mvbox/", "-o", tmp_path / "source.tar", "HEAD")
    if not os.environ.get("MVBOX_TEST_COLD"):
        tool("tar", "-C", BUILD, "--transform=s,^,mvbox/build/,", "--mtime=tomorrow", "-rf",
             tmp_path / "source.tar", "share/mvbox/vmlinux", "share/mvbox/vmlinux.config",
             "share/mvbox/emulated-host/vmlinux", "share/mvbox/images")
    said = debian_13(
        "/dev/null", "--variant=apt", "--include=make",
        f"--customize-hook=tar-in {tmp_path}/source.tar /",
        '--customize-hook=chroot "$1" env -i HOME=/root PATH=/usr/bin:/usr/sbin WERROR=1 '
        'sh -ec "cd /mvbox; make run; make dist; mv build/*.tar.zst /dist.tar.zst"',
        f"--customize-hook=download /mvbox/out/summary.csv {tmp_path}/summary.csv",
        f"--customize-hook=download /dist.tar.zst {tmp_path}/dist.tar.zst")
    assert "libllhttp-dev" in said and "46.9375" in said
    assert (tmp_path / "summary.csv").read_text()
    built = unpack(tmp_path / "dist.tar.zst", tmp_path / "built")
    tested = subprocess.run(["/usr/bin/python3", "-m", "pytest", "-q", "--tb=short", "gateway"],
                            cwd=TOP / "tests", env={**os.environ, "MVBOX_BUILD": str(built)},
                            capture_output=True, text=True)
    assert tested.returncode == 0, tested.stdout


def test_gcc_15_has_no_warning(tmp_path):
    compiler = conda_package("gcc_impl_linux-64=15") / "bin/x86_64-conda-linux-gnu-gcc"
    libraries = "/usr/lib/x86_64-linux-gnu"
    # conda-forge's own specs add a run path, with which a static program cannot start.
    (tmp_path / "specs").write_text(tool(compiler, "-dumpspecs"))
    make("programs", f"BUILD={tmp_path}", "WERROR=1",
         f"CC={compiler} --sysroot=/ -isystem /usr/include/x86_64-linux-gnu -B{libraries}",
         f"LDFLAGS=-specs={tmp_path}/specs -Wl,-rpath-link={libraries}")
    assert "GCC: (conda-forge gcc 15" in tool("readelf", "-p.comment", tmp_path / "bin/mvbox")
    assert tool(tmp_path / "bin/mvbox", "--version").startswith("mvbox ")
