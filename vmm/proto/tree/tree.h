/* Files as a stream of bytes: entries, each a header, a relative path, and `size` bytes.
 * A tree goes into the guest for --in, and comes out of it for --out. */
#pragma once

#include "base/util.h"

#define TREE_MAX_PATH 4000
#define TREE_MAX_DEPTH 64
#define TREE_MAX_ENTRIES 100000

enum tree_kind {
    TREE_FILE,
    TREE_PROGRAM, /* a file with the run bit */
    TREE_FOLDER,
    TREE_SYMLINK, /* its bytes are the target; --out refuses it */
    TREE_REFUSED, /* something that is not sent, and `refusal` says why */
    TREE_DELETED, /* an input that is gone; only among the changes to a workspace */
    TREE_KINDS,
};

enum refusal {
    REFUSED_SYMLINK,
    REFUSED_SPECIAL,
    REFUSED_TOO_DEEP,
    REFUSED_TOO_MANY,
    REFUSED_TOO_LARGE,
    REFUSED_NAME,
    REFUSED_IN_THE_WAY,
    REFUSED_AUTORUN, /* see autorun.h */
    REFUSALS,
};

struct tree_entry {
    uint64_t size;
    int64_t seconds; /* of its last change */
    uint32_t nanoseconds;
    uint16_t path_size;
    uint8_t kind, refusal;
};

/* A refusal's stable name in the result object, and its explanation for people. */
const char *refusal_name(enum refusal refusal);
const char *refusal_text(enum refusal refusal);

/* Whether `path` stays beneath a folder: it is relative and within the limits, and none
 * of its parts is empty, "." or "..". */
bool tree_path_is_valid(const char *path, size_t size);
