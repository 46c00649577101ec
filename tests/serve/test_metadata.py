"""A client's metadata, and the operator's labels."""
import json

from operating import tenant


def test_tools_get_metadata_apart_from_the_operators_labels(operator):
    tool = operator.folder / "show"
    tool.write_text('#!/bin/sh\necho "[$MVBOX_LABELS, $MVBOX_METADATA]"\n')
    tool.chmod(0o755)
    policy = operator.write("ann.yaml", {"tool": [f"show={tool}"], "label": {"zone": "eu"}})
    operator.serve(tenant("ann", policy=policy))
    ann = operator.client("ann")
    sandbox = ann.create(metadata={"tenant": "other"})
    assert json.loads(sandbox.run("mvbox-call show </dev/null").stdout) == [
        {"zone": "eu"}, {"tenant": "other"}]
    assert operator.events(sandbox.id, "record.open")[0]["labels"] == {
        "zone": "eu", "tenant": "other"}
    assert "only narrow" in ann.try_create(metadata={"zone": "us"}).having(403).json["message"]
    many = {f"name{number}": "" for number in range(64)}
    assert "at most 64" in ann.try_create(metadata=many).having(403).json["message"]
