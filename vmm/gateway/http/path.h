/* Checks that a request's path stays beneath a prefix, however the server interprets it. */
#pragma once

#include "base/util.h"

/* `path` comes from the guest, and may have a query. It must begin with exactly the bytes of
 * `prefix`, in whole segments, and hold nothing that any server takes for a ".." segment. Such a
 * path is refused rather than normalised, because servers disagree on its normal form. */
bool path_is_within(const char *path, const char *prefix);
