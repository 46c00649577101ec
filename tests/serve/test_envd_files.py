"""Uploads, signed URLs, metadata, links, watchers and usage, in one real sandbox."""
import base64
import gzip
import hashlib
import itertools
import json
import random
import struct
import time
import urllib.parse

import pytest
from e2b_client import Reply, read_envelopes
from harness import peak_memory, wait_until
from operating import tenant

MIB = 1 << 20
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
HELD_FOR_ORIGINS = 16 * MIB
NOISE = random.Random(1).randbytes(700_000)


@pytest.fixture(scope="module")
def sandbox(module_operator):
    policy = module_operator.write("ann.yaml", {"disk": "8M"})
    module_operator.serve(tenant("ann", policy=policy), **{"max-upload": "12M"})
    return module_operator.client("ann").create()


def post(client, url, body, headers):
    """A body that is an iterator goes in chunks."""
    client.connection.request("POST", url, body, headers)
    response = client.connection.getresponse()
    return Reply(response.status, response.headers, response.read())


def upload(sandbox, path, body, headers=()):
    return post(sandbox.client, f"/files?path={path}", body, {**sandbox.headers(), **dict(headers)})


def form(*files):
    opening = b'--b\r\nContent-Disposition: form-data; name="file"%s\r\n\r\n'
    return b"".join(opening % (name and b'; filename="%s"' % name) + data + b"\r\n"
                    for name, data in files) + b"--b--\r\n"


def call(sandbox, name, status=200, **body):
    return sandbox("POST", f"/filesystem.Filesystem/{name}", body).having(status).json


def shell(sandbox, script):
    outcome = sandbox.run(script)
    assert outcome.end["exitCode"] == 0, outcome
    return outcome.stdout.decode()


def test_a_file_in_gzip_and_in_chunks_arrives_whole_and_is_recorded(module_operator, sandbox):
    packed = gzip.compress(NOISE) + gzip.compress(bytes(MIB))
    chunks = (packed[at:at + 9999] for at in range(0, len(packed), 9999))
    assert upload(sandbox, "zipped", chunks, {"Content-Encoding": "gzip"}).having(200).json == [
        {"name": "zipped", "path": "/home/user/zipped", "type": "file"}]
    digest = hashlib.sha256(NOISE + bytes(MIB)).hexdigest()
    assert shell(sandbox, "sha256sum zipped; rm zipped").split()[0] == digest
    recorded = module_operator.events(sandbox.id, "task.input")[-1]
    assert (recorded["path"], recorded["sha256"]) == ("/home/user/zipped", digest)


def test_a_form_is_written_while_it_arrives(sandbox):
    files = [(b"form/a", NOISE), (b"form/empty", b""), (b"form/c", b"\r\n--\r\n-b")]
    body, watcher = form(*files), sandbox.again()

    def halves():
        yield body[:400_000]
        wait_until(lambda: watcher("POST", "/filesystem.Filesystem/Stat",
                                   {"path": "form/a"}).status == 200)
        yield body[400_000:]

    assert len(upload(sandbox, "", halves(), FORM).having(200).json) == 3
    assert [sandbox.read(name.decode()).body for name, _ in files] == [data for _, data in files]


@pytest.mark.parametrize("body, headers, status, cause", [
    (gzip.compress(NOISE)[:-4], {"Content-Encoding": "gzip"}, 400, "cut short"),
    (gzip.compress(NOISE)[:-8] + bytes(8), {"Content-Encoding": "gzip"}, 400, "damaged"),
    (b"plain", {"Content-Encoding": "gzip"}, 400, "not in gzip"),
    (b"x", {"Content-Encoding": "br"}, 501, "gzip"),
    (form((b"", NOISE))[:-9], FORM, 400, "whole"),
    (gzip.compress(bytes(9 * MIB)), {"Content-Encoding": "gzip"}, 507, "No space"),
    (bytes(13 * MIB), {}, 413, "12 MiB"),
    (b"x", {"X-Metadata-Big": "v" * 4096}, 400, "4 KiB"),
    (b"x", {"X-Metadata-" + "k" * 247: "v"}, 400, "246"),
    (b"x", {"X-Metadata-Name": "é"}, 400, "ASCII"),
], ids=range(10))
def test_an_upload_that_fails_leaves_no_file(sandbox, body, headers, status, cause):
    assert cause in upload(sandbox, "failed", body, headers).having(status).json["message"]
    sandbox.read("failed").having(404)


