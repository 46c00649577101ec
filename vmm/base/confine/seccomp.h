/* Turns a table of permitted system calls into a seccomp filter. */
#pragma once

#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "base/error.h"

/* arm64 lacks the oldest calls, and libc makes a newer one in the place of each. A rule that names
 * one of these must have no condition, since the arguments may have moved. */
#ifdef __aarch64__
#define SYS_epoll_wait SYS_epoll_pwait
#define SYS_poll SYS_ppoll
#define SYS_readlink SYS_readlinkat
#define SYS_time SYS_clock_gettime
#endif

/* Holds if (argument & mask) == value. Arguments are compared in their low 32 bits, so it suits
 * only those that the kernel reads as 32 bits. */
struct syscall_condition {
    unsigned index;
    uint32_t mask, value;
};

/* Permits a call if its conditions hold. Of several rules for one call, the first that holds
 * counts. */
struct syscall_rule { // NOLINT(clang-analyzer-optin.performance.Padding): in reading order
    int number;
    const char *reason;
    struct syscall_condition argument, second;
    int refuse_with; /* if set, the call is not permitted but fails with this errno */
    bool traps;      /* if set, the call waits for whoever holds the filter's listener */
    int through;     /* if set, the rule is for each call from `number` to this one */
};

#define ARGUMENT_IS(index, value) .argument = {index, UINT32_MAX, (uint32_t)(value)}
#define AND_ARGUMENT_IS(index, value) .second = {index, UINT32_MAX, (uint32_t)(value)}
#define ARGUMENT_LACKS(index, bits) .argument = {index, bits, 0}
#define AND_ARGUMENT_LACKS(index, bits) .second = {index, bits, 0}

/* For socketpair(). A pair of datagram sockets could send to any socket of the host by its name. */
#define SOCKET_TYPE_IS(type) .second = {1, ~(uint32_t)(SOCK_CLOEXEC | SOCK_NONBLOCK), type}

struct syscall_table {
    const struct syscall_rule *rules;
    size_t count;
};

/* Sets no_new_privs and filters every thread, for good. A call that none of the tables
 * permits gets the action `otherwise`; one from another ABI kills the process. */
bool seccomp_install(const struct syscall_table *tables, size_t count, uint32_t otherwise,
                     struct error *error);

/* The same for tables that trap, in a process of one thread. It leaves no_new_privs to the caller,
 * which needs that or CAP_SYS_ADMIN. Returns the listener, or -1. */
int seccomp_install_trapping(const struct syscall_table *tables, size_t count, uint32_t otherwise,
                             struct error *error);
