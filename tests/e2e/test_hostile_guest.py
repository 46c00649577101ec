"""The tiny guests of tests/guests/cases.c own their kernel, and break one rule each."""
import hashlib

import pytest
from harness import BUILD

IMAGE = BUILD / "share/mvbox/images/base/root.erofs"


def boot(mvbox, name, *arguments):
    return mvbox.result("--cold", "--memory", "64M", "--kernel", BUILD / "guests" / name,
                        *arguments, "true")


@pytest.mark.parametrize("name, cause", [
    pytest.param("descriptor_loop", "descriptors loops", marks=pytest.mark.both),
    ("descriptor_outside_table", "outside its table"),
    ("buffer_outside_ram", "buffer lies outside RAM"),
    ("buffer_wraps_around", "buffer lies outside RAM"),
    ("buffer_in_image", "buffer lies outside RAM"),
    ("ring_in_image", "ring lies outside RAM"),
    ("free_the_image", "block that lies outside RAM"),
    ("ring_index_ahead", "index is 1001 ahead"),
    ("credit_overrun", "more than its credit"),
    ("credit_for_nothing", "bytes that were never sent"),
    ("packet_longer_than_buffer", "claims 5000 bytes"),
    ("other_port", "other than the supervisor's"),
    pytest.param("oversized_frame", "frame of 4294967295 bytes", marks=pytest.mark.both),
    ("device_reset", "reset its vsock device"),
    pytest.param("write_pair_to_image", "wrote to its read-only image", marks=pytest.mark.arm64),
    pytest.param("write_pair_to_device", "KVM cannot decode", marks=pytest.mark.arm64),
])
def test_broken_rule_is_a_guest_fault_with_its_cause(mvbox, name, cause):
    result = boot(mvbox, name)
    assert (result["status"], result["$?"]) == ("guest_fault", 121)
    assert cause in result["error"]["message"]


@pytest.mark.parametrize("name", ["endless_kicks", "log_flood", "silence", "spin"])
def test_guest_that_never_answers_is_ended_in_bounded_memory(mvbox, name):
    result = boot(mvbox, name, "--start-timeout", "2s")
    assert (result["status"], result["error"]["message"]) == (
        "guest_fault", "the guest did not start in time")
    assert len(result.get("kernel_log", "")) <= 8192


def test_guest_cannot_alter_the_image_nor_disturb_another_vm(mvbox):
    before = hashlib.sha256(IMAGE.read_bytes()).digest()
    neighbour = mvbox.idle()
    assert "wrote to its read-only image" in boot(mvbox, "write_to_image")["error"]["message"]
    assert hashlib.sha256(IMAGE.read_bytes()).digest() == before
    assert neighbour.communicate(b"\n") == (b"", b"") and neighbour.returncode == 0


@pytest.mark.both
def test_dying_kernel_shows_the_end_of_its_log_escaped(mvbox):
    done = mvbox.run("--cold", "--kernel", BUILD / "guests/last_words", "true")
    assert (done.returncode, done.stderr) == (
        121, b"mvbox: kernel: last words \\x1b]0;owned\\x07\\x1b[2J\n"
             b"mvbox: the guest's kernel died\n")


@pytest.mark.parametrize("cause", [pytest.param("internal error", marks=pytest.mark.x86),
                                   pytest.param("kernel died", marks=pytest.mark.arm64)])
def test_jump_outside_memory_shows_the_end_of_the_log(mvbox, cause):
    result = boot(mvbox, "run_from_nowhere")
    assert (result["status"], result["kernel_log"]) == ("guest_fault", "about to jump\n")
    assert cause in result["error"]["message"]


@pytest.mark.x86
def test_memory_is_write_back_by_default(mvbox):
    assert boot(mvbox, "show_memory_type")["kernel_log"] == "MTRRdefType 0000000000000806\n"


@pytest.mark.arm64
def test_cache_upkeep_on_the_image_is_no_write(mvbox):
    assert boot(mvbox, "clean_image_from_cache")["kernel_log"] == "cleaned\n"


@pytest.mark.arm64
def test_guest_has_no_pmu(mvbox):
    assert boot(mvbox, "use_pmu")["kernel_log"] == "PMUVer 0000000000000000\n"
