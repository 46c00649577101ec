/* A request says what an execution is to run, and travels on STREAM_REQUEST. The host writes it,
 * and the execution's first process reads it, already confined.
 *
 * A request is a header, then its arguments and its variables, each ended by a NUL, then its body.
 * The first request names a program. If that is the cell runner, a second one follows for it:
 * guest/cells/runner.py reads the same format. */
#pragma once

#include "base/buffer.h"

#define REQUEST_MAX_SIZE (16 * MIB)

/* As the first argument: the second is a folder to enter, and the program follows that. */
#define REQUEST_IN_FOLDER "/.mvbox/cd"

struct request_header {
    uint32_t argument_count, variable_count;
    uint32_t strings_size, body_size;
};

struct request {
    char **arguments, **variables; /* each ends with NULL */
};

void request_write(struct buffer *out, char *const *arguments, char *const *variables,
                   const void *body, size_t body_size);

/* Reads a request that has arguments and no body, and nothing beyond it. Its memory is
 * never freed: the reader is about to execute it. */
bool request_read(int fd, struct request *request);
