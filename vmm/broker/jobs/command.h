/* Jobs that run a program of the image. */
#pragma once

#include "broker/jobs/job.h"

/* Runs `program` as the first process of its job, so that all it has started ends with it. */
void command_start_program(struct sandbox *sandbox, const struct program *program,
                           const struct job_options *options);

/* Runs the "words" of a job's request through a builtin, so that what it leaves running lives on.
 * False if the job has ended instead. */
struct job *command_open(struct sandbox *sandbox, const struct job_options *options);
bool command_start(struct job *job);

/* The "terminal" of a request, which has no rows if the request has none. */
struct terminal_size command_terminal(const json_t *request);

/* Whether the job is a command that has started. One that was killed is as good as gone. */
bool command_is_running(const struct job *job);

/* The command's "pid", "tag", "cwd", "words", "given" and "env". The last three are cut to 16 KiB
 * each, so that a listing of all commands stays small. */
json_t *command_describe(const struct job *job);
