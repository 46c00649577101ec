#include "worker/calls.h"

#include <string.h>

#include "worker/send.h"

#define MAX_HELD (32 * CALL_MAX_SIZE)

struct call {
    struct calls *calls;
    uint32_t operation;
    struct buffer bytes;
    bool cut_short;
    struct call *next;
};

/* The rest of a call that is too large is dropped, so that its sender still gets a reply that says
 * why. */
static bool take(void *owner, const char *data, size_t size)
{
    struct call *call = owner;
    size_t room = MIN(CALL_MAX_SIZE - call->bytes.size, MAX_HELD - call->calls->held);
    size_t taken = call->cut_short ? 0 : MIN(size, room);
    buffer_append(&call->bytes, data, taken);
    call->calls->held += taken;
    call->cut_short |= taken < size;
    return true;
}

static void closed(void *owner)
{
    struct call *call = owner, **place = &call->calls->waiting;
    while (*place)
        place = &(*place)->next;
    *place = call;
}

/* A call is a tool's name, a newline, and the request. Without the newline it names no tool. */
static void pass_on(struct call *call)
{
    struct buffer *bytes = &call->bytes;
    char data[MESSAGE_MAX_DATA];
    const char *start = buffer_data(bytes);
    const char *newline = memchr(start, '\n', MIN(bytes->size, CALL_MAX_NAME + 1));
    size_t name_size = newline ? (size_t)(newline - start) : MIN(bytes->size, CALL_MAX_NAME);
    struct message message = {MESSAGE_CALL, call->operation,
                              .call = {.cut_short = call->cut_short,
                                       .named = newline && !memchr(start, '\0', name_size)}};
    char *piece = strings_add(data, start, name_size);
    call->calls->held -= bytes->size;
    buffer_consume(bytes, newline ? name_size + 1 : bytes->size);
    while (!message.call.last) {
        size_t size = MIN(bytes->size, (size_t)(data + sizeof data - piece));
        message.call.last = size == bytes->size;
        memcpy(piece, buffer_data(bytes), size);
        send_to_broker(&message, data, (size_t)(piece - data) + size);
        buffer_consume(bytes, size);
    }
    buffer_free(bytes);
    free(call);
}

void calls_tick(struct calls *calls)
{
    for (size_t i = 0; i < CALLS_AT_ONCE && calls->waiting; i++) {
        uint32_t held = calls->slots[i].operation;
        if (held && (!calls->slots[i].answered || link_has_channel(calls->link, held, STREAM_DOWN)))
            continue;
        struct call *call = calls->waiting;
        calls->waiting = call->next;
        calls->slots[i].operation = call->operation;
        calls->slots[i].answered = false;
        pass_on(call);
    }
}

void calls_receive(struct calls *calls, uint32_t operation)
{
    static const struct endpoint endpoint = {.write = take, .closed = closed};
    struct call *call = must(malloc(sizeof *call));
    *call = (struct call){calls, operation};
    calls->unanswered++;
    link_attach(calls->link, operation, STREAM_UP, &endpoint, call);
}

void calls_reply(struct calls *calls, uint32_t operation, int fd)
{
    calls->unanswered--;
    for (size_t i = 0; i < CALLS_AT_ONCE; i++)
        calls->slots[i].answered |= calls->slots[i].operation == operation;
    link_attach_fd(calls->link, operation, STREAM_DOWN, true, fd);
}
