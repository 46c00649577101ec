/* Base64 (RFC 4648), through nettle. Both functions append to `out`, and leave a NUL after what
 * they append, which out->size does not count. */
#pragma once

#include "base/buffer.h"

void base64_encode(struct buffer *out, const void *data, size_t size);

/* Returns false, and appends nothing, unless `text` is base64. White space is skipped, and the
 * padding may be missing. On a fiber, a long text may pause it (base/fiber.h). */
bool base64_decode(struct buffer *out, const char *text, size_t size);
