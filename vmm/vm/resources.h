/* The resources that a VM needs to start: its settings, checked against the host, and its open
 * files. */
#pragma once

#include "config/settings.h"
#include "image/image.h"
#include "vm/supervisor.h"

struct resources {
    struct supervisor *supervisor;
    struct settings settings; /* whose `accel` is not ACCEL_AUTO */
    struct image image;
    int kvm, kernel, initramfs;
    int disk; /* -1, until the caller sets it to one of disk.h */
};

bool resources_open(struct resources *resources, struct supervisor *supervisor,
                    const struct settings *settings, struct error *error);
void resources_close(struct resources *resources);

/* When to give up on building a snapshot or copying an image, if that begins now. */
int64_t resources_build_deadline(const struct resources *resources);
