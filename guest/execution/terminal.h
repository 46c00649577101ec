/* The pseudo-terminal of an execution. The agent holds it, and the execution's standard input and
 * output channels lead to its master. */
#pragma once

#include "base/error.h"
#include "proto/frame.h"

/* Both are -1 if there is no terminal. The agent keeps the slave open, so that a program can close
 * its streams and open /dev/tty again. */
struct terminal {
    int master, slave;
};

bool terminal_open(struct terminal *terminal, const struct terminal_size *size,
                   struct error *error);
void terminal_resize(const struct terminal *terminal, const struct terminal_size *size);

/* The leader of the session that it controls; -1 before there is one, and once that has exited. */
pid_t terminal_leader(const struct terminal *terminal);

/* Stops further output, and closes the agent's descriptors. The terminal hangs up when the
 * channels have closed theirs. */
void terminal_close(struct terminal *terminal);

/* For a process that is about to execute a program: if its standard input is a terminal, it
 * becomes the leader of that terminal's session. */
void terminal_take_control(void);
