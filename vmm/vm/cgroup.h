/* A cgroup v2 for one sandbox's processes, where one is delegated to mvbox. */
#pragma once

#include "base/error.h"

struct cgroup {
    char name[32];
    int parent, folder; /* both -1 if none is delegated */
};

/* Finds where the cgroup is to be. Finding no place is an error only if MVBOX_CGROUP names one. */
bool cgroup_locate(struct cgroup *cgroup, const char *id, struct error *error);

/* Creates the cgroup, if it has a place, and sets `folder`. */
bool cgroup_create(struct cgroup *cgroup, uint64_t cpus, uint64_t memory, struct error *error);

/* These are for a process that was forked between those two calls. The first opens the folder. The
 * second kills what is in the cgroup, waits for that, and removes it. */
int cgroup_open(const struct cgroup *cgroup);
void cgroup_remove(const struct cgroup *cgroup);

/* Moves a process that will start brokers into a leaf of its delegated cgroup. Only a process that
 * is alone in that cgroup can do so, and its brokers will not be. */
void cgroup_make_room(void);

/* Safe on a zeroed struct. */
void cgroup_close(struct cgroup *cgroup);
