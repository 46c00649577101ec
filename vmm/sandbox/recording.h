/* A task's side of its record: what it was given, what it returned, and how it ended. */
#pragma once

#include "audit/alert.h"
#include "audit/record.h"
#include "sandbox/intake.h"
#include "wire/frame.h"

struct task;
struct task_plan;

struct record_settings {
    struct record_tags tags;
    enum keep_inputs keep_inputs;
    const char *alert; /* a program, or NULL */
};

/* For --label and --keep-inputs. */
bool recording_add_label(struct record_settings *settings, const char *text, struct error *error);
bool recording_set_keep(struct record_settings *settings, const char *text, struct error *error);

struct recording {
    struct record record;
    struct listener guard;
    struct alerts alerts;
    struct intake intake;
    /* Of standard input, output and error. */
    struct tap taps[STREAM_STDERR + 1];
    struct digest streams[STREAM_STDERR + 1];
    struct attachment input_copy;
};

/* Call it once the blueprint is open, and before any event is raised. From then on, the
 * task's sandbox fails as soon as its record does. */
bool recording_begin(struct task *task, const struct task_plan *plan, struct error *error);

/* inputs_put(), with each input recorded. */
bool recording_put_inputs(struct task *task, const struct task_plan *plan, struct error *error);

/* Waits for the alerts, and seals the record; a failure becomes the task's. Call it when the
 * task has its verdict, also if recording_begin() failed or was not called. */
void recording_end(struct task *task, const struct task_plan *plan);
