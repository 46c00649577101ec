/* Shows changes as git does. Both sides go into a scratch repository that has no work tree, so git
 * never runs among a guest's files, and reads no configuration or attributes from them. */
#pragma once

#include "workspace/changeset.h"

enum patch_form {
    PATCH_EXACT,    /* for "git apply": a file that cannot be shown safely has a binary patch */
    PATCH_READABLE, /* for a terminal: such a file is shown with escapes */
    PATCH_STAT,
};

/* Appends text that is safe for a terminal in every form. */
bool patch_make(const struct changeset *set, enum patch_form form, struct buffer *patch,
                struct error *error);
