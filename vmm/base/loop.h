/* Waits for descriptors and calls their owners. One thread, no timers: a caller that has
 * a deadline passes it to loop_once(). A zeroed loop is empty. */
#pragma once

#include <poll.h>

#include "base/util.h"

#define NEVER INT64_MAX

/* Milliseconds on the monotonic clock, in which all deadlines are given. */
int64_t now_ms(void);
int64_t now_us(void);

struct watch {
    int fd;
    short events; /* may be changed at any time; while 0, the descriptor is left alone */
    void (*ready)(void *owner, short events);
    void *owner;
    struct loop *loop; /* NULL unless it is being watched */
    size_t slot;
};

struct loop {
    struct watch **watches;
    struct pollfd *polls;
    size_t count, capacity;
};

/* Starts watching. The watch owns `fd`, and must not move until watch_close(). */
void watch_open(struct watch *watch, struct loop *loop, int fd, short events,
                void (*ready)(void *owner, short events), void *owner);

/* Stops watching, and returns the descriptor; -1 if it was not being watched. Safe inside
 * any callback, after which the watch may be freed. */
int watch_release(struct watch *watch);
void watch_close(struct watch *watch);

static inline bool watch_is_open(const struct watch *watch)
{
    return watch->loop != NULL;
}

/* Waits until something is ready or `deadline` has passed, and calls what is ready. */
void loop_once(struct loop *loop, int64_t deadline);
void loop_free(struct loop *loop);
