/* Runs the monitor on real Linux KVM inside a host that QEMU emulates. Each of the
 * monitor's files is a disk of that host and each of its streams a serial port, so nothing
 * else of the real host is shared. vm/emulated/ is what runs inside that host. */
#pragma once

#include "base/confine/spawn.h"
#include "vm/vm.h"

#define EMULATED_MONITOR_UID 65534

/* The memory that the emulated host's kernel needs beyond the monitor's, and that QEMU needs. */
#define EMULATED_HOST_MEMORY (128 * MIB)
#define EMULATOR_MEMORY (768 * MIB)

/* Finds QEMU on the PATH, or fails with ERROR_NO_KVM. */
bool emulator_find(char path[PATH_MAX], struct error *error);

/* Starts QEMU confined, and as the user config->launch.uid if set. *console becomes a socket
 * that carries the messages of QEMU and of the emulated host's kernel. The layers of protection
 * that could not be applied are added to *missing. */
bool emulator_start(const struct supervisor *supervisor, const struct vm_config *config,
                    struct child *child, int *console, uint32_t *missing, struct error *error);

/* The emulated host learns of a failed write to the snapshot `fd` only as an I/O error. If the
 * file's disk is full, this makes `error` say so. It may lengthen the file. */
void emulator_explain_write(int fd, struct error *error);
