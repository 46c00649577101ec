/* A task: one execution in a sandbox of its own. Create, put files, execute, collect,
 * destroy. */
#pragma once

#include "audit/judge.h"
#include "sandbox/execution.h"
#include "sandbox/inputs.h"
#include "sandbox/outputs.h"
#include "sandbox/program.h"
#include "sandbox/recording.h"
#include "sandbox/registry.h"
#include "sandbox/start.h"

#define UNLIMITED UINT64_MAX
#define DEFAULT_MAX_OUTPUT (64 * MIB)

struct task;

struct task_plan {
    struct settings settings;
    struct program program;
    struct inputs inputs;
    struct grants grants;
    struct intent intent;
    const struct decoys *decoys; /* or NULL */
    bool stops;                  /* at the first violation */
    struct record_settings record;
    const char *out;
    bool overwrite;
    const char *result_file; /* the caller writes it afterwards; or NULL */
    uint64_t timeout_ms, max_output;
    int input, outputs[2]; /* as in execution_plan */
    int changes;           /* where a program that builds, and succeeds, leaves its layer */
    bool wants_result;     /* keep a copy of the output, and measure the usage */
    /* For a sandbox that lasts: takes the place of the one execution, and sets the status. */
    bool (*conduct)(struct task *task, const struct task_plan *plan, struct error *error);
};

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
    struct blueprint blueprint;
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
void task_run(struct task *task, struct supervisor *supervisor, const struct task_plan *plan);

/* Records a failure. The first one stands, unless this one is a cancellation. */
void task_fail(struct task *task, const struct error *error);

/* The exit status of "mvbox run" for it. */
int task_exit_status(const struct task *task);

void task_free(struct task *task);
