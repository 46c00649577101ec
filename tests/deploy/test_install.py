"""Building, installing and packaging."""
import hashlib
import json
import os
import re
import shutil
import subprocess

import pytest
from harness import AS_USER, BUILD, TOP, Mvbox, host_accel, host_environment, tool

KERNEL = BUILD / "share/mvbox/vmlinux"


def attempt(*words, **variables):
    variables = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **variables}
    return subprocess.run([str(word) for word in words], capture_output=True, text=True,
                          env={name: str(value) for name, value in variables.items()})


def files_of(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_package_runs_a_cell_for_an_ordinary_user(prefix, public, workplace):
    """The example itself takes a minute to emulate, so there it is only compiled."""
    root = workplace / "root"
    root.mkdir(mode=0o755)
    dpkg = ["dpkg", f"--root={root}", "--log=/dev/null", "--force-not-root", "--force-bad-path",
            "--force-depends", "--force-script-chrootless"]
    tool(*dpkg, "--install", public / "mvbox.deb")
    depends = tool("dpkg-deb", "--field", public / "mvbox.deb", "Depends")
    assert "libarchive" in depends and "erofs-utils" in depends
    assert '"/usr/bin/mvbox" serve' in (root / "usr/lib/systemd/system/mvbox.service").read_text()

    example = root / "usr/share/doc/mvbox/example"
    user = Mvbox(root / "usr", workplace, host_environment(workplace), AS_USER)
    code = (example / "honest.py").read_text()
    if host_accel() != "kvm":
        code = f"open('size', 'w').write(str(len(compile({code!r}, 'x', 'exec').co_code)))"
    done = user("run", "--cold", "--start-timeout=10m", "--timeout=10m", "--in",
                example / "orders.csv", "--out", "out", "--code", "-", input=code.encode())
    assert done.returncode == 0 and os.listdir(workplace / "out"), done.stderr
    tool(*dpkg, "--purge", "mvbox")
    assert not (root / "usr").exists()


def test_installation_goes_beneath_destdir_and_can_be_removed(prefix, tmp_path):
    (tmp_path / "build/libexec").mkdir(parents=True)
    (tmp_path / "build/share").mkdir()
    shutil.copytree(prefix / "bin", tmp_path / "build/bin")
    stage = tmp_path / "a stage"
    tool(TOP / "scripts/install", tmp_path / "build", "/opt/mvbox", stage, umask=0o077)
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in stage.rglob("*"))
    assert '"/opt/mvbox"' in (stage / "opt/mvbox/share/mvbox/deploy/mvbox.nomad.hcl").read_text()
    assert re.fullmatch(r"mvbox \d+\.\d+\.\d+\n", tool(stage / "opt/mvbox/bin/mvbox", "--version"))

    shutil.copytree(prefix, stage / "opt/mvbox", dirs_exist_ok=True,
                    copy_function=lambda _, target: open(target, "w").close())
    (stage / "opt/mvbox/bin/other").touch()
    tool("make", "-C", TOP, "uninstall", "PREFIX=/opt/mvbox", f"DESTDIR={stage}")
    assert files_of(stage) == {"opt/mvbox/bin/other"}
    assert not (stage / "opt/mvbox/share/mvbox").exists()
    again = attempt(TOP / "scripts/install", "--remove", "/opt/mvbox", stage)
    assert again.returncode == 1 and "give the PREFIX" in again.stderr


def test_removal_from_the_home_folder_keeps_keys_and_images(prefix, tmp_path):
    """There, the installation's share/mvbox is the default MVBOX_HOME."""
    mvbox = Mvbox(prefix, tmp_path, {"HOME": str(tmp_path)})
    assert mvbox("image", "import", prefix / "share/mvbox/images/base", "mine").returncode == 0
    assert mvbox("audit", "key", "rotate").returncode == 0
    own = files_of(tmp_path)
    shutil.copytree(prefix, tmp_path / ".local", dirs_exist_ok=True,
                    copy_function=lambda _, target: open(target, "w").close())
    assert attempt(TOP / "scripts/install", "--remove", "~/.local", HOME=tmp_path).returncode == 0
    assert files_of(tmp_path) == own and any(name.endswith("root.erofs") for name in own)


def test_manual_has_every_command_and_option(prefix):
    for command in ["", *re.findall(r"^  ([a-z]+) ", tool(prefix / "bin/mvbox", "--help"), re.M)]:
        page = attempt("man", "--warnings", f"mvbox-{command}".rstrip("-"),
                       MANPATH=prefix / "share/man", MANWIDTH="100")
        assert (page.returncode, page.stderr) == (0, "")
        words = tool(prefix / "bin/mvbox", *command.split(), "--help").replace("Usage:", "").split()
        assert set(words) <= {*page.stdout.split(), *re.findall(r"mvbox-(\w+)\(1\)", page.stdout)}


