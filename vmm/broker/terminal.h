/* The user's terminal, while a job of --tty has it: its size, its raw mode, and its restoration.
 * A process of its own changes the modes, and restores them however this process ends. So a
 * confined broker needs no right to change a terminal. */
#pragma once

#include "base/error.h"
#include "base/loop.h"
#include "proto/frame.h"

struct terminal {
    struct terminal_size size;
    int restorer; /* a socket to that process; valid if `has_restorer` */
    bool has_restorer;
    struct watch resizes;
    void (*on_resize)(void *owner);
    void *owner;
};

/* Unless the job's output `is_shown`, it only takes the size. The terminal must not move. */
bool terminal_open(struct terminal *terminal, struct loop *loop, bool is_shown,
                   struct error *error);

/* Enters raw mode. From then on, `on_resize` is called whenever `size` has changed. */
void terminal_begin(struct terminal *terminal, void (*on_resize)(void *owner), void *owner);

/* Returns once the terminal is restored. Safe on a zeroed one. */
void terminal_close(struct terminal *terminal);
