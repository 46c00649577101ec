/* Copying files into /task, and out of it those that the task made or changed. */
#pragma once

#include "proto/link.h"

struct files {
    struct link *link;
    void *inputs; /* a search tree: what each path was like when it was put there */
};

void files_put(struct files *files, uint32_t operation);
void files_collect(struct files *files, uint32_t operation, uint64_t max_bytes);
