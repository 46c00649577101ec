/* A task: a sandbox that runs one job. It is opened, runs the job, has its files collected, and is
 * closed, all in this process. */
#pragma once

#include "broker/foreground.h"
#include "broker/sandbox.h"

struct task {
    struct sandbox sandbox;
    struct foreground foreground;
};

/* Runs a zeroed task to its end, whatever that is. The VM is gone when this returns. A program that
 * builds an image, and succeeds, leaves its layer in `changes`. */
void task_run(struct task *task, struct supervisor *supervisor, const struct sandbox_config *config,
              struct foreground_streams streams, int changes);

/* Starts the one-shot job for a command or a cell, with the foreground's options. */
void task_start_job(struct foreground *foreground, const struct program *program);

/* The exit status of "mvbox run" for it. */
int task_exit_status(const struct task *task);

void task_free(struct task *task);
