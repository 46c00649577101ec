/* A job: one program, command, cell or operation on files, with its streams and its limits of time
 * and output. Every front end runs its work as jobs, and learns of them through a listener. */
#pragma once

#include "audit/record.h"
#include "base/tap.h"
#include "broker/jobs/process.h"
#include "config/program.h"
#include "proto/broker.h"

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
    STATUS_PAUSED,
};

/* A value or a figure that a cell has shown. */
struct cell_result {
    bool is_figure, is_main;
    struct frame_mark mark; /* how much its process had printed before it */
    struct buffer forms[FORMS];
};

struct job_listener {
    void (*on_start)(struct job *job); /* a command runs, or a file to read is open */
    void (*on_output)(struct job *job, unsigned stream, const char *data, size_t size);
    void (*on_result)(struct job *job, struct cell_result *result); /* may move its buffers */
    void (*on_exception)(struct job *job, json_t *exception);       /* borrows it */
    /* `answer` is the "end" or "refused" of proto/broker.h, and is borrowed. It is NULL if the
     * sandbox has ended first. The job is freed afterwards. */
    void (*on_end)(struct job *job, json_t *answer);
    /* While this is true, the stream is not read, and so the guest's writer waits. */
    bool (*is_behind)(const struct job *job, unsigned stream);
    /* How many bytes the owner holds for all its readers. */
    size_t (*count_unsent)(const void *owner);
    void (*on_changes)(struct job *job, json_t *changes); /* of a watcher; borrows them */
};

struct job_options {
    const struct job_listener *listener;
    void *owner;
    json_t *request; /* a client's, as in proto/broker.h; borrowed; or NULL */
    uint64_t timeout_ms, max_output;
    /* The job has its sandbox to itself, as under "mvbox run". It runs until its process has
     * exited, and is killed rather than interrupted. It has no events and findings of its own,
     * since those of the sandbox describe it. */
    bool one_shot;
    struct terminal_size terminal; /* of a command; with no rows, it has pipes */
};

struct job_kind {
    const char *name;
    const char *output_name; /* what a finding calls its stdout */
    bool interruptible;      /* it is stopped by SIGINT, and killed only if that fails */
    bool is_transfer;        /* its time starts anew whenever it has input or output */
    /* Gets each whole part but PART_DONE. May be NULL. */
    void (*on_part)(struct job *job, const struct part *part, const char *data);
    /* May add to the job's answer, or turn that into a refusal. `done` is NULL if the process
     * ended first. May be NULL. */
    void (*on_finish)(struct job *job, const struct part_done *done, json_t *answer);
    /* Gets each further message of the call that owns the job. May be NULL. */
    void (*on_message)(struct job *job, const json_t *head, const char *data, size_t size);
    /* Is called however the job ends, before that is recorded. May be NULL. */
    void (*on_close)(struct job *job);
};

struct job {
    struct job *next;
    struct sandbox *sandbox;
    const struct job_kind *kind;
    struct job_options options;
    size_t request_size;   /* of `options.request`, as its client sent it */
    struct buffer payload; /* the request's bytes until the job begins; then its PART_ENTRYs */
    uint64_t number;       /* 0 until it begins */
    struct process *process;

    int64_t began_us, deadline;
    enum status stopped; /* why it is being stopped; STATUS_EXITED unless it is */
    unsigned attempts;   /* to stop it */
    bool is_over_max_output;
    bool is_draining; /* its process has exited, and the deadline is now for its output */
    struct digest streams[STREAM_STDERR + 1];
    bool is_resumed;         /* it began before a save, and its digests are of what came after */
    uint64_t earlier_output; /* how many bytes came before */
    struct attachment input_copy;
    struct tap input_tap;     /* if set, it records the input, in place of that copy */
    struct frame_exited exit; /* once it has finished */
    uint8_t limits;           /* those that it has reached so far; see EXECUTE_LIMITS */
    uint64_t part_bytes, part_count;
    json_t *findings;
    json_t *notes; /* whatever its kind keeps for its end */

