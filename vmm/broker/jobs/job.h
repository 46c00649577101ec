/* A job: one cell, command or operation on files. It has its own events in the record, its own
 * limits of time and output, and its own findings. */
#pragma once

#include "broker/jobs/process.h"

struct job_kind {
    const char *name;
    const char *outlet; /* what its stdout is, in a finding */
    bool interruptible; /* it is stopped by SIGINT, and killed only if that fails */
    bool is_chore;      /* the policy's limits are for the task, and do not hold for this */
    /* Gets each part but PART_DONE, as the guest sent it. */
    void (*hear)(struct job *job, uint32_t kind, const char *data, size_t size);
    /* May add to the job's last parcel, or turn it into a refusal. `done` is NULL if the process
     * ended first. */
    void (*conclude)(struct job *job, const struct part_done *done, json_t *answer);
};

struct job {
    struct job *next;
    struct keeper *keeper;
    const struct job_kind *kind;
    json_t *request;
    size_t request_size;
    struct buffer payload; /* the request's bytes until it begins; then a PART_ENTRIES */
    bool attended;         /* it stops when its caller goes */
    uint64_t number;       /* 0 until it begins */
    struct process *process;

    int64_t began_us, deadline;
    uint64_t timeout_ms, max_output;
    enum status stopped; /* why; STATUS_EXITED unless it has been */
    unsigned attempts;   /* to stop it */
    struct digest streams[STREAM_STDERR + 1];
    struct attachment input_copy;
    json_t *findings;

    json_t *notes;           /* what its kind has gathered */
    struct context *context; /* of a cell that waits for its turn */
    size_t result_size;      /* of the forms that a cell has gathered, and not yet published */
    bool has_entries;        /* an operation on files has had them */
    int32_t pid;             /* of a command, as the guest claims */
    uint64_t part_bytes, part_count;
};

/* Queues a job for the call, with a copy of the parcel; or refuses the call, and returns NULL. */
struct job *job_open(struct call *call, const struct job_kind *kind,
                     const struct rpc_message *parcel);

/* Numbers it, records `description`, which is taken over, and starts its time. */
void job_begin(struct job *job, json_t *description);

/* Has a builtin done for it, with the variables of its request. Takes over `words`, the verb and
 * the operands. False if the job has ended instead. */
bool job_start_builtin(struct job *job, json_t *words);

/* Ends it with a refusal. */
void job_refuse(struct job *job, enum problem problem, const char *message);

/* Ends it, unless the sandbox has failed. `done` is NULL if its process has ended first. */
void job_finish(struct job *job, const struct part_done *done);

/* Begins to stop it. One that has not begun ends at once. */
void job_stop(struct job *job, enum status why);

/* Sends a parcel to each call that listens to it, and takes over `head`. */
void job_tell(struct job *job, json_t *head, const char *data, size_t size);

/* For its process. */
void job_hear(struct job *job, uint32_t kind, const char *data, size_t size);
void job_pass_output(struct job *job, unsigned stream, const char *data, size_t size);
bool job_is_congested(const struct job *job);

/* Acts on the deadlines that have passed, and gives the next. */
void jobs_enforce(struct keeper *keeper);
int64_t jobs_deadline(const struct keeper *keeper);

/* Records the end of those that the sandbox's end cuts off. `whole` says that the witness has
 * told all. */
void jobs_abandon(struct keeper *keeper, bool whole);

/* Turns a job's last parcel into a refusal, for an errno that the guest gave. */
void answer_failure(json_t *answer, int number, const char *format, ...) PRINTF(3, 4);

/* A path of the guest's as a client gave it, made absolute. To be freed. */
char *guest_path(const char *given);
