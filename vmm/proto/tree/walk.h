/* Visits a file, or a folder and all that is beneath it, one entry at a time. It follows
 * no symbolic link but the one that it may start at. */
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include "base/error.h"
#include "proto/tree/tree.h"

struct walk {
    /* The current entry. */
    char path[TREE_MAX_PATH + 1]; /* beneath the name that the start was given */
    struct stat status;
    bool cut_off; /* the entry is a folder that is too deep to enter */

    int parent;
    const char *name;
    bool at_start;
    unsigned depth, start_depth;
    struct {
        DIR *folder;
        size_t path_size;
    } stack[TREE_MAX_DEPTH];
};

/* Makes `source`, which must outlive the walk, the current entry, with the path `as`. With
 * an empty `as`, the entries of a folder get paths of their own. */
bool walk_begin(struct walk *walk, const char *source, const char *as, struct error *error);

/* Goes on to the next entry; a folder comes before what is in it. Sets *done at the end. */
bool walk_next(struct walk *walk, bool *done, struct error *error);

/* Opens the current entry for reading; -1 with errno. */
int walk_open(const struct walk *walk);

/* Keeps the walk out of the current entry, if that is a folder. */
static inline void walk_prune(struct walk *walk)
{
    walk->cut_off = true;
}

void walk_end(struct walk *walk);
