/* Files and folders that are copied into /task. */
#pragma once

#include "base/tap.h"
#include "sandbox/sandbox.h"
#include "wire/pack.h"

struct inputs {
    const struct pack_source *sources;
    size_t count;
    struct tap tap; /* sees the tree as it is sent */
};

/* Fails, before anything is started, if they cannot all be read or do not fit in `disk`. */
bool inputs_check(const struct inputs *inputs, uint64_t disk, struct error *error);

bool inputs_put(const struct inputs *inputs, struct sandbox *sandbox, struct error *error);
