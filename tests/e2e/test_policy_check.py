"""mvbox policy check and mvbox serve --check say what is granted, and warn of a risky mixture."""
import json
import re
import socket

import pytest
from harness import TOP, host_accel
from operating import tenant

pytestmark = pytest.mark.native
WARNING = "one task can have private data"


def check(mvbox, text, *flags):
    (mvbox.folder / "policy.yaml").write_text("version: 1\n" + text)
    return mvbox("policy", "check", *flags, "policy.yaml")


def summary(mvbox, text):
    done = check(mvbox.having(KEY="sk-1"), text, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_grants_are_given_in_words_with_their_limits_and_no_private_value(mvbox):
    lines = check(mvbox.having(KEY="sk-1"), """
env: {TOKEN: sk-2}
strict: true
decoys: false
label: ["note=\\e[2J"]
allow: ["*.example.org", {host: api.test, methods: [GET, PUT], paths: [/v1/]}]
secret: [{name: KEY, host: api.test, headers: [Authorization]}]
""").stdout.decode().splitlines()
    assert lines[:4] == [
        "The policy is valid.", "A task may:",
        "  reach hosts (allow): *.example.org, api.test (only GET, PUT) (only under /v1/)",
        "  use secrets at their hosts, without seeing them (secret): KEY@api.test (only in "
        "Authorization)"]
    assert lines[lines.index("Other settings:") + 1:-1] == [
        "  env: TOKEN", "  strict", "  label: note=\\x1b[2J"]
    assert "  call programs on the host (tool)" in lines[4:]


def test_every_grant_of_the_table_has_words_and_is_withheld_by_an_empty_policy(mvbox):
    rows = re.findall(r'\{"([a-z-]+)",([^{}]*)\}', (TOP / "vmm/config/option_table.c").read_text())
    grants = {name: row for name, row in rows if "GRANT" in row}
    empty = summary(mvbox, "allow: []\n")
    assert [it["option"] for it in empty["withheld"]] == list(grants) and "allow" in grants
    assert [name for name, row in grants.items() if ".permits" not in row] == []
    assert empty["grants"] == empty["warnings"] == empty["notes"] == []


@pytest.mark.parametrize("text, warns", [
    ("in: [a]\nallow: [a.test]", True),
    ("workspace: .\nhtml: true", True),
    ("tool: {t: /bin/true}\nallow: [{host: a.test, methods: [GET]}]", True),
    ("secret: [KEY@a.test, KEY@b.test]", True),
    ("secret: [KEY@a.test]", False),
    ("in: []\nallow: [a.test]", False),
    ("in: [a]\ntool: {t: /bin/true}\nallow: []\nhtml: false", False),
    ("in: [a]\nsetup: make\nsetup-allow: [a.test]", False),
])
def test_data_content_and_a_way_out_together_are_a_warning(mvbox, text, warns):
    assert [it.startswith(WARNING) for it in summary(mvbox, text)["warnings"]] == [True] * warns


def test_inputs_that_flags_could_add_are_noted(mvbox):
    notes = [summary(mvbox, "allow: [a.test]\n" + more)["notes"] for more in ("", "in: []")]
    assert "'in: []'" in notes[0][0] and notes[1] == []


def test_secret_that_is_not_at_hand_is_only_a_warning(mvbox):
    done = check(mvbox, "secret: [KEY@a.test]")
    assert done.returncode == 0 and b"warning: the policy 'policy.yaml', line 2" in done.stdout


@pytest.mark.parametrize("text, message", [
    ("alow: [a.test]", "line 2: it has no key 'alow'"),
    ("memory: much", "line 2: memory is 'much'"),
    ("intent: analyze\nallow: [a.test]", "expects no network"),
    ("secret: [{name: KEY}]", "needs one 'name' and one 'host'"),
    ("secret: [{name: KEY, host: a.test, header: [X]}]", "use name, host and headers"),
    ("secret: [{name: KEY, host: a.test, headers: []}]", "'headers' must be a list"),
    ("secret: [{name: KEY, host: a.test, headers: ['X: y']}]", "'headers' must be a list"),
    ("memory:\u00a01G", "no-break space"),
    ("```", "fence"),
])
def test_wrong_policy_is_an_error_that_names_its_cause(mvbox, text, message):
    done = check(mvbox, text)
    assert (done.returncode, done.stdout) == (125, b"") and message in done.stderr.decode()


def test_server_is_checked_for_each_tenant_while_its_port_is_taken(mvbox):
    def check_server(**settings):
        tenants = {**tenant("ann", policy="policy.yaml"), **tenant("bob")}
        (mvbox.folder / "serve.json").write_text(
            json.dumps({"version": 1, "max-memory": "8G", "tenants": tenants, **settings}))
        return mvbox.having(MVBOX_ACCEL=host_accel())("serve", "--check", "--config", "serve.json")

    check(mvbox, "allow: [a.test]\nmemory: 256M")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = check_server(listen=str(taken.getsockname()[1]))
    assert (done.returncode, done.stderr) == (0, b"")
    ann, bob = done.stdout.decode().split("The tenant ")[1:]
    assert ann.startswith("ann has 1 key, and sandboxes of 256 MiB from: base\n")
    assert "reach hosts (allow): a.test" in ann and f"{WARNING} (what clients send)" in ann
    assert "note: a server returns HTML results" in ann
    assert bob.endswith("no grant.\nThe configuration is valid.\n")

    for settings, message in [({"listen": "nowhere"}, b"give ADDRESS:PORT"),
                              ({"tls-certificate": "policy.yaml", "tls-key": "policy.yaml"},
                               b"cannot start TLS")]:
        done = check_server(**settings)
        assert done.returncode == 125 and message in done.stderr and b"valid." not in done.stdout
    check(mvbox, "secret: [KEY@a.test]")
    assert b"the tenant 'ann' cannot run 'base'" in check_server().stderr
