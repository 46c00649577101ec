/* Turns a table of permitted system calls into a seccomp filter. */
#pragma once

#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "base/error.h"

/* Permits a call; with a mask, only if (argument & mask) == value. Arguments are compared
 * in their low 32 bits, so a rule suits only those that the kernel reads as 32 bits.
 * Several rules for one call are alternatives. */
struct syscall_rule {
    int number;
    const char *reason;
    struct {
        unsigned index;
        uint32_t mask, value;
    } argument;
    int refuse_with; /* if set, the call is not permitted but fails with this errno */
};

#define ARGUMENT_IS(index, value) .argument = {index, UINT32_MAX, (uint32_t)(value)}
#define ARGUMENT_LACKS(index, bits) .argument = {index, bits, 0}

struct syscall_table {
    const struct syscall_rule *rules;
    size_t count;
};

/* Sets no_new_privs and filters every thread, for good. A call that none of the tables
 * permits gets the action `otherwise`; one from another ABI kills the process. */
bool seccomp_install(const struct syscall_table *tables, size_t count, uint32_t otherwise,
                     struct error *error);
