/* Runs a builtin (proto/builtin.h) in an execution's first process, which is confined by then. */
#pragma once

#include "proto/results.h"

/* `words` are the verb and its operands. */
_Noreturn void builtin_main(char **words);

/* Writes one part to STREAM_RESULTS. */
void builtin_send(enum part_kind kind, const void *data, size_t size);
