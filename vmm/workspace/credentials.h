/* Recognises the files in which tools keep passwords, tokens and private keys. */
#pragma once

#include "base/buffer.h"
#include "proto/tree/walk.h"

/* By the path alone. */
bool credentials_named(const char *path);

/* Of the walk's current entry, by its path, and for some names by its first bytes. */
bool credentials_in_file(const struct walk *walk);

/* If the current entry is one of git's own files and has credentials in it, appends it without
 * them to `scrubbed`, and returns true. */
bool credentials_scrub_git_file(const struct walk *walk, struct buffer *scrubbed);
