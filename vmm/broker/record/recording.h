/* A sandbox's side of its record: what it was given, what it returned, and how it ended. */
#pragma once

#include "broker/alerts.h"
#include "broker/files/outputs.h"
#include "broker/record/input_audit.h"

struct recording {
    struct record record;
    struct listener guard;
    struct alerts alerts;
    struct input_audit input_audit;
    bool has_inputs;      /* the task was given a file, a tool's reply or standard input */
    uint64_t kept_bytes;  /* in the files beside the events, as a quota counts them */
    uint64_t sealed_size; /* of the whole record, for a sandbox that serves clients */
};

bool recording_check(const struct record_settings *settings, struct error *error);

/* Call it before any event is raised. From then on, the sandbox fails as soon as its record does.
 */
bool recording_begin(struct sandbox *sandbox, struct error *error);

/* The same for a resumed sandbox, as record_continue() describes. */
bool recording_continue(struct sandbox *sandbox, const json_t *position, json_t *findings,
                        struct error *error);

/* Copies the inputs into the guest, and records each. */
bool recording_put_inputs(struct sandbox *sandbox, struct error *error);

/* Raises an event for each file that was returned or refused. */
void recording_add_outputs(struct sandbox *sandbox, const struct outputs *outputs);

/* The sandbox's result as the record keeps it. */
json_t *recording_describe_result(const struct sandbox *sandbox);

/* Records the sandbox's result, waits for the alerts, and has the record sealed. That of a sandbox
 * which lies in a save is only signed so far. Safe if recording_begin() failed or was not called.
 */
bool recording_end(struct sandbox *sandbox, struct error *error);
