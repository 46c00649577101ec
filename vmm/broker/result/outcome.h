/* What is reported of a task, or of one job in a sandbox that runs many. The result object, the
 * explanation for people and the exit status are all made from it. */
#pragma once

#include "broker/sandbox.h"

/* All is borrowed. */
struct job_outcome {
    const struct sandbox *sandbox;
    const struct ending *ending;
    const struct capture *capture;
    const struct outputs *outputs;
    json_t *answer;      /* a job's, with its own verdict and findings; NULL for the sandbox's */
    uint64_t timeout_ms; /* the job's */
};

/* The outcome of the sandbox as a whole. */
struct job_outcome outcome_of(const struct sandbox *sandbox);

/* A new reference; NULL if nothing has been judged. */
json_t *outcome_findings(const struct job_outcome *outcome);

/* The exit status that docs/result.md gives for it. */
int outcome_exit_status(const struct job_outcome *outcome);
