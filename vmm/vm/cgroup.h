/* A cgroup v2 for one sandbox's processes, where one is delegated to mvbox. */
#pragma once

#include "base/error.h"

struct cgroup {
    int folder;   /* -1 if there is none */
    int lifeline; /* once it is closed, by whatever means, the janitor removes the cgroup */
    pid_t janitor;
};

/* Leaves cgroup->folder at -1 if nothing is delegated. That is an error only if
 * MVBOX_CGROUP names a cgroup. */
bool cgroup_create(struct cgroup *cgroup, const char *id, uint64_t cpus, uint64_t memory,
                   struct error *error);

/* For a process that starts brokers. None of them will be alone in a delegated cgroup, as it must
 * be to divide that, so this does it ahead of them. */
void cgroup_make_room(void);

/* Has the cgroup emptied and removed, without waiting for that. */
void cgroup_release(struct cgroup *cgroup);