    /* Of a cell. */
    struct context *context; /* while it waits for its turn */
    struct cell_result result;
    bool has_result, next_is_main, has_raised;
    bool preloads, runner_is_ready;

    int32_t pid;               /* of a command, as the guest claims */
    bool has_entries;          /* an operation on files has had all of them */
    bool is_asked;             /* a watcher owes an answer */
    struct input_file *upload; /* while a write awaits more bytes */
};

struct jobs {
    struct job *list; /* oldest first */
    struct process *processes;
    struct context *contexts;
    const char *folder; /* where a job starts unless it names a folder; NULL or empty for /task */
    size_t count, process_count, context_count;
    uint64_t last_number, last_context;
    bool knows_languages;  /* the guest has said whether its image has Node.js */
    bool runner_is_parked; /* the snapshot's warm interpreter has not been taken yet */
    uint64_t drain_left;   /* so much more output is read even if its listeners are behind */
};

/* For front ends. The kinds of job are in cell.h, command.h and file.h. */

static inline bool job_has_terminal(const struct job *job)
{
    return job->options.terminal.rows > 0;
}

const char *status_name(enum status status);

/* How the job has ended, or would be said to if it ended now. */
enum status job_status(const struct job *job, const struct frame_exited *exit);

/* Queues bytes for its standard input, and records them: what a program reads may be code. */
void job_write_input(struct job *job, const char *data, size_t size);

/* Begins to stop it. One that has not begun ends at once. */
void job_stop(struct job *job, enum status why);

/* Starts, stops and ends the jobs that are due. Returns when to call it again. */
int64_t jobs_advance(struct sandbox *sandbox);

/* One round of the loop, in which the outputs are read whose listeners keep up. */
bool jobs_wait(struct sandbox *sandbox, int64_t deadline, struct error *error);

/* Whether the broker holds all the bytes that it may, for a guest or clients that do not take them.
 * `unsent` is what the front end holds. */
bool jobs_are_full(const struct jobs *jobs, size_t unsent);

/* Ends the jobs that the sandbox's end cuts off. `whole` says that the witness has reported all. */
void jobs_abandon(struct sandbox *sandbox, bool whole);
void jobs_free(struct jobs *jobs);

/* For the kinds of job. */

struct job *job_open(struct sandbox *sandbox, const struct job_kind *kind,
                     const struct job_options *options);

/* Numbers the job and starts its time. Takes over `description`, the fields for its record. */
void job_begin(struct job *job, json_t *description);

/* Starts a process for the job, with `request`, which is emptied. Unless the job is a cell, no
 * further request follows. False if the job has ended instead. */
bool job_execute(struct job *job, struct buffer *request, uint32_t flags);

/* The same for a builtin, with the variables of the job's request. Takes over `words`, the verb and
 * the operands. The outputs wait for job_announce(). */
bool job_execute_builtin(struct job *job, json_t *words);
void job_announce(struct job *job);

/* Starts its time anew. */
void job_renew_deadline(struct job *job);

bool job_is_backlogged(const struct job *job);

/* Ends it with a refusal. */
void job_refuse(struct job *job, enum problem problem, const char *message);

/* Ends it, unless the sandbox has failed. `done` is NULL if its process has ended first. */
void job_finish(struct job *job, const struct part_done *done);

/* Turns a job's answer into a refusal, for an errno that the guest gave. */
void answer_failure(json_t *answer, int number, const char *format, ...) PRINTF(3, 4);

/* A path of the guest's as a client gave it, made absolute. To be freed. */
char *guest_path(const struct sandbox *sandbox, const char *given);

/* The same for a job. As in E2B, a served job of root's starts from /root. */
char *job_path(const struct job *job, const char *given);

/* The strings of `first`, which may be NULL, and then "NAME=VALUE" for each field of the "env" of
 * the job's request. The list is one allocation. */
char **job_variables(const struct job *job, char *const *first);

/* For its process. */

void job_on_part(struct job *job, const struct part *part, const char *data);
void job_on_output(struct job *job, unsigned stream, const char *data, size_t size);
bool job_is_behind(const struct job *job, unsigned stream);
