"""--workdir image."""
import shutil
from pathlib import Path

from harness import output_of
from makers import Layout, entry, imported, tar


def test_command_that_needs_the_images_folder(mvbox, tmp_path):
    layout = Layout(tmp_path / "layout").add(tar(
        entry("bin/sh", Path(shutil.which("busybox")).read_bytes(), mode=0o755),
        entry("app/package.json", b"found\n")))
    layout.configure("--config.workingdir=/app", "--config.cmd=sh", "--config.cmd=-c",
                     "--config.cmd=pwd; read line < package.json; echo $line")
    imported(mvbox, "layout")
    result = mvbox.result("--image", "app", "--cold", "--memory", "128M", "--timeout", "5m",
                          "--start-timeout", "5m", "--workdir", "image")
    assert output_of(result) == "/app\nfound\n"
