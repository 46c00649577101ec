/* What the converter was asked; see protocol.h. It works in the current folder. */
#pragma once

#include "image/image.h"
#include "image/progress.h"

struct job {
    const char *action, *name, *mkfs, *ref, *id;
    uint64_t max_size, max_files;
    struct progress progress;
};
