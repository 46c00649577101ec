/* The two jobs of the emulated host's first process. Each fails or never returns. */
#pragma once

#include "base/error.h"

/* Runs the monitor, for vmm/vm/emulator.c. */
bool host_run_monitor(struct error *error);

/* Runs a command in the real host's file system, for scripts/with-kvm. */
bool host_run_command(struct error *error);

/* Opens a virtio-serial port once QEMU's end of it is connected; -1 with an error. */
int host_open_port(int number, struct error *error);
