"""Each use of a secret is reported, and a secret can be limited to some headers."""

import base64

import pytest

from driver import Kind, Reason, send_request

ONE = {"name": "ONE", "rule": "api.test", "value": "sk-first-0123456", "placeholder": "mvbox-one"}
TWO = {"name": "TWO", "rule": "api.test", "value": "sk-second-012345", "placeholder": "mvbox-two"}
BASIC = "Basic " + base64.b64encode(b"me:mvbox-one").decode()


def uses(gateway):
    gateway.flush()
    assert {(it.kind, it.host, it.port) for it in gateway.of_secrets} <= {
        (Kind.SECRET_USED, "api.test", 443)}
    return [(it.rule, it.text) for it in gateway.of_secrets]


def test_each_request_is_reported_once_for_each_secret_in_it(start, authority, https):
    gateway = start(secrets=[ONE, TWO], ca=authority.pem)
    guest = gateway.connect_tls("api.test")
    for method, target, headers in [
        ("GET", "/v1/rows?customer=ann", {"X-Api-Key": "mvbox-one", "X-Copy": "mvbox-one"}),
        ("GET", "/anonymous", {"Range": "mvbox-one"}),
        ("PUT", "https://api.test/both?x", {"Authorization": BASIC, "X-Other": "mvbox-two"}),
        ("GET", "/" + "a" * 5000, {"X-Other": "mvbox-two"}),
    ]:
        assert send_request(guest, target, method, headers=headers).read() == b"hello"
    assert uses(gateway) == [("ONE", "GET /v1/rows"), ("ONE", "PUT /both"), ("TWO", "PUT /both"),
                             ("TWO", "GET /" + "a" * 1023)]


@pytest.mark.parametrize("headers, permitted", [
    ({"authorization": "Bearer mvbox-one", "X-Other": "mvbox-two"}, True),
    ({"Authorization": BASIC, "X-API-KEY": "mvbox-one"}, True),
    ({"Authorization": "Bearer mvbox-one", "User-Agent": "a mvbox-one"}, False),
    ({"X-Note": BASIC}, False),
    ({"X_Api_Key": "mvbox-one"}, False),
])
def test_secret_is_swapped_only_in_its_headers(start, authority, https, headers, permitted):
    limited = {**ONE, "rule": "API.test:443", "headers": ["Authorization", "X-Api-Key"]}
    gateway = start(secrets=[ONE, limited, TWO], ca=authority.pem)
    reply = send_request(gateway.connect_tls("api.test"), headers=headers)
    assert (reply.status, len(https.requests)) == ((200, 1) if permitted else (403, 0))
    if not permitted:
        assert gateway.denial() == Reason.PLACEHOLDER and uses(gateway) == []
        assert f"ONE stand in the header {list(headers)[-1]}" in reply.read().decode()
