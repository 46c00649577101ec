"""mvbox image build, in real VMs."""
import io
import json
import os
import zipfile

import pytest
from makers import contents_of, entry, extracted, files_in, imported, settings_of, store_of, tar
from servers import PUBLIC, HttpServer, Network

SMALL = ["--cold", "--memory=128M", "--start-timeout=10m"]
LONG = "long/" * 30 + "name"


def test_changes_of_a_command_become_an_image(mvbox, layout, tmp_path):
    layout.add(tar(*(entry(f"data/{name}", b"old") for name in [
        "kept", "changed", "gone", "tree/leaf", "remade/leaf"])))
    layout.configure("--config.env=OWN=1", "--config.entrypoint=false")
    before = imported(mvbox, "layout")
    (tmp_path / "setup.sh").write_text(f"""set -e
        cd /data
        echo $(id -u) $HOME $OWN $PASSING >who
        echo new >>changed
        rm -r gone tree remade
        mkdir -p remade {LONG}
        echo new >remade/other
        ln who twin
        ln -s {LONG} link
        echo new >{LONG}/file
        touch /tmp/scratch /task/scratch
        echo said""")
    done = mvbox("image", "build", "built", "--from", "app", *SMALL, "--in", "setup.sh",
                 "--env", "PASSING=2", "--", "sh", "setup.sh")
    assert done.returncode == 0 and b"said\n" in done.stderr, done.stderr
    assert done.stdout.startswith(b"sha256:") and done.stdout.decode().strip() != before

    root = extracted(mvbox, "built")
    assert files_in(root / "data") == {
        "kept": b"old", "changed": b"oldnew\n", "remade/other": b"new\n", f"{LONG}/file": b"new\n",
        "who": b"0 /root 1 2\n", "twin": b"0 /root 1 2\n"}
    assert os.readlink(root / "data/link") == LONG
    assert sorted(os.listdir(root / "etc")) == ["group", "passwd"]
    assert not list(root.rglob("scratch")) and settings_of(mvbox, "built") == settings_of(mvbox)
    sizes = [(store_of(mvbox) / "names" / name / "root.erofs").stat().st_size
             for name in ["app", "built"]]
    assert sizes[1] < 1.2 * sizes[0], "BusyBox's hard links have become copies"
    [record] = json.loads(mvbox("audit", "list", "--json").stdout)
    assert record["verdict"] == "clean"


def test_failed_build_leaves_the_store_as_it_was(mvbox):
    done = mvbox("image", "build", "built", "--from=base", *SMALL, "--disk=1M", "--", "sh", "-c",
                 "wget -q http://denied.test/; head -c 2000000 /dev/zero >/large; exit 7")
    assert (done.returncode, done.stdout, contents_of(mvbox)) == (7, b"", [])
    for words in b"denied.test", b"(--disk)", b"no image was made":
        assert words in done.stderr


def test_name_that_a_layer_takes_for_a_whiteout_fails_the_build(mvbox):
    done = mvbox("image", "build", "built", "--from=base", *SMALL, "--", "touch", "/.wh.etc")
    assert b"rename '/.wh.etc'" in done.stderr and contents_of(mvbox) == []


def test_module_that_cannot_be_preloaded_fails_the_build(mvbox):
    done = mvbox("image", "build", "built", "--from=base", *SMALL, "--preload=csv", "--", "true")
    assert b"--preload cannot be imported" in done.stderr and contents_of(mvbox) == []


def test_pip_installs_from_an_allowed_host(mvbox):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in {"METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
                           "WHEEL": "Wheel-Version: 1.0\n", "RECORD": ""}.items():
            archive.writestr(f"tiny-1.dist-info/{name}", text)
        archive.writestr("tiny.py", "import os\nprint('imported by', os.getuid())\n")
    with Network() as network, HttpServer(network, 80) as server:
        network.dns.records = {"wheels.test": [PUBLIC]}
        server.routes = {"/tiny-1-py3-none-any.whl": lambda it: it.reply(wheel.getvalue())}
        done = mvbox.having(wrapper=network.command())(
            "image", "build", "mine", "--from", "python", "--cold", "--allow", "wheels.test",
            "--start-timeout=10m", "--preload", "tiny", "--", "pip", "install", "-q",
            "http://wheels.test/tiny-1-py3-none-any.whl")
    assert done.returncode == 0 and b"imported by 1000" in done.stderr, done.stderr
    assert settings_of(mvbox, "mine")["preload"]["modules"][-2:] == ["mvbox_warm_up", "tiny"]
    mvbox("image", "remove", "mine")


@pytest.mark.parametrize("words, remedy", [
    ("--from base -- true", "give NAME"),
    ("built --from base", "give -- COMMAND"),
    ("built pip install --quiet polars", "give -- COMMAND"),
    ("built --from base sh -- script", "give -- COMMAND"),
    ("built --from absent -- true", "no image 'absent'"),
    ("built --json -- true", "takes no --code"),
    ("built --memroy 1G -- true", "no option '--memroy'"),
    ("python -- true", "built-in image"),
])
def test_bad_usage_names_the_remedy(mvbox, words, remedy):
    done = mvbox("image", "build", *words.split())
    assert (done.returncode, done.stdout) == (125, b"") and remedy in done.stderr.decode()
