/* Jobs whose streams are descriptors that came with a call: those of "mvbox exec" and "mvbox cp".
 * Each has a foreground, as the job of "mvbox run" has, and is reported in the same way. */
#pragma once

#include "broker/foreground.h"
#include "broker/result/outcome.h"
#include "broker/service/calls.h"

struct exec {
    struct exec *next;
    struct sandbox *sandbox;
    struct call *call;         /* NULL once its client has gone */
    int fds[CALL_MAX_FDS - 1]; /* the client's; -1 once they are closed */
    bool wants_result, for_person;
    int64_t began_us;
    bool is_measured; /* `before` is what the VM had used when the job began */
    struct monitor_usage before;
    int64_t give_up_at; /* on a reader that takes nothing, once the job has ended */
    struct foreground foreground;
    struct capture capture;
    struct ending ending;
    struct outputs outputs;

    /* Of a copy; see copy.h. */
    bool is_copy, is_upload;
    struct download *download;
};

/* Takes the call's descriptors, among which `streams` are. Start a job with the options of the
 * foreground afterwards. */
struct exec *exec_open(struct call *call, json_t *request, struct foreground_streams streams,
                       uint64_t copy_limit);

/* Performs an "exec" request. `code` is that of a cell. */
void exec_start(struct call *call, json_t *request, const char *code, size_t size);

/* Passes on cancellations, and answers for the jobs that are over. Returns when to call it again.
 */
int64_t execs_advance(struct calls *calls);

/* How many bytes they hold for their clients. */
size_t execs_count_held(const struct calls *calls);

/* These follow jobs_abandon(). The first lets the streams and copies come to rest, while they can
 * still be recorded. The second answers, once the sandbox's ending is known. */
void execs_drain(struct calls *calls);
void execs_abandon(struct calls *calls, const char *reason);

/* The fields of the last message to a client of the command line; see proto/broker.h. */
json_t *exec_describe(const struct job_outcome *outcome, bool with_result, bool for_person);
