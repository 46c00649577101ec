/* Puts a kernel and its initramfs into guest memory. Neither file is trusted. */
#pragma once

#include "monitor/memory.h"

struct loaded {
    uint64_t entry;
    uint64_t initramfs, initramfs_size;
};

bool loader_load(struct loaded *loaded, const struct memory *memory, int kernel, int initramfs,
                 struct error *error);
