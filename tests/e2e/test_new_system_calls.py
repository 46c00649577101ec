"""An image's libc may be newer than the task's filter."""
from harness import output_of


def test_call_that_is_newer_than_the_filter_does_not_exist_and_is_no_finding(mvbox):
    result = mvbox.cell("""
        import ctypes, errno
        libc = ctypes.CDLL(None, use_errno=True)
        for number in 452, 457, 462, 470:  # fchmodat2, statmount, mseal, and one yet to come
            libc.syscall(number, -1, b"name", 0, 0)
            print(errno.errorcode[ctypes.get_errno()])
    """, "--cold")
    assert output_of(result).split() == ["EBADF", "ENOSYS", "ENOSYS", "ENOSYS"]
    assert result["findings"] == []
