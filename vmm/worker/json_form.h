/* Checks a form of a cell's result that claims to be JSON. Other processes load only what this has
 * written. */
#pragma once

#include "base/buffer.h"

/* Replaces `text` with the same value in compact form, where no escape can hide a URL or a decoy,
 * and adds its values to the count in `values`. False if it is malformed, or over a limit of
 * proto/results.h. */
bool json_form_rewrite(struct buffer *text, size_t *values);
