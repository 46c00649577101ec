/* A sandbox, from the broker's side: one VM, the jobs that run in it, and its record. Its life is
 *
 *   sandbox_open, sandbox_start, jobs and sandbox_collect, sandbox_stop, sandbox_seal, sandbox_free
 *
 * run.c goes through that with one job, and service/ with the jobs that its clients send. The
 * loop's callbacks only move bytes. Jobs end between its rounds, so nothing is freed under a
 * caller. */
#pragma once

#include "audit/judge/judge.h"
#include "broker/files/outputs.h"
#include "broker/files/workspace.h"
#include "broker/guest.h"
#include "broker/helper/helper.h"
#include "broker/jobs/job.h"
#include "broker/network/egress.h"
#include "broker/network/narrowing.h"
#include "broker/network/ports.h"
#include "broker/record/findings.h"
#include "broker/record/leak_scan.h"
#include "broker/record/origins.h"
#include "broker/record/recording.h"
#include "broker/record/witness.h"
#include "broker/registry.h"
#include "broker/result/capture.h"
#include "broker/start/start.h"
#include "broker/tools.h"
#include "config/sandbox_config.h"
#include "vm/cgroup.h"
#include "vm/resources.h"

/* What became of a sandbox. */
struct ending {
    enum status status;
    bool has_error; /* beside a timeout, the error says why files are missing */
    struct error error;
    int cancelled_by;
    struct monitor_usage usage;
    struct buffer kernel_log;
    int64_t start_us, run_us, total_us;
};

struct sandbox {
    struct supervisor *supervisor;
    const struct sandbox_config *config;
    struct saved *saved; /* that it starts from, until it runs; or NULL */
    bool is_saved;       /* it lies in a save, so its record is paused and not sealed */
    char id[ID_LENGTH + 1];
    int64_t began_us;
    struct resources resources;
    struct outputs outputs;
    struct buffer protected_paths; /* strings; see files/protected.h */
    struct workspace workspace;
    struct cgroup cgroup;
    struct helper helper;
    struct registration registration;

    /* The evidence. */
    struct events events;
    struct recording recording;
    struct judge judge;
    struct findings findings;
    struct origins origins;
    struct witness witness;
    struct leak_scan leak_scan;
    struct listener stopper;
    bool withheld;   /* it was stopped at a violation, and nothing more may leave it */
    bool collecting; /* files are on their way out */

    /* The VM, and what serves it. */
    struct start start;
    bool started;
    uint32_t missing_layers;
    struct guest guest;
    struct egress egress;
    struct ports ports;
    struct narrowing narrowing;
    struct tools tools;
    bool failed; /* the VM cannot be used any more, and `error` says why */
    struct error error;

    struct jobs jobs;
    struct capture capture; /* of the one job of "mvbox run" */
    struct ending ending;
    /* The process exits right after sandbox_free(), and waits for no reader before that. The VM is
     * then left to die with the process, so that its teardown does not delay the exit status. */
    bool exits_next;
};

/* Checks all that can be wrong with the caller's files, and begins the record of a zeroed sandbox.
 * The sandbox must not move. Go on with sandbox_stop() also after a failure. */
bool sandbox_open(struct sandbox *sandbox, struct supervisor *supervisor,
                  const struct sandbox_config *config, struct error *error);

/* The part of sandbox_open() that a sandbox with no record needs too: an id, a cgroup and a helper.
 * `supervisor`, `config` and `resources` must be set. */
bool sandbox_isolate(struct sandbox *sandbox, struct error *error);

/* Only the id, and the place for the cgroup. */
bool sandbox_locate(struct sandbox *sandbox, struct error *error);

/* The counterparts of sandbox_open() and sandbox_start() for a sandbox that comes from `saved` are
 * in save/resume.h. They use these. */
bool sandbox_list(struct sandbox *sandbox, struct error *error);
void sandbox_open_judge(struct sandbox *sandbox);

/* Starts the VM, runs the setup, and copies the inputs in. None of the task's code has run. */
bool sandbox_start(struct sandbox *sandbox, struct error *error);

/* Has the worker write what changed in /task to `outputs`. Under --on-violation stop, a violation
 * among the files takes them all back. After an ERROR_OUTPUT the sandbox can still be used. */
bool sandbox_collect(struct sandbox *sandbox, struct outputs *outputs, struct error *error);

/* What the VM has used since its start. False if the monitor does not answer at once. */
bool sandbox_measure(struct sandbox *sandbox, struct monitor_usage *usage);

/* Halts the VM for good, and completes the verdict. `failure` is NULL if all has gone well. */
void sandbox_stop(struct sandbox *sandbox, const struct error *failure);

/* Records the sandbox's result, waits for the alerts, has the record sealed, and destroys the VM.
 */
void sandbox_seal(struct sandbox *sandbox);

/* Safe on a zeroed sandbox. */
void sandbox_free(struct sandbox *sandbox);

/* Makes `error` the sandbox's ending. The first one stands, unless this one is a cancellation. */
void sandbox_end_in_error(struct sandbox *sandbox, const struct error *error);

/* For the parts of a sandbox, which run in its loop. The first failure stands. */
void sandbox_fail(struct sandbox *sandbox, const struct error *error);
void sandbox_raise(struct sandbox *sandbox, enum source source, const char *type, json_t *fields);

/* One round of the loop. Fails if the sandbox has, or if the work is cancelled. */
bool sandbox_step(struct sandbox *sandbox, int64_t deadline, struct error *error);

/* Steps until *flag is set. At the deadline it fails with ERROR_GUEST: the guest did not `what`. */
bool sandbox_await(struct sandbox *sandbox, const bool *flag, int64_t deadline, const char *what,
                   struct error *error);

/* The deadline for something that begins now, and that the guest should do at once. */
int64_t sandbox_deadline(const struct sandbox *sandbox);

enum role {
    ROLE_MONITOR,
    ROLE_WORKER,
    ROLE_GATEWAY,
    ROLES,
};

/* The uid of one of the sandbox's processes; 0 unless the broker is root. */
uid_t sandbox_uid(const struct sandbox *sandbox, enum role role);
