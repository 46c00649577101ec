/* One call from the command line to a sandbox of "mvbox start". proto/broker.h has the requests. */
#pragma once

#include "broker/registry.h"
#include "proto/rpc.h"

struct remote {
    struct supervisor supervisor;
    struct listing listing;
    struct rpc_stream stream;
    struct rpc_message answer; /* valid until the next request */
};

/* Finds the sandbox that the user has named. The remote must not move. */
bool remote_open(struct remote *remote, const char *selector, struct error *error);

/* Begins a call, and takes over `request`. If that is NULL, it has failed for some text that is not
 * UTF-8. `data` may be NULL. The descriptors are borrowed. */
bool remote_request(struct remote *remote, json_t *request, const struct buffer *data,
                    const int *fds, size_t fd_count, struct error *error);

/* Runs the loop until the call has its `answer`, and fails if that is a refusal. The first signal
 * is passed on as a cancellation, and a second one ends the wait. */
bool remote_await(struct remote *remote, struct error *error);

/* Prints the answer's result object if `as_json`, and otherwise its lines. Returns its exit status.
 */
int remote_report(const struct remote *remote, bool as_json);

/* Reports an error in the same way. */
int remote_fail(const struct remote *remote, const struct error *error, bool as_json);
