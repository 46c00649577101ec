/* Copies inputs into /task, and sends back the files that the task made or changed there. */
#pragma once

#include "proto/link.h"

struct files {
    struct link *link;
    void *inputs; /* a search tree: the state of each input when it was copied in */
};

void files_put(struct files *files, uint32_t operation);
void files_collect(struct files *files, uint32_t operation, const struct frame_collect *request);

/* For a builtin: reads `tree` to its end, and writes its files beneath `folder`, which it closes.
 */
bool files_unpack(int tree, int folder, struct error *error);
