/* Asks git which paths a project ignores. One "git check-ignore" stays for as long as the
 * sandbox, since a broker that is confined can start no program. It reads the user's own
 * .gitignore files, and never a guest's. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct ignore {
    int root, socket;
    json_t *tracked; /* the files that git tracks, also in submodules, and their folders */
    bool failed;     /* git has stopped answering, and nothing has been ignored since */
};

/* `folder` is the real path of `root`, which is borrowed. Call ignore_close() in any case. */
bool ignore_open(struct ignore *ignore, const char *folder, int root, struct error *error);

/* `path` satisfies tree_path_is_valid(), and need not exist. */
bool ignore_matches(struct ignore *ignore, const char *path);

void ignore_close(struct ignore *ignore);
