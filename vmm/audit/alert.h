/* Runs the operator's program for each finding of high severity, as it is raised. The guest
 * decides how many findings there are, so the runs are bounded in number and in time. */
#pragma once

#include "audit/events.h"
#include "base/error.h"
#include "base/loop.h"

#define ALERTS_MAX 16
#define ALERT_TIME_MS 10000

struct alert {
    pid_t pid; /* 0 once it has ended */
    uint64_t finding;
    int64_t deadline;
};

struct alerts {
    struct events *events; /* NULL unless they are open */
    struct listener listener;
    char *program;
    json_t *context;
    struct watch timer;
    struct alert runs[ALERTS_MAX];
    size_t started, running;
    uint64_t skipped;
};

/* Fails unless `program` can be run. A name without a slash is looked for in PATH. */
bool alerts_check(const char *program, struct error *error);

/* Takes over `context`, an object whose fields are added to each finding. The alerts must
 * not move while `events` is in use. */
bool alerts_open(struct alerts *alerts, const char *program, json_t *context, struct events *events,
                 struct loop *loop, struct error *error);

/* Runs the loop until the last alert has ended, or has had its time. Safe if zeroed. */
void alerts_close(struct alerts *alerts);
