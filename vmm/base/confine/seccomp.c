#include "base/confine/seccomp.h"

#include <linux/filter.h>
#include <sys/prctl.h>

#include "base/arch.h"

/* Only guests use this flag, and the headers of a host before Linux 5.19 lack it. */
#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV BIT(5)
#endif

#define MAX_RULES 400
#define MAX_RULE_SIZE 10 /* instructions */

struct program {
    struct sock_filter code[MAX_RULES * MAX_RULE_SIZE + 5];
    unsigned short size;
};

static void emit(struct program *program, uint16_t code, uint32_t operand, uint8_t if_true,
                 uint8_t if_false)
{
    program->code[program->size++] = (struct sock_filter){code, if_true, if_false, operand};
}

static void load(struct program *program, size_t offset)
{
    emit(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

/* The accumulator holds the call's number before and after. Whole numbers are compared,
 * so those of the x32 ABI match no rule. */
static void emit_rule(struct program *program, const struct syscall_rule *rule)
{
    uint32_t action =
        rule->refuse_with ? SECCOMP_RET_ERRNO | (uint32_t)rule->refuse_with : SECCOMP_RET_ALLOW;
    action = rule->traps ? SECCOMP_RET_USER_NOTIF : action;
    const struct syscall_condition conditions[] = {rule->argument, rule->second};
    uint8_t count = (rule->argument.mask != 0) + (rule->second.mask != 0);

    uint8_t rest = count ? 3 * count + 2 : 1;
    if (rule->through)
        emit(program, BPF_JMP | BPF_JGT | BPF_K, (uint32_t)rule->through, rest + 1, 0);
    emit(program, BPF_JMP | (rule->through ? BPF_JGE : BPF_JEQ) | BPF_K, (uint32_t)rule->number, 0,
         rest);
    for (uint8_t i = 0; i < count; i++) {
        load(program, offsetof(struct seccomp_data, args) + sizeof(__u64) * conditions[i].index);
        emit(program, BPF_ALU | BPF_AND | BPF_K, conditions[i].mask, 0, 0);
        emit(program, BPF_JMP | BPF_JEQ | BPF_K, conditions[i].value, 0, 3 * (count - i) - 2);
    }
    emit(program, BPF_RET | BPF_K, action, 0, 0);
    if (count)
        load(program, offsetof(struct seccomp_data, nr));
}

/* Sets *result to what seccomp() returns. */
static bool install(const struct syscall_table *tables, size_t count, uint32_t otherwise,
                    unsigned flags, int *result, struct error *error)
{
    struct program program;
    program.size = 0;
    load(&program, offsetof(struct seccomp_data, arch));
    emit(&program, BPF_JMP | BPF_JEQ | BPF_K, arch_audit, 1, 0);
    emit(&program, BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS, 0, 0);
    load(&program, offsetof(struct seccomp_data, nr));

    /* A linear search is fast enough, since the kernel caches which calls are always permitted. */
    size_t rules = 0;
    for (size_t i = 0; i < count; i++) {
        rules += tables[i].count;
        if (rules > MAX_RULES)
            return fail(error, "the system call filter has more than %d rules", MAX_RULES);
        for (size_t j = 0; j < tables[i].count; j++)
            emit_rule(&program, &tables[i].rules[j]);
    }
    emit(&program, BPF_RET | BPF_K, otherwise, 0, 0);

    struct sock_fprog filter = {program.size, program.code};
    if ((*result = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter)) < 0)
        return fail_errno(error, "cannot install a system call filter (is CONFIG_SECCOMP on?)");
    return true;
}

bool seccomp_install(const struct syscall_table *tables, size_t count, uint32_t otherwise,
                     struct error *error)
{
    int unused;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot set no_new_privs");
    return install(tables, count, otherwise,
                   SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH, &unused, error);
}

int seccomp_install_trapping(const struct syscall_table *tables, size_t count, uint32_t otherwise,
                             struct error *error)
{
    /* A signal must not restart a call that the listener has already acted on. */
    const unsigned flags =
        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    int listener;
    return install(tables, count, otherwise, flags, &listener, error) ? listener : -1;
}
