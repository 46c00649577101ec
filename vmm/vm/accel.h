/* Finds out whether this host can run a VM, and gives the remedy if it cannot. */
#pragma once

#include "base/error.h"

/* Opens /dev/kvm if hardware virtualization is behind it. Otherwise returns -1, with
 * ERROR_NO_KVM. */
int accel_open_kvm(struct error *error);
