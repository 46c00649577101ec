/* Cells, and the contexts that they run in. A context is one interpreter, which is started for its
 * first cell. Its cells share their variables, and run in turn. */
#pragma once

#include "broker/jobs/job.h"

#define MAX_CONTEXTS 16

struct context {
    struct context *next;
    char id[32];
    char *folder;
    const struct language *language;
    bool is_default;         /* it runs the cells of its language that name no context */
    struct process *process; /* or NULL */
    json_int_t count;        /* of the cells that this interpreter has run */
};

/* NULL if there is no such context. An empty id stands for the default one, the first of all. */
struct context *context_find(struct sandbox *sandbox, const char *id);
struct context *context_add(struct sandbox *sandbox, const char *folder,
                            const struct language *language);

/* The default context of a language, which is added if need be, even beyond MAX_CONTEXTS. */
struct context *context_of_language(struct sandbox *sandbox, const struct language *language);

/* Ends its interpreter, and with that the cell which is running. */
void context_restart(struct context *context);

/* The default context is only restarted. */
void context_remove(struct jobs *jobs, struct context *context);
void contexts_free(struct jobs *jobs);

/* Queues a cell, with a copy of its code. A one-shot cell takes its name from the sandbox's
 * program, and can read standard input. */
struct job *cell_queue(struct sandbox *sandbox, struct context *context,
                       const struct job_options *options, const char *code, size_t size);

/* Starts each cell whose turn it is. */
void cells_advance(struct sandbox *sandbox);

/* Starts a runner that imports the image's modules, and then sets the job's `runner_is_ready`. */
void cell_preload(struct sandbox *sandbox, const struct job_options *options);

/* Gives the listener the result that the job is gathering, if there is one. */
void cell_publish(struct job *job);

/* An object with the result's forms, or with only their sizes and digests. */
json_t *cell_result_describe(const struct cell_result *result);
json_t *cell_result_digest(const struct cell_result *result);
void cell_result_free(struct cell_result *result);
