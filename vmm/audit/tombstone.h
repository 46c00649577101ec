/* A signed mark that a record was pruned, for when the disk is too full for the ledger to say so.
 * The mark is a name that the record's file of events is renamed to: renaming takes no space, and
 * happens wholly or not at all. It stands until the ledger has its line. */
#pragma once

#include "audit/keys.h"

#define TOMBSTONE_REASON_SIZE 16

/* Marks the record in `folder` as pruned for `reason`, a lower-case word. False with errno. */
bool tombstone_place(int folder, const char *id, const char *reason, const struct key *key);

/* Frees the space of all files in a marked record, and keeps the mark. False with errno. */
bool tombstone_free_space(int folder);

/* Whether the folder has a tombstone for `id` that one of the keys has signed, and its reason. */
bool tombstone_find(int folder, const char *id, const struct buffer *keyring,
                    char reason[TOMBSTONE_REASON_SIZE]);
