/* An execution is a cgroup, a first process, and that process's streams. One execution, the
 * standby, is forked and confined in advance, so that a restored guest only has to tell it what to
 * run. */
#pragma once

#include "guest/execution/confine.h"
#include "guest/network/network.h"
#include "guest/system/system.h"
#include "guest/witness.h"

#define CGROUP_NAME_SIZE 16

struct execution;

struct executions {
    const struct system *system;
    struct link *link;
    struct network *network;
    struct witness *witness;
    struct execution *running;
    struct execution *standby;           /* confined, and waiting for a request */
    struct execution *parked;            /* a cell runner that has preloaded its modules */
    unsigned made;                       /* cgroups are named by number */
    char stale_cgroup[CGROUP_NAME_SIZE]; /* of the execution that ended last */
    enum identity identity; /* of the standby, and of the last execution that was started */
};

/* Makes sure that there is a standby. */
bool executions_prepare(struct executions *all, struct error *error);

bool executions_start(struct executions *all, uint32_t operation, const struct frame_execute *frame,
                      struct error *error);
bool executions_park(struct executions *all, uint32_t operation, struct error *error);
void executions_kill(struct executions *all, uint32_t operation);
void executions_signal(struct executions *all, uint32_t operation, int number);
void executions_resize(struct executions *all, uint32_t operation,
                       const struct terminal_size *size);

/* Reaps the processes that have ended, and reports each execution that has no process left. */
void executions_reap(struct executions *all);
