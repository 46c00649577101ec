/* Shows the progress of a long job on standard error. A zeroed progress shows nothing. */
#pragma once

#include "base/util.h"

struct progress {
    bool shown;
    bool unfinished_line; /* a terminal shows a line that the next one replaces */
    int64_t due;
};

/* Names the step that begins now. */
void progress_step(struct progress *progress, const char *format, ...) PRINTF(2, 3);

/* Reports how many bytes of the step are done; `total` is 0 if it is not known. It limits its own
 * rate of output, so it can be called often. */
void progress_count(struct progress *progress, uint64_t done, uint64_t total);

/* Leaves the terminal ready for other output. */
void progress_end(struct progress *progress);
