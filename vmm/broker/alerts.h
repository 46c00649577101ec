/* Has the operator's program run for each finding of high severity, as that is raised. The guest
 * decides how many findings there are, so the runs are bounded in number and in time. */
#pragma once

#include "audit/events.h"
#include "base/loop.h"
#include "proto/helper.h"

struct sandbox;

struct alert {
    struct alerts *alerts;
    struct watch ending;
    uint64_t finding;
};

struct alerts {
    struct sandbox *sandbox; /* NULL unless they are open */
    struct listener listener;
    struct alert runs[ALERTS_MAX];
    size_t started, running;
    uint64_t skipped;
};

/* Fails unless `program` can be run. A name without a slash is looked for in PATH. */
bool alerts_check(const char *program, struct error *error);

void alerts_open(struct alerts *alerts, struct sandbox *sandbox);

/* Runs the loop until the last alert has ended, or has had its time. Safe if zeroed. */
void alerts_close(struct alerts *alerts);
