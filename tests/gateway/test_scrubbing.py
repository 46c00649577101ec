"""What a task can learn of a secret from a server that echoes it, or echoes a guess at it."""

import base64
import json
import os
import random
import threading
from urllib.parse import quote, quote_plus

import pytest

from driver import read_all, send_request

VALUE = 'sk/3+a=b %41"\\é€😀>>>???~~~-0123456789'
RAW = VALUE.encode()


@pytest.fixture
def serve(start, authority, https):
    """Returns a function that has the secret's host send chunks, and returns the guest's socket."""
    def serve(chunks, value=VALUE):
        secret = {"name": "KEY", "rule": "api.test", "value": value, "placeholder": "mvbox-key"}
        https.routes["/"] = lambda it: it.stream(chunks)
        return start(secrets=[secret], ca=authority.pem).connect_tls("api.test")

    return serve


def chunks_on_the_wire(guest):
    guest.sendall(b"GET / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n")
    rest, chunks = read_all(guest).partition(b"\r\n\r\n")[2], []
    while True:
        size, _, rest = rest.partition(b"\r\n")
        if not int(size, 16):
            return chunks
        chunks.append(rest[:int(size, 16)])
        rest = rest[int(size, 16) + 2:]


def escape_at_random(text, seed):
    choose = random.Random(seed).choice

    def hex_digits(data, prefix, width):
        digits = "".join(choose([digit, digit.upper()]) for digit in data.hex())
        return "".join(prefix + digits[at:at + width] for at in range(0, len(digits), width))

    return "".join(choose([character, json.dumps(character)[1:-1],
                           hex_digits(character.encode(), "%", 2),
                           hex_digits(character.encode("utf-16-be"), "\\u", 4)])
                   for character in text)


@pytest.mark.parametrize("filler", [0, 5000])
def test_bytes_held_back_do_not_depend_on_how_much_of_a_guess_is_right(start, authority, https,
                                                                       filler):
    secret = {"name": "KEY", "rule": "api.test", "value": VALUE, "placeholder": "mvbox-key"}
    gateway, sizes = start(secrets=[secret], ca=authority.pem), set()
    for right in 0, 3, 6, len(RAW) - 1:
        text = b"line\n" + RAW[:right].rjust(len(RAW) + filler, b"x")
        https.routes["/"] = lambda it, text=text: it.send_raw(
            b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n" + text)
        guest = gateway.connect_tls("api.test")
        guest.sendall(b"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n")
        body = read_all(guest).partition(b"\r\n\r\n")[2]
        assert text.startswith(body) and 5 <= len(body) <= len(text) - len(RAW)
        sizes.add(len(body))
    assert len(sizes) == 1


@pytest.mark.parametrize("guess", [b"xxx", RAW[:3]])
def test_chunk_ends_where_a_line_ends_whatever_follows(serve, guess):
    seen = threading.Event()

    def chunks():
        yield b"one\ntwo " + guess
        seen.wait(20)
        yield b"!"

    reply = send_request(serve(chunks()))
    assert reply.read1() == b"one\n"
    seen.set()
    assert reply.read() == b"two " + guess + b"!"


@pytest.mark.parametrize("ending", [b"\n\n", b"\r\n\r\n", b"\r\r"])
def test_each_server_sent_event_arrives_before_the_next_is_sent(serve, ending):
    events, taken = [b"data: " + it + ending for it in (b"1", RAW[:9], RAW)], threading.Semaphore(0)

    def chunks():
        for event in events:
            yield event
            taken.acquire(timeout=20)

    reply = send_request(serve(chunks()))
    for event in events:
        assert reply.read(len(event)) == event.replace(RAW, b"*" * len(RAW))
        taken.release()


FORMS = {
    "percent": quote(VALUE, safe=""),
    "percent but for slashes": quote(VALUE),
    "form": quote_plus(VALUE),
    "JSON": json.dumps(VALUE)[1:-1],
    "JSON in UTF-8": json.dumps(VALUE, ensure_ascii=False)[1:-1],
    "JSON with slashes": json.dumps(VALUE)[1:-1].replace("/", "\\/"),
    "JSON of Latin-1": json.dumps(RAW.decode("latin-1"))[1:-1],
    "every byte in JSON": "".join(f"\\u{byte:04X}" for byte in RAW),
    **{f"mixed {seed}": escape_at_random(VALUE, seed) for seed in range(4)},
}


@pytest.mark.parametrize("size", [1, 10000])
def test_escaped_echo_is_masked_whatever_precedes_it(serve, size):
    lines = [(before, form.encode()) for form in FORMS.values() for before in (b"", b"%", b"\\u0")]
    text = b"".join(before + form + b"\n" for before, form in lines)
    reply = send_request(serve(text[at:at + size] for at in range(0, len(text), size)))
    assert reply.read().splitlines() == [before + b"*" * len(form) for before, form in lines]


def test_escaped_echo_is_masked_in_a_header(serve, https):
    guest = serve([])
    https.routes["/"] = lambda it: it.reply(b"", 302, {"Location": f"/?key={FORMS['form']}&a"})
    assert send_request(guest).headers["Location"] == f"/?key={'*' * len(FORMS['form'])}&a"


@pytest.mark.parametrize("encode", [
    base64.b64encode, base64.urlsafe_b64encode,
    lambda data: quote(base64.b64encode(data), safe="=").encode(),
    lambda data: base64.b64encode(data).replace(b"/", b"\\/"),
], ids=["standard", "URL-safe", "percent", "JSON"])
def test_no_base64_digit_with_a_bit_of_the_value_is_left(serve, encode):
    lines = [encode(bytes(offset) + RAW + bytes(3)) + b"\n" for offset in range(3)]
    for offset, line in enumerate(send_request(serve(lines)).read().splitlines()):
        assert len(line) == len(lines[offset]) - 1
        before, after = line.split(b"*" * line.count(b"*"))
        assert len(before) == 8 * offset // 6
        assert len(after.rstrip(b"=")) == (8 * (offset + len(RAW) + 3) + 5) // 6 - (
            8 * (offset + len(RAW)) + 5) // 6


def test_echo_is_masked_wherever_a_long_line_is_cut(serve):
    form = FORMS["every byte in JSON"].encode()
    text = b"".join(b"." * gap + form for gap in range(200))
    guest = serve(text[at:at + 97] for at in range(0, len(text), 97))
    assert b"".join(chunks_on_the_wire(guest)) == text.replace(form, b"*" * len(form))


def test_value_with_one_wrong_byte_is_left_alone(serve):
    text = b" ".join(RAW[:at] + b"#" + RAW[at + 1:] for at in range(len(RAW)))
    assert send_request(serve([text])).read() == text


@pytest.mark.parametrize("length", [1, 63, 64, 65, 16384])
def test_value_of_any_length_is_masked(serve, length):
    value = "~" + os.urandom(length).hex()[:length - 1]
    form = escape_at_random(value, length).encode()
    assert send_request(serve([b"<" + form + b">"], value)).read() == b"<%s>" % (b"*" * len(form))
