#include "proto/tree/tree.h"

#include <limits.h>
#include <string.h>

static const struct {
    const char *name, *text;
} refusals[REFUSALS] = {
    [REFUSED_SYMLINK] = {"symlink", "it is a symbolic link"},
    [REFUSED_SPECIAL] = {"special", "it is not a plain file or folder"},
    [REFUSED_TOO_DEEP] = {"too_deep", "what is beneath it is nested too deeply"},
    [REFUSED_TOO_MANY] = {"too_many", "there are too many files; any after it are left out too"},
    [REFUSED_TOO_LARGE] = {"too_large", "the files together would be larger than --disk"},
    [REFUSED_NAME] = {"bad_name", "its name has a control character, or does not suit this host"},
    [REFUSED_IN_THE_WAY] = {"in_the_way", "something else is in its place"},
    [REFUSED_AUTORUN] = {"autorun", "your tools would run it unasked; name a new --out folder, or "
                                    "pass --expect autorun"},
};

const char *refusal_name(enum refusal refusal)
{
    return refusals[refusal].name;
}

const char *refusal_text(enum refusal refusal)
{
    return refusals[refusal].text;
}

bool tree_path_is_valid(const char *path, size_t size)
{
    if (size > TREE_MAX_PATH || memchr(path, '\0', size))
        return false;
    const char *end = path + size;
    for (unsigned depth = 0; depth < TREE_MAX_DEPTH; depth++) {
        const char *slash = memchr(path, '/', (size_t)(end - path));
        size_t length = (size_t)((slash ? slash : end) - path);
        /* "", "." and ".." are the prefixes of "..". */
        if (length > NAME_MAX || (length <= 2 && memcmp(path, "..", length) == 0))
            return false;
        if (!slash)
            return true;
        path = slash + 1;
    }
    return false;
}
