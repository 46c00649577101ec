/* A fiber runs a function on a stack of its own, so that a loop with one thread can do long work in
 * short slices. Nothing runs at the same time: the function is paused only where it calls
 * fiber_yield(), and must then expect that the rest of the program has moved on. */
#pragma once

#include <ucontext.h>

#include "base/buffer.h"

/* A zeroed fiber is idle. A paused one must not move. */
struct fiber {
    ucontext_t context;
    char *stack; /* NULL unless the function has begun and not returned */
    void (*function)(void *argument);
    void *argument;
};

/* Runs the fiber for one slice of a few milliseconds, or until its function returns. An idle fiber
 * calls function(argument), and a paused one goes on where it was. Fibers cannot be nested. */
void fiber_run(struct fiber *fiber, void (*function)(void *argument), void *argument);

static inline bool fiber_is_paused(const struct fiber *fiber)
{
    return fiber->stack != NULL;
}

/* Pauses the running fiber if its slice is used up. Outside a fiber it does nothing. */
void fiber_yield(void);

/* buffer_append(), which yields after each MiB. Only the fiber may use the buffer meanwhile. */
void buffer_append_paced(struct buffer *buffer, const char *data, size_t size);
