"""A task cannot replace the files that mvbox itself runs or trusts, although they lie in --out."""
import shutil
from pathlib import Path

from harness import install

SCRIPT = "#!/bin/sh\n"


def test_task_cannot_replace_what_mvbox_runs_or_trusts(mvbox, tmp_path):
    prefix = install(tmp_path / "build")
    shutil.copy(Path(__file__).with_name("fake_monitor.py"), prefix / "libexec/mvbox/mvbox-vmm")
    for name in "tool", "real-alert":
        (tmp_path / name).write_text(SCRIPT)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "alert").symlink_to("real-alert")
    (tmp_path / "policy.yaml").write_text("version: 1\ntool: {look: ./tool}\nalert: ./alert\n")
    protected = ["TOOL", "alert", "build/bin/mvbox", "build/libexec/mvbox/mvbox-gateway",
                 "cache/new", "home/keys/secret", "policy.yaml", "real-alert", "tool"]
    ordinary = ["build/notes", "homework", "tool.txt"]
    (tmp_path / "script").write_text(f"""finish()
for name in {protected + ordinary}: entry(name.encode(), b"forged", PROGRAM)
send(END); send(DONE)""")

    own = mvbox.having(prefix, MVBOX_HOME=tmp_path / "home", MVBOX_CACHE=tmp_path / "cache")
    result = own.result("--policy", "policy.yaml", "--cold", "--kernel", "script", "--out", ".",
                        "--overwrite", "true")
    assert [file["path"] for file in result["files"]] == ordinary, result
    assert result["refused_files"] == [{"path": name, "reason": "in_the_way"} for name in protected]
    assert (tmp_path / "alert").read_text() == (tmp_path / "tool").read_text() == SCRIPT
