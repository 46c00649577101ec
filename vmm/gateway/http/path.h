/* Whether a request's path stays beneath a prefix, however the server reads it. */
#pragma once

#include "base/util.h"

/* `path` is the guest's, and may have a query. It must begin with the very bytes of `prefix`,
 * in whole segments, and hold nothing that some server takes for a step upwards. It is judged
 * and not normalised, because servers disagree on what its normal form is. */
bool path_is_within(const char *path, const char *prefix);
