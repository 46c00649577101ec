/* Chooses which of a project's files go into a sandbox, and which new ones are worth keeping. */
#pragma once

#include "config/sandbox_config.h"
#include "workspace/ignore.h"

struct selection {
    const struct workspace_settings *settings; /* NULL unless it is open */
    char *folder;                              /* the project's real path */
    int root;
    struct ignore ignore;
    json_t *chosen, *withheld; /* sets of paths; the second are those with credentials */
    /* For each path to which links of the project lead, the set of those links. */
    json_t *aliases;
    json_t *inner_links; /* the set of the links that stay within the project */
    /* Of struct pack_source: the folder, and then the scrubbed copies of git's files. */
    struct buffer sources;
    struct buffer copies; /* the descriptors of those copies */
};

/* Walks the project. The selection must be zeroed, and be closed in any case. */
bool selection_open(struct selection *selection, const struct workspace_settings *settings,
                    struct error *error);

/* What to copy into /task. */
struct inputs selection_inputs(struct selection *selection);

/* Whether a file at `path` is ignored or excluded, and not included. */
bool selection_passes_over(struct selection *selection, const char *path);

void selection_close(struct selection *selection);
