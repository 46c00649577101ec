/* The jobs of the emulated host's first process. A job returns only if it fails. */
#pragma once

#include "base/error.h"

/* Runs the monitor, for vm/emulator.c. */
bool host_run_monitor(struct error *error);

/* Runs a command in the real host's file system, for scripts/with-kvm. */
bool host_run_command(struct error *error);

/* Runs a command that is packed into the initramfs, with its files, for scripts/with-kvm. */
bool host_run_packed_command(struct error *error);

/* Opens a virtio-serial port once QEMU's end of it is connected. Returns -1 on an error. */
int host_open_port(int number, struct error *error);

/* Makes a mount point the root of the file system. */
bool host_enter_root(const char *folder, struct error *error);
