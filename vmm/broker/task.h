/* A task: one execution in a sandbox of its own. Create, put files, execute, collect,
 * destroy. */
#pragma once

#include "audit/judge/judge.h"
#include "broker/execution.h"
#include "broker/files/inputs.h"
#include "broker/files/outputs.h"
#include "broker/record/recording.h"
#include "broker/registry.h"
#include "broker/start/start.h"
#include "config/program.h"

struct task;

enum status {
    STATUS_EXITED,
    STATUS_SIGNALED,
    STATUS_OUT_OF_MEMORY,
    STATUS_TIMEOUT,
    STATUS_OUTPUT_LIMIT,
    STATUS_STOPPED,
    STATUS_GUEST_FAULT,
    STATUS_CANCELLED,
    STATUS_ERROR,
};

struct task {
    char id[ID_LENGTH + 1];
    struct registration registration;
    struct events events;
    struct recording recording;
    struct judge judge;
    struct listener stopper;
    bool collecting;
    struct resources resources;
    struct sandbox sandbox;

    /* What became of it. */
    enum status status;
    bool failed; /* `error` is set; beside a timeout, it says why files are missing */
    struct error error;
    int cancelled_by;
    bool started;
    struct start start;
    uint32_t missing_layers;
    struct execution execution;
    struct outputs outputs;
    struct monitor_usage usage;
    struct buffer kernel_log;
    int64_t start_us, run_us, total_us;
};

/* Runs a zeroed task to its end, whatever that is. The VM is gone when this returns. */
void task_run(struct task *task, struct supervisor *supervisor, const struct sandbox_config *plan);

/* Records a failure. The first one stands, unless this one is a cancellation. */
void task_fail(struct task *task, const struct error *error);

/* The exit status of "mvbox run" for it. */
int task_exit_status(const struct task *task);

void task_free(struct task *task);
