/* Looks through one returned file, or one part of a cell's results, for decoys and for remote
 * URLs, and reports what it finds to the broker. */
#pragma once

#include "base/matcher.h"
#include "worker/markup.h"

struct inspection {
    const struct matcher *decoys;
    bool is_markup;
    struct match_state match_state;
    struct markup markup;
    uint32_t found;
};

/* `decoys` is borrowed, and may be NULL. */
void inspection_begin(struct inspection *inspection, const struct matcher *decoys, bool is_markup);
void inspection_feed(struct inspection *inspection, const char *data, size_t size);

/* Reports what was found, and resets the inspection. `path` is empty for a cell's result. */
void inspection_end(struct inspection *inspection, const char *path);
