/* A cgroup v2 for one sandbox's processes, where one is delegated to mvbox. */
#pragma once

#include "base/error.h"

struct cgroup {
    char name[32];
    int parent, folder; /* both -1 if none is delegated */
    uint64_t memory;    /* its cap */
};

/* Finds where the cgroup is to be. Finding no place is an error only if MVBOX_CGROUP names one. */
bool cgroup_locate(struct cgroup *cgroup, const char *id, struct error *error);

/* Tells the places of cgroups apart; 0 if this one has none. */
uint64_t cgroup_place(const struct cgroup *cgroup);

/* Takes over the cgroup that another process has made in the same place, with that cap. */
void cgroup_adopt(struct cgroup *cgroup, const char *id, uint64_t memory);

/* Creates the cgroup, if it has a place, and sets `folder`. An adopted one only gets the cap. */
bool cgroup_create(struct cgroup *cgroup, uint64_t cpus, uint64_t memory, struct error *error);

/* Gives the cgroup a small share of a busy processor, or its usual one again. */
bool cgroup_yield(const struct cgroup *cgroup, bool yields, struct error *error);

/* These are for a process that was forked between those two calls. The first opens the folder. The
 * second kills what is in the cgroup, waits for that, and removes it. */
int cgroup_open(const struct cgroup *cgroup);
void cgroup_remove(const struct cgroup *cgroup);

/* Moves a process that will start brokers into a leaf of its delegated cgroup. Only a process that
 * is alone in that cgroup can do so, and its brokers will not be. */
void cgroup_make_room(void);

/* Safe on a zeroed struct. */
void cgroup_close(struct cgroup *cgroup);
