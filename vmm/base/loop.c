#include "base/loop.h"

#include <limits.h>
#include <time.h>

int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t now_ms(void)
{
    return now_us() / 1000;
}

void watch_open(struct watch *watch, struct loop *loop, int fd, short events,
                void (*ready)(void *owner, short events), void *owner)
{
    if (loop->count == loop->capacity) {
        loop->capacity = 2 * loop->capacity + 16;
        loop->watches = must(reallocarray(loop->watches, loop->capacity, sizeof(struct watch *)));
        loop->polls = must(reallocarray(loop->polls, loop->capacity, sizeof *loop->polls));
    }
    *watch = (struct watch){fd, events, ready, owner, loop, loop->count};
    loop->watches[loop->count++] = watch;
}

int watch_release(struct watch *watch)
{
    if (!watch->loop)
        return -1;
    /* The slot stays empty until the next round, so that this one can go on by index. */
    watch->loop->watches[watch->slot] = NULL;
    watch->loop = NULL;
    return take_fd(&watch->fd);
}

void watch_close(struct watch *watch)
{
    int fd = watch_release(watch);
    close_fd(&fd);
}

void loop_once(struct loop *loop, int64_t deadline)
{
    size_t count = 0;
    for (size_t i = 0; i < loop->count; i++) {
        struct watch *watch = loop->watches[i];
        if (!watch)
            continue;
        watch->slot = count;
        loop->watches[count] = watch;
        loop->polls[count++] = (struct pollfd){watch->events ? watch->fd : -1, watch->events, 0};
    }
    loop->count = count;

    int timeout = -1;
    if (deadline != NEVER) {
        int64_t left = deadline - now_ms();
        timeout = (int)MIN(MAX(left, 0), INT_MAX);
    }
    if (poll(loop->polls, count, timeout) <= 0)
        return;

    for (size_t i = 0; i < count; i++) {
        struct watch *watch = loop->watches[i];
        if (watch && watch->events && loop->polls[i].revents)
            watch->ready(watch->owner, loop->polls[i].revents);
    }
}

void loop_free(struct loop *loop)
{
    free(loop->watches);
    free(loop->polls);
    *loop = (struct loop){0};
}
