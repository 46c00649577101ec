/* What all sandboxes of one broker share: its event loop, and where mvbox's files are. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "base/loop.h"

/* These paths are relative to the parent of the running program's folder, so that mvbox runs both
 * where it was built and where it was installed. */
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
    int cancelled_by; /* 0, or the number of the signal that cancelled the work */
};

/* After this call, SIGINT, SIGTERM and SIGHUP set `cancelled_by` and do not end the process. */
bool supervisor_open(struct supervisor *supervisor, struct error *error);

/* Takes SIGHUP out of those. Tools that rotate a secret send it when they have written its file,
 * and that file is read for each request anyway. */
void supervisor_ignore_hang_up(void);

/* Lets signals end the process again, so that it can be interrupted while it reports. */
void supervisor_close(struct supervisor *supervisor);

const char *supervisor_path(const struct supervisor *supervisor, const char *relative,
                            char path[PATH_MAX]);
#define SUPERVISOR_PATH(supervisor, relative)                                                      \
    supervisor_path(supervisor, relative, (char[PATH_MAX]){0})

/* Opens one of mvbox's own files for reading. Returns -1 on an error. */
int supervisor_open_file(const struct supervisor *supervisor, const char *relative,
                         struct error *error);

/* Runs the event loop once. Fails with ERROR_CANCELLED if a signal has cancelled the work. */
bool supervisor_step(struct supervisor *supervisor, int64_t deadline, struct error *error);
