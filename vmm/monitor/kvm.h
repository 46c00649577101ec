/* The VM as KVM holds it: its memory slots and its vCPUs. */
#pragma once

#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "monitor/memory.h"
#include "proto/monitor.h"

struct kvm_cpu {
    int fd;
    int counters; /* KVM's statistics, or -1 */
    struct kvm_run *run;
};

struct kvm {
    int system, vm;
    unsigned cpu_count;
    struct kvm_cpu cpus[MONITOR_MAX_CPUS];
};

/* A capability that the monitor cannot do without. */
struct kvm_need {
    int number;
    const char *use;
};

/* A rule of the monitor's filter. */
#define KVM_RULE(request, reason)                                                                  \
    {                                                                                              \
        SYS_ioctl, reason, ARGUMENT_IS(1, request)                                                 \
    }

/* An ioctl that fails with an error that names it. */
#define kvm_call(fd, request, argument, error)                                                     \
    (ioctl(fd, request, argument) >= 0 || fail_errno(error, "KVM refused " #request))

/* `system` is /dev/kvm. The vCPUs are left as after a reset. */
bool kvm_create(struct kvm *kvm, int system, const struct memory *memory, unsigned cpus,
                struct error *error);

/* The error for an exit that the monitor has no answer to. */
#define kvm_refuse_exit(cpu, error)                                                                \
    fail_as(error, ERROR_GUEST, "the guest caused KVM exit %u", (cpu)->run->exit_reason)

/* Adds KVM's counts of exits and faults to `usage`, where this KVM keeps them. */
void kvm_measure(const struct kvm *kvm, struct monitor_usage *usage);
