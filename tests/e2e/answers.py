"""Computes with the libraries that choose their code by the processor, and prints the answers as
JSON. test_answers.py runs it in a guest and natively. The keys are in the working directory."""
import bz2
import contextlib
import hashlib
import json
import lzma
import ssl
import subprocess
import zlib

import numpy as np

random = np.random.default_rng(1)
INTEGERS = random.integers(-1 << 62, 1 << 62, 20_011)
FLOATS = random.random(20_011) + 0.5
MATRIX = FLOATS[:96 * 96].reshape(96, 96) + 8 * np.eye(96)
# Few distinct bytes, so that the compressors find matches.
DATA = (INTEGERS.view(np.uint8) & 7).tobytes()


def digest(data):
    return hashlib.sha256(data).hexdigest()


def sorting():
    shuffled = random.permutation(999)
    yield "permutation", digest(shuffled[shuffled.argsort()])
    for kind in "int16", "int32", "int64", "float32", "float64":
        values = INTEGERS.astype(kind)
        yield f"sort {kind}", digest(np.sort(values))
        yield f"argsort {kind}", digest(values[values.argsort()])
        yield f"partition {kind}", digest(np.sort(values[values.argpartition(999)[:999]]))


def reductions():
    for kind in "uint8", "int16", "int32", "int64":
        values = INTEGERS.astype(kind)
        yield f"reduce {kind}", [int(values.sum()), int(values.min()), int(values.argmax()),
                                 int(values @ values), int(np.bitwise_count(values).sum())]
        yield f"map {kind}", digest(np.where(values > 9, values // 7, values >> 2).cumsum())
    for kind in "float32", "float64":
        values = FLOATS.astype(kind)
        yield f"exact {kind}", digest(np.floor(np.sqrt(values) * 1000 / values))
        yield f"reduce {kind}", [float(values.sum()), float(values.std()), float(values.max())]
        for function in np.exp, np.log, np.sin, np.tanh:
            yield f"{function.__name__} {kind}", function(values[:999]).tolist()


def algebra():
    for kind in "float32", "float64":
        matrix = MATRIX.astype(kind)
        yield f"product {kind}", (matrix @ matrix.T).ravel().tolist()
        yield f"solve {kind}", np.linalg.solve(matrix, matrix[0]).tolist()
    yield "singular values float64", np.linalg.svd(MATRIX, compute_uv=False).tolist()
    yield "eigenvalues float64", np.linalg.eigvalsh(MATRIX + MATRIX.T).tolist()
    for size in 4096, 4099:
        yield f"fft {size} float64", np.fft.fft(FLOATS[:size]).view(float).tolist()


def bytewise():
    for name in "md5", "sha1", "sha256", "sha512", "sha3_256", "blake2b":
        yield name, hashlib.new(name, DATA).hexdigest()
    yield "checksums", [zlib.crc32(DATA), zlib.adler32(DATA)]
    for module in zlib, bz2, lzma:
        packed = module.compress(DATA[:40_000])
        yield module.__name__, [digest(packed), digest(module.decompress(packed))]
    yield "big numbers", hex(pow(3, 1 << 999, (1 << 1279) - 1))


def cryptography():
    """A handshake is random, and both its ends could make the same mistake. So the parts of TLS
    also run alone, with fixed keys."""
    key = "5a" * 32
    for command in (f"enc -aes-256-ctr -K {key} -iv {key[:32]}",
                    f"enc -chacha20 -K {key} -iv {key[:32]}",
                    f"mac -cipher AES-256-GCM -macopt hexkey:{key} -macopt hexiv:{key[:24]} GMAC",
                    f"mac -macopt hexkey:{key} POLY1305",
                    "dgst -sha256 -sign rsa.pem",
                    "pkeyutl -derive -inkey p256.pem -peerkey p256.public",
                    "pkeyutl -derive -inkey x25519.pem -peerkey x25519.public"):
        done = subprocess.run(["openssl", *command.split()], input=DATA, stdout=subprocess.PIPE,
                              check=True)
        yield command, digest(done.stdout)


def tls():
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain("certificate.pem", "rsa.pem")
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    server = serving.wrap_bio(up, down, server_side=True)
    client = ssl.create_default_context(cafile="certificate.pem").wrap_bio(
        down, up, server_hostname="answers.test")
    for end in [client, server] * 3:
        with contextlib.suppress(ssl.SSLWantReadError):
            end.do_handshake()
    client.write(DATA)
    received = b""
    while len(received) < len(DATA):
        received += server.read(len(DATA))
    yield "tls", [client.version(), digest(received)]


print(json.dumps({name: answer
                  for part in (sorting, reductions, algebra, bytewise, cryptography, tls)
                  for name, answer in part()}))
