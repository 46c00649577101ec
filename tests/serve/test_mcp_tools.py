"""mvbox mcp, spoken to with no SDK. mcp.mjs has the full tests, which need Node.js."""
import json
import subprocess

import pytest
from operating import MVBOX


@pytest.mark.sanitized
def test_file_is_imported_worked_on_and_saved(operator):
    (operator.folder / "shared").mkdir()
    (operator.folder / "shared/names").write_text("ann\n")
    command = [MVBOX, "mcp", "--image=base", "--timeout=5m", "--import-from=shared", "--out=out"]
    with subprocess.Popen(command, cwd=operator.folder, env=operator.environment, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        def request(method, **parameters):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
            print(json.dumps(message), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"]

        def call(name, **arguments):
            result = request("tools/call", name=name, arguments=arguments)
            assert not result["isError"], result
            return result["content"][0]["text"]

        request("initialize", protocolVersion="2024-11-05")
        call("import_file", source="names")
        call("write_file", path="more", content="bob\n")
        assert call("run_command", command="cat names more | tee all") == "ann\nbob\n"
        assert call("read_file", path="all") == "ann\nbob\n"
        assert "/task/all (8 bytes)\n" in call("list_files", path=".")
        call("save_files")
    assert server.returncode == 0 and (operator.folder / "out/all").read_text() == "ann\nbob\n"
