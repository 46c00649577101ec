/* Runs as a task, and prints what becomes of system calls that a task should not have. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

#define X32_BIT 0x40000000

static const struct {
    const char *name;
    long number, arguments[3];
} calls[] = {
    {"vsock", SYS_socket, {AF_VSOCK, SOCK_STREAM}},
    {"packet_socket", SYS_socket, {AF_PACKET, SOCK_RAW}},
    {"raw_socket", SYS_socket, {AF_INET, SOCK_RAW, 1}},
    {"signal_agent", SYS_kill, {1, SIGKILL}},
    {"trace_agent", SYS_ptrace, {PTRACE_ATTACH, 1}},
    {"be_traced", SYS_ptrace, {PTRACE_TRACEME}},
    {"read_agent", SYS_process_vm_readv, {1}},
    {"limit_agent", SYS_prlimit64, {1, RLIMIT_NOFILE}},
    {"slow_agent", SYS_setpriority, {PRIO_PROCESS, 1, 19}},
    {"pin_agent", SYS_sched_setaffinity, {1}},
    {"user_namespace", SYS_unshare, {CLONE_NEWUSER}},
    {"clone_namespace", SYS_clone, {CLONE_NEWUSER | SIGCHLD}},
    {"become_root", SYS_setuid, {0}},
    {"mount", SYS_mount},
    {"chroot", SYS_chroot},
    {"module", SYS_init_module},
    {"kexec", SYS_kexec_load},
    {"bpf", SYS_bpf},
    {"perf", SYS_perf_event_open},
    {"userfaultfd", SYS_userfaultfd},
    {"keyctl", SYS_keyctl},
    {"kernel_log", SYS_syslog, {10}},
    {"set_time", SYS_clock_settime},
    {"reboot", SYS_reboot},
    {"x32", X32_BIT | SYS_getpid},
    {"io_uring", SYS_io_uring_setup},
};

int main(void)
{
    /* Outside a sandbox, some of these would do harm. */
    if (access("/.mvbox/runner.py", F_OK) < 0) {
        fputs("probe: this program runs only as a task of mvbox\n", stderr);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < COUNT(calls); i++) {
        const long *arguments = calls[i].arguments;
        long result = syscall(calls[i].number, arguments[0], arguments[1], arguments[2], 0, 0, 0);
        printf("%s %s\n", calls[i].name, result < 0 ? strerrorname_np(errno) : "allowed");
    }
    return EXIT_SUCCESS;
}
