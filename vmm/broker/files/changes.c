#include "broker/files/changes.h"

#include "broker/execution.h"
#include "proto/request.h"

#define KEPT_OUTPUT (4 * KIB)
/* Far below what even an emulated guest manages. */
#define LEAST_BYTES_PER_MS KIB

bool changes_collect(struct sandbox *sandbox, int fd, struct error *error)
{
    /* Each name takes memory in the guest, and about as much in the archive. */
    uint64_t most = 2 * sandbox->resources->settings.memory;
    autobuffer struct buffer request = {0};
    request_write(&request, (char *[]){BUILD_PACKER, NULL}, (char *[]){NULL}, NULL, 0);
    const struct execution_plan plan = {.request = &request,
                                        .flags = EXECUTE_BUILD,
                                        .input = -1,
                                        .outputs = {fd, -1},
                                        .copy_limit = KEPT_OUTPUT,
                                        .max_output = most};
    int64_t deadline = sandbox_deadline(sandbox) + (int64_t)(most / LEAST_BYTES_PER_MS);
    struct execution execution;
    bool collected = execution_start(&execution, sandbox, &plan, error) &&
                     execution_wait(&execution, deadline, error) &&
                     execution_flush(&execution, sandbox->resources->supervisor, true, error);
    const struct buffer *said = &execution.copies[1];
    if (collected && execution.ending != ENDING_OWN)
        collected = bad_image(error, "the changes are too large for --memory, or came too slowly");
    else if (collected && (execution.exit.code || execution.exit.signal))
        collected = bad_image(error, "cannot collect the changes: %.*s%s", (int)said->size,
                              buffer_data(said), said->size ? "" : "raise --memory");
    execution_close(&execution);
    return collected;
}
