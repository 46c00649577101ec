/* Carries a sandbox's processes, contexts and jobs across a save. Commands and the cells that have
 * begun go on, with no client. Every other job ends with the broker that began it. */
#pragma once

#include "broker/jobs/job.h"

/* NULL if nothing is on its way between the broker and the guest. Otherwise a sentence about what
 * is. */
const char *jobs_find_obstacle(const struct sandbox *sandbox);

/* Stops the jobs that are in the way of a save. */
void jobs_stop_obstacles(struct sandbox *sandbox);

bool job_outlasts_pause(const struct job *job);

json_t *jobs_save(const struct sandbox *sandbox);

/* The jobs report to the listener in `options`. */
bool jobs_restore(struct sandbox *sandbox, const json_t *saved, const struct job_options *options,
                  bool forks, struct error *error);
