/* A task's side of its record: what it was given, what it returned, and how it ended. */
#pragma once

#include "audit/alert.h"
#include "audit/record.h"
#include "broker/record/input_audit.h"
#include "proto/frame.h"

struct task;
struct sandbox_config;

struct recording {
    struct record record;
    struct listener guard;
    struct alerts alerts;
    struct input_audit input_audit;
    /* Of standard input, output and error. */
    struct tap taps[STREAM_STDERR + 1];
    struct digest streams[STREAM_STDERR + 1];
    struct attachment input_copy;
};

/* Call it once the resources is open, and before any event is raised. From then on, the
 * task's sandbox fails as soon as its record does. */
bool recording_begin(struct task *task, const struct sandbox_config *plan, struct error *error);

/* inputs_put(), with each input recorded. */
bool recording_put_inputs(struct task *task, const struct sandbox_config *plan,
                          struct error *error);

/* Waits for the alerts, and seals the record; a failure becomes the task's. Call it when the
 * task has its verdict, also if recording_begin() failed or was not called. */
void recording_end(struct task *task, const struct sandbox_config *plan);
