/* What `mvbox doctor` finds out about the host without running a guest. */
#pragma once

#include "base/error.h"
#include "vm/supervisor.h"

#define HOST_TEXT_SIZE 256

/* Each writes one line for a bug report. Neither names the machine or its user. */
void host_describe_processor(char text[HOST_TEXT_SIZE]);
void host_describe_system(char text[HOST_TEXT_SIZE]);

struct vm_creation {
    int64_t total_us;
    const char *remedy; /* NULL unless it is slow for a reason that has one */
};

/* Times KVM_CREATE_VM on the open /dev/kvm. */
bool host_time_vm_creation(int kvm, struct vm_creation *creation, struct error *error);

/* If AppArmor takes user namespaces away from ordinary users, returns the commands that give them
 * back to this mvbox. Returns NULL otherwise. The caller frees the text. */
char *host_apparmor_remedy(const struct supervisor *supervisor);