def test_an_upload_whose_client_leaves_is_removed(sandbox):
    def status():
        return sandbox("POST", "/filesystem.Filesystem/Stat", {"path": "left"}).status

    quitter = sandbox.again().client
    quitter.connection.request("POST", "/files?path=left", NOISE,
                               {**sandbox.headers(), "Content-Length": str(MIB)})
    wait_until(lambda: status() == 200)
    quitter.vanish()
    wait_until(lambda: status() == 404)


@pytest.mark.native
@pytest.mark.extended
@pytest.mark.unsanitized
def test_a_large_upload_takes_no_more_memory_than_is_held_for_origins(operator):
    policy = operator.write("ann.yaml", {"memory": "512M", "disk": "256M"})
    operator.serve(tenant("ann", policy=policy))
    sandbox = operator.client("ann").create()
    processes = operator.server.process.pid, operator.broker_of(sandbox)
    upload(sandbox, "large", bytes(2 * MIB)).having(200)
    before = list(map(peak_memory, processes))
    upload(sandbox, "large", itertools.repeat(bytes(MIB), 100)).having(200)
    upload(sandbox, "bomb", gzip.compress(bytes(100 * MIB)),
           {"Content-Encoding": "gzip"}).having(200)
    assert shell(sandbox, "stat -c %s large bomb").split() == [str(100 * MIB)] * 2
    server, broker = (peak_memory(pid) - peak for pid, peak in zip(processes, before))
    assert server < 4 * MIB and broker < HELD_FOR_ORIGINS + 4 * MIB


def sign(sandbox, operation, path, expiry=None):
    """As the SDKs do."""
    text = f"{path}:{operation}::{sandbox.token}" + (f":{expiry}" if expiry else "")
    signature = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    return "/files?" + urllib.parse.urlencode({
        "path": path, "signature": f"v1_{signature}",
        **({"signature_expiration": expiry} if expiry else {})})


def test_a_signed_url_opens_one_path_for_one_operation(module_operator, sandbox):
    stranger, later = module_operator.client(), int(time.time()) + 3600
    writing, reading = sign(sandbox, "write", "é 1"), sign(sandbox, "read", "é 1", later)
    post(stranger, writing, form((b"", b"signed")), FORM).having(200)
    reply = stranger("GET", reading).having(200)
    assert (reply.body, reply.headers["Content-Disposition"]) == (
        b"signed", "attachment; filename*=UTF-8''%C3%A9%201")
    assert module_operator.events(sandbox.id, "job.start")[-1]["signed"] is True
    post(stranger, reading, b"", {}).having(401)
    for url in (writing, reading.replace("+1", "+2"), reading.replace(str(later), str(later + 1)),
                reading.partition("&signature_expiration")[0], reading + "&username=user",
                "/files?path=a", "/files?path=a&signature=v1_", "/files?path=a&signature=v"):
        assert "signature" in stranger("GET", url).having(401).json["message"]
    assert "expired" in stranger("GET", sign(sandbox, "read", "é 1", 1)).having(401).json["message"]


def test_metadata_follows_a_file_until_it_is_written_again(sandbox):
    headers = {"X-Metadata-Owner": "ann = 1", "X-Metadata-Empty": ""}
    metadata = {"owner": "ann = 1", "empty": ""}
    assert upload(sandbox, "meta/a", b"", headers).having(200).json[0]["metadata"] == metadata
    assert call(sandbox, "ListDir", path="meta")["entries"][0]["metadata"] == metadata
    moved = call(sandbox, "Move", source="meta/a", destination="/tmp/a")
    assert moved["entry"]["metadata"] == metadata
    upload(sandbox, "/tmp/a", b"", {"X-Metadata-Other": "b"}).having(200)
    assert call(sandbox, "Stat", path="/tmp/a")["entry"]["metadata"] == {"other": "b"}


def test_a_link_gives_where_it_leads(sandbox):
    shell(sandbox, "mkdir links; cd links; ln -s ../links folder; ln -s none lost")
    assert [(entry["type"], entry["symlinkTarget"])
            for entry in call(sandbox, "ListDir", path="links", depth=3)["entries"]] == [
        ("FILE_TYPE_DIRECTORY", "/home/user/links"), ("FILE_TYPE_SYMLINK", "none")]


