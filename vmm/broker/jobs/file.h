/* Jobs that work on the guest's files. They are builtins, so they can do what the task can, and are
 * watched and judged as the task is. The policy's limits of time and output are for the task's own
 * work, and do not hold for these. */
#pragma once

#include "broker/jobs/job.h"

/* The job does the "action" of its request; see proto/broker.h. `data` is what to write. */
struct job *file_open(struct sandbox *sandbox, const struct job_options *options);
void file_start(struct job *job, const char *data, size_t size);

/* Returns what changed in /task to --out, as the end of "mvbox run" does, and ends the job. No
 * other job starts or ends meanwhile. */
void file_save(struct job *job);
