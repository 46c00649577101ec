#include "worker/terminal.h"

#include "worker/escape_filter.h"
#include "worker/relay.h"

static bool filter(void *state, const char *data, size_t size, struct buffer *out)
{
    escape_filter_pass(state, data, size, out);
    return true;
}

void terminal_attach(struct link *link, uint32_t operation, int output, int errors)
{
    relay_attach(link, operation, STREAM_STDOUT, output, filter,
                 must(calloc(1, sizeof(struct escape_filter))));
    /* A terminal has one output. The bytes of a second could land within a sequence of the first,
     * and turn that into another, so the channel for errors is refused. */
    link_attach_fd(link, operation, STREAM_STDERR, false, errors);
    link_reset(link, operation, STREAM_STDERR);
}
