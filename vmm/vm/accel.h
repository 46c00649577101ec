/* Finding out whether this host can run a VM, and saying what to do if it cannot. */
#pragma once

#include "base/error.h"

/* Opens /dev/kvm, if hardware virtualization is behind it; -1 with ERROR_NO_KVM otherwise. */
int accel_open_kvm(struct error *error);
