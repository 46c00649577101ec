/* The broker of a lasting sandbox; proto/broker.h says how it is spoken to. The loop's callbacks
 * only move bytes. All else happens between its rounds, so nothing is freed under a caller. */
#pragma once

#include "audit/lines.h"
#include "broker/task.h"
#include "proto/broker.h"
#include "proto/rpc.h"

/* One request of the front end's, until it has had its last parcel. */
struct call {
    struct call *next;
    struct keeper *keeper;
    struct rpc_stream conduit;
    bool asked, answered;
    int64_t accept_at; /* when to say that it is being worked on, or NEVER */
    struct job *job;   /* that it listens to, or NULL */
};

struct keeper {
    struct task task;
    struct sandbox_config plan; /* whose timeout and output limit hold for each job */
    struct watch control;
    struct call *calls;
    struct job *jobs; /* oldest first */
    struct process *processes;
    struct context *contexts;
    size_t call_count, job_count, process_count, context_count;
    uint64_t last_job, last_context;
    bool runner_is_parked;

    json_t *findings; /* of the whole sandbox, bounded for each severity */
    struct listener meter;
    uint64_t kept_bytes, reported_bytes, measured_events;

    json_t *farewell; /* the front end's "end" notice, or NULL */
    char reason[sizeof((struct error){0}.message)];
};

/* Runs the sandbox to its end. Set `plan`, and zero the rest. */
void keeper_run(struct keeper *keeper, struct supervisor *supervisor);

/* Tells the front end of a sandbox that will not be started. */
void keeper_decline(const struct error *error, enum problem problem);

/* A "checked" or "ready" notice. */
json_t *keeper_describe(const char *type, const struct settings *settings);

/* Whether it holds all the bytes that it may, for a guest or clients that do not take them. */
bool keeper_is_full(const struct keeper *keeper);

/* These send a call's last parcel. `fields` is taken over. */
void call_answer(struct call *call, json_t *fields);
void call_refuse(struct call *call, enum problem problem, const char *format, ...) PRINTF(3, 4);

/* What a call can ask for. */
typedef void call_handler(struct call *call, const struct rpc_message *parcel);
call_handler cells_run, contexts_list, contexts_add, contexts_remove, contexts_restart;
call_handler commands_run, commands_attach, commands_feed, commands_signal, commands_list;
call_handler files_operate, files_save;

/* Starts each cell whose turn it is. */
void cells_advance(struct keeper *keeper);