def brief(event):
    return f"{event['type'].removeprefix('EVENT_TYPE_').lower()} {event['name']}"


def test_a_polled_watcher_gives_each_change_once(sandbox):
    def changes(script):
        shell(sandbox, f"cd polled; {script}")
        return list(map(brief, call(sandbox, "GetWatcherEvents", **watcher)["events"]))

    shell(sandbox, "mkdir -p polled/sub")
    watcher = call(sandbox, "CreateWatcher", path="polled")
    assert changes("echo 1 >a; echo 2 >>a; chmod 600 a; mv a b; rm b; echo >sub/unseen") == [
        "create a", "write a", "chmod a", "rename a", "create b", "remove b"]
    assert changes("true") == []
    call(sandbox, "RemoveWatcher", **watcher)
    call(sandbox, "GetWatcherEvents", 404, **watcher)
    call(sandbox, "CreateWatcher", 404, path="none")
    call(sandbox, "CreateWatcher", 400, path="polled/sub/unseen")


def watch(sandbox, **request):
    message = json.dumps(request).encode()
    stream = read_envelopes(sandbox.client.open(
        "POST", "/filesystem.Filesystem/WatchDir", struct.pack(">BI", 0, len(message)) + message,
        {**sandbox.headers(), "Content-Type": "application/connect+json"}))
    assert next(stream) == {"start": {}}
    return (message["filesystem"] for message in stream if "keepalive" not in message)


def test_a_recursive_stream_follows_new_and_moved_folders(module_operator, sandbox):
    def until(wanted):
        return next(event for event in events if brief(event) == wanted)

    other = sandbox.again()
    events = watch(other, path="/home/user", recursive=True, includeEntry=True)
    number = module_operator.events(sandbox.id, "job.start")[-1]["job"]
    shell(sandbox, "mkdir -p x/y/z; echo 12 >x/y/z/new")
    assert until("create x/y/z/new")["entry"]["path"] == "/home/user/x/y/z/new"
    shell(sandbox, "mv x/y moved")
    assert "entry" not in until("rename x/y")
    until("create moved")
    shell(sandbox, "echo 345 >>moved/z/new")
    assert until("write moved/z/new")["entry"]["size"] == "7"
    other.client.vanish()
    wait_until(lambda: number in [end["job"] for end in
                                  module_operator.events(sandbox.id, "job.end")])


@pytest.mark.extended
def test_a_watcher_outlasts_the_limits_of_a_job_and_says_when_changes_are_lost(sandbox):
    shell(sandbox, "mkdir busy")
    watcher = call(sandbox, "CreateWatcher", path="busy")
    for _ in range(4200):
        call(sandbox, "GetWatcherEvents", **watcher)
    name = "n" * 200
    shell(sandbox, f"cd busy; exec 3>a{name} 4>b{name}; "
                   "for i in $(seq 12000); do echo >&3; echo >&4; done")
    path = "/filesystem.Filesystem/GetWatcherEvents"
    while (reply := sandbox("POST", path, watcher)).status == 200:
        assert reply.json["events"]
    assert "Changes were lost" in reply.json["message"]


def test_usage_is_sampled_on_request(sandbox):
    def samples(query=""):
        return sandbox.client("GET", f"/sandboxes/{sandbox.id}/metrics{query}")

    shell(sandbox, "dd if=/dev/zero of=filler bs=1M count=2")
    spinner = next(sandbox.again().start("while :; do :; done"))["event"]["start"]
    sample, = samples().having(200).json
    sandbox("POST", "/process.Process/SendSignal", {"process": spinner, "signal": "SIGNAL_SIGKILL"})
    assert 2 * MIB <= sample["diskUsed"] < sample["diskTotal"] == 8 * MIB
    assert 2 * MIB < sample["memUsed"] < sample["memTotal"]
    assert sample["cpuCount"] == 1 and 50 < sample["cpuUsedPct"] <= 100
    assert samples(f"?end={sample['timestampUnix']}").json == [sample]
    assert samples(f"?end={sample['timestampUnix'] - 1}").json == []
    samples("?start=soon").having(400)
    sandbox.client("GET", "/sandboxes/0123456789abcdef/metrics").having(404)


def test_none_of_this_is_a_finding(sandbox):
    assert sandbox.verdict()["findings"] == []
