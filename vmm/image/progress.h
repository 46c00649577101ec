/* Tells on standard error how a long job is going. A zeroed progress says nothing. */
#pragma once

#include "base/util.h"

struct progress {
    bool shown;
    bool unfinished_line; /* on a terminal, which the next line replaces */
    int64_t due;
};

/* Names the step that begins now. */
void progress_step(struct progress *progress, const char *format, ...) PRINTF(2, 3);

/* Says how many bytes of it are done; `total` is 0 if it is not known. Call it at any rate. */
void progress_count(struct progress *progress, uint64_t done, uint64_t total);

/* Leaves the terminal ready for other output. */
void progress_end(struct progress *progress);
