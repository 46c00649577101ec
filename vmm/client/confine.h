/* Confines a front end, which parses its clients' bytes, once it has a launcher. */
#pragma once

#include "base/error.h"

enum front_end {
    FRONT_END_HTTP,  /* it accepts connections on a socket that is already listening */
    FRONT_END_STDIO, /* it speaks on its standard streams, and may import the host's files */
};

/* Erases the environment, and makes the process undumpable. From now on it can read files only
 * beneath `folders`, and cannot write a file, start a program, make a connection, or signal any
 * process but its brokers. Warns if the kernel lacks Landlock. */
bool front_end_confine(enum front_end kind, const int *folders, size_t count, struct error *error);
