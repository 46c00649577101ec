/* Runs the host's git. It can read files, but it can write only in a scratch repository, and it
 * starts no monitor, hook or transport that a repository's configuration names. */
#pragma once

#include <limits.h>

#include "base/buffer.h"
#include "base/error.h"

struct git {
    char repository[PATH_MAX];
    bool is_scratch;
    /* The folder to run in, and the top of its work tree. If they are NULL there is no work tree,
     * and the user's own configuration is not read. */
    const char *folder, *top;
};

/* Makes an empty repository in the temporary folder. */
bool git_make_scratch(struct git *git, struct error *error);

/* Does nothing unless the repository is a scratch one. */
void git_remove_scratch(struct git *git);

/* `words` ends with NULL. `streams` are standard input, output and error; -1 is /dev/null. */
bool git_start(const struct git *git, const char *const *words, const int streams[3], pid_t *pid,
               struct error *error);

/* Runs git to its end, and appends what it printed to `output`. A failure has git's own words. */
bool git_run(const struct git *git, const char *const *words, int input, struct buffer *output,
             struct error *error);
