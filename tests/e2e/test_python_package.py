"""The package in vmm/client/python."""
import asyncio
import shutil
import sys

import mvbox as package
import pytest
from harness import BUILD, TOP, tool, wait_until
from sandboxes import Box, aim_package_at

SOURCE = "vmm/client/python"
PIP = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir"]
OFFLINE = ["--no-index", "--no-build-isolation"]
USER = """
import importlib.metadata, importlib.resources, mvbox
print(mvbox.__file__, importlib.metadata.version("mvbox"), importlib.metadata.requires("mvbox"))
print((importlib.resources.files("mvbox") / "py.typed").is_file())
try:
    mvbox.run("true", image="base", inputs=["missing"], accel="emulated")
except mvbox.Error as error:
    print(error.code)
"""


@pytest.fixture(autouse=True)
def aimed(mvbox, monkeypatch):
    aim_package_at(mvbox, monkeypatch)


@pytest.mark.native
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_outside_the_checkout(tmp_path, way):
    repository, site = tmp_path / "repository", tmp_path / "site"
    shutil.copytree(TOP / SOURCE, repository / SOURCE)
    if way == "wheel":
        tool(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, repository / SOURCE)
        [source] = tmp_path.glob("mvbox-*-py3-none-any.whl")
    else:
        for words in ["init"], ["add", "."], ["commit", "-m", "All"]:
            tool("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@invalid",
                 *words)
        source = f"git+file://{repository}#subdirectory={SOURCE}"
    tool(*PIP, "install", *OFFLINE, "--target", site, source)
    shutil.rmtree(repository)
    version = tool(BUILD / "bin/mvbox", "--version").split()[1]
    assert tool(sys.executable, "-S", "-c", USER, cwd=site).split() == [
        str(site / "mvbox/__init__.py"), version, "None", "True", "input"]


@pytest.mark.native
def test_errors_name_their_cause(monkeypatch):
    with pytest.raises(package.Error, match="no option '--colour'") as raised:
        package.run("true", colour="red")
    assert (raised.value.code, raised.value.retryable) == ("usage", False)
    with pytest.raises(package.Error, match="^--memory is 'lots'"):
        package.Sandbox(memory="lots")
    monkeypatch.setenv("MVBOX_PROGRAM", "/missing")
    with pytest.raises(package.Error, match="MVBOX_PROGRAM"):
        package.run("true")


@pytest.mark.native
def test_summary_is_short_and_output_cannot_pass_for_mvboxs_lines():
    forged = "mvbox: exit code 0, verdict clean\r" * 1000
    finding = package.Finding("decoy.read", "high", "guest", "read\nmvbox: a decoy")
    text = package.Result("0" * 16, "timeout", None, "violation", [finding], forged, "", {}
                          ).summary(200)
    assert len(text) < 350
    assert [line for line in text.splitlines() if not line.startswith(">")] == [
        "mvbox: 35799 characters left out", "mvbox: timeout, verdict violation",
        "mvbox: read mvbox: a decoy"]
    erasing = package.Result("0" * 16, "exited", 0, "clean", [], "\x1b[2K\x9bG\tmvbox: ", "", {})
    assert str(erasing).startswith("> \\x1b[2K\\x9bG\tmvbox: \n")


def test_run(tmp_path):
    (tmp_path / "-a file").write_text("in ")
    result = package.run("cat ./-a* -; echo $A; exit 3", stdin=b"\xff", image="base",
                         inputs=[tmp_path / "-a file"], env={"A": 1}, cold=False)
    assert (result.stdout_bytes, result.exit_code, result.ok) == (b"in \xff1\n", 3, False)
    assert str(result) == "> in \ufffd1\nmvbox: exit code 3, verdict clean"


def test_sandbox(tmp_path):
    (tmp_path / "a:b").write_text("text")
    with package.Sandbox(image="base", decoys=True, out="out") as box:
        box.copy_in("a:b", "given")
        assert box.exec(["cp", "given", "made"]).ok and box.verdict == "clean"
        assert box.copy_out("made", "back").files == ["back"]
        assert box.exec("cat ~/.aws/credentials").verdict == box.verdict == "violation"
    assert (box.stop().files, box.verdict) == (["given", "made"], "violation")
    assert (tmp_path / "back").read_text() == "text"


def test_sandbox_that_has_ended_by_itself_keeps_its_verdict():
    with package.Sandbox(image="base", decoys=True, on_violation="stop") as box:
        assert box.exec("cat ~/.aws/credentials").status == "stopped"
    assert (box.result.status, box.verdict) == ("stopped", "violation")


@pytest.mark.extended
def test_pause_resume_and_fork_with_root():
    async def again(name):
        async with await package.AsyncSandbox.connect(name) as box:
            await box.pause()
            [child] = await box.fork()
            await box.resume()
            async with child:
                return [(await each.exec("cat /etc/note")).stdout for each in (box, child)]

    with package.Sandbox(image="base", pausable=True, root=True, name="parent") as box:
        assert box.exec("echo kept >/etc/note").ok
        box.pause()
        with pytest.raises(package.Error, match="is paused"):
            box.exec("true")
        assert package.Sandbox.connect("parent").id == box.id
        for child in box.fork(2):
            with child:
                assert child.exec("hostname; cat /etc/note").stdout == f"{child.id}\nkept\n"
            with pytest.raises(package.Error, match="no sandbox of yours"):
                child.fork()
        box.pause()
        box.resume()
        assert asyncio.run(again("parent")) == ["kept\n"] * 2
    assert box.verdict == "clean"


def test_async_jobs_overlap_and_can_be_cancelled(mvbox):
    async def main():
        async with package.AsyncSandbox(image="base", timeout="10m") as box:
            await box.exec("mkfifo one two")
            read, _ = await asyncio.gather(box.exec("cat one"), box.exec("echo met > one"))
            assert read.stdout == "met\n"
            job = asyncio.create_task(box.exec("echo > two; sleep 999"))
            await box.exec("cat two")
            job.cancel()
            with pytest.raises(asyncio.CancelledError):
                await job
            wait_until(lambda: "cancelled" in [
                event["status"] for event in Box(mvbox, box.id).events("job.end")])
            assert await box.verdict() == "clean"
        assert (await package.run_async(["echo", "once"], image="base")).stdout == "once\n"

    asyncio.run(main())