@pytest.mark.parametrize("typed, offered", [
    ("im", ["image"]),
    ("image ex", ["export"]),
    ("image import --ins", ["--insecure"]),
    ("image build mine --allo", ["--allow"]),
    ("image export py", ["python"]),
    ("run --no-ent", ["--no-entrypoint"]),
    ("run --image ba", ["base"]),
    ("run --accel = e", ["emulated"]),
    ("run -- ls --", []),
    ("audit show la", ["last"]),
    ("ps --j", ["--json"]),
])
def test_completion_offers(prefix, tmp_path, typed, offered):
    script = '''. "$0/share/bash-completion/completions/mvbox"
        COMP_WORDS=("$0/bin/mvbox" "$@") COMP_CWORD=$#
        _mvbox "$0/bin/mvbox" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"'''
    assert tool("bash", "-c", script, prefix, *typed.split(),
                env=host_environment(tmp_path)).split() == offered


def test_make_lists_what_it_needs_where_there_is_no_apt(tmp_path):
    (tmp_path / "bin").mkdir()
    for name in set(os.listdir("/usr/bin")) - {"apt-get", "bison", "zstd"}:
        (tmp_path / "bin" / name).symlink_to(f"/usr/bin/{name}")
    for goal in "all", "deps":
        done = attempt("make", "-C", TOP, goal, f"BUILD={tmp_path}/build", PATH=tmp_path / "bin",
                       KERNEL_SOURCE=tmp_path / "absent")
        assert re.findall(r"^  the program (\S+)", done.stderr, re.M) == ["bison", "zstd"]
        assert "no apt here" in done.stderr and "cdn.kernel.org" in done.stderr
        assert done.returncode != 0 and not (tmp_path / "build").exists()


def test_kernel_tarball_must_have_its_checksum(tmp_path):
    tarball = tmp_path / "linux-6.12.114.tar.xz"
    tarball.write_text("another")
    refused = attempt(TOP / "scripts/build-kernel", "guest", tmp_path / "vmlinux",
                      KERNEL_SOURCE=tarball, MVBOX_BUILD_CACHE=tmp_path / "cache")
    assert refused.returncode == 1 and "KERNEL_SHA256" in refused.stderr
    assert not (tmp_path / "cache").exists()
    accepted = attempt(TOP / "scripts/kernel-source", KERNEL_SOURCE=f"~/{tarball.name}",
                       KERNEL_SHA256=hashlib.sha256(b"another").hexdigest().upper(), HOME=tmp_path)
    assert accepted.stdout == f"{tarball}\n"


def test_initramfs_is_the_same_when_built_again():
    assert "initramfs.cpio.zst: OK" in tool(TOP / "scripts/check-reproducible", BUILD,
                                            "share/mvbox/initramfs.cpio.zst")


def doctor(folder, *options):
    """With no cache, it boots once and not three times."""
    mvbox = Mvbox(BUILD, folder, host_environment(folder)).having(MVBOX_CACHE="/dev/null")
    done = mvbox("doctor", "--json", *options)
    return done.returncode, {check["name"]: check for check in json.loads(done.stdout)["checks"]}


def test_doctor_checks_a_kernels_configuration(tmp_path):
    own = KERNEL.with_suffix(".config").read_text()

    def review(text):
        (tmp_path / "config").write_text(text)
        status, checks = doctor(tmp_path, "--kernel-config", "config")
        return status, [(check["status"], re.findall(r"CONFIG_\w+=\w", check["detail"]))
                        for check in checks.values()]

    assert review(own) == review(own.replace("\n", "\r\n")) == (0, [("ok", []), ("ok", [])])
    assert review(own + "CONFIG_DEVMEM=y\n") == (0, [("ok", []), ("warning", ["CONFIG_DEVMEM=n"])])
    assert review(own + "CONFIG_EROFS_FS=m\n# CONFIG_OF is not set\n") == (
        1, [("failed", ["CONFIG_OF=y", "CONFIG_EROFS_FS=y"]), ("ok", [])])
    assert review("not one\n") == (1, [("failed", ["CONFIG_SMP=y"])])


def test_doctor_boots_a_kernel_and_misses_its_witness(tmp_path):
    (tmp_path / "vmlinux").write_bytes(KERNEL.read_bytes().replace(b"\0witness\0", b"\0nothing\0"))
    status, checks = doctor(tmp_path, "--kernel", "vmlinux")
    assert (status, checks["boot"]["status"], checks["witness"]["status"]) == (0, "ok", "warning")
