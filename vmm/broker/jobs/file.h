/* Jobs that work on the guest's files. They are builtins, so they can do what the task can, and are
 * watched and judged as the task is. The policy's limits of time and output are for the task's own
 * work, and do not hold for these. */
#pragma once

#include "broker/jobs/job.h"

/* The job does the "action" of its request; see proto/broker.h. `data` is what to write, or
 * the first piece of it. */
struct job *file_open(struct sandbox *sandbox, const struct job_options *options);
void file_start(struct job *job, const char *data, size_t size);

/* Returns what changed in /task to --out, as the end of "mvbox run" does, and ends the job. No
 * other job starts or ends meanwhile. */
void file_save(struct job *job);

/* The most bytes of files that may leave the sandbox in one job. */
uint64_t file_max_transfer(const struct sandbox *sandbox);

/* The same pair for a whole tree. "pack" writes the request's "path", under its "name", to the
 * job's output. "unpack" writes the job's input into the folder "path". */
struct job *file_open_tree(struct sandbox *sandbox, const struct job_options *options);
void file_start_tree(struct job *job, const char *action);
