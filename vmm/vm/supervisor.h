/* What all sandboxes of one broker share: its event loop, and where mvbox's files are. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "base/loop.h"

/* Relative to the folder above the running program's, so that mvbox runs where it was
 * built as well as where it was installed. */
#define PATH_MONITOR "libexec/mvbox/mvbox-vmm"
#define PATH_WORKER "libexec/mvbox/mvbox-worker"
#define PATH_GATEWAY "libexec/mvbox/mvbox-gateway"
#define PATH_KERNEL "share/mvbox/vmlinux"
#define PATH_INITRAMFS "share/mvbox/initramfs.cpio.zst"
#define PATH_IMAGES "share/mvbox/images"
#define PATH_HOST_KERNEL "share/mvbox/emulated-host/vmlinux"
#define PATH_HOST_INITRAMFS "share/mvbox/emulated-host/initramfs.cpio"
#define PATH_STOCK_KERNEL "hosts/stock/vmlinux"
#define PATH_STOCK_INITRAMFS "hosts/stock/initramfs.cpio"

struct supervisor {
    struct loop loop;
    char prefix[PATH_MAX - 64];
    struct watch signals;
    int cancelled_by; /* a signal's number, once the work is to stop */
};

/* From here on SIGINT, SIGTERM and SIGHUP set `cancelled_by`. */
bool supervisor_open(struct supervisor *supervisor, struct error *error);

/* Lets signals end the process again, so that it can be interrupted while it reports. */
void supervisor_close(struct supervisor *supervisor);

const char *supervisor_path(const struct supervisor *supervisor, const char *relative,
                            char path[PATH_MAX]);
#define SUPERVISOR_PATH(supervisor, relative)                                                      \
    supervisor_path(supervisor, relative, (char[PATH_MAX]){0})

/* Opens one of mvbox's own files for reading; -1 with an error. */
int supervisor_open_file(const struct supervisor *supervisor, const char *relative,
                         struct error *error);

/* One round of the loop. Fails with ERROR_CANCELLED once the work is to stop. */
bool supervisor_step(struct supervisor *supervisor, int64_t deadline, struct error *error);
