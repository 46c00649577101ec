/* The first process of an execution, from its fork to the program that it becomes. */
#pragma once

#include "guest/execution/confine.h"
#include "proto/frame.h"

#define EXIT_FAILED 125

/* Takes `streams` as its descriptors 0 to 4 and confines itself. It then writes one byte
 * to STREAM_RESULTS, the descriptor of its filter's listener, waits for a request, and executes
 * that. */
_Noreturn void launch_main(const int streams[STREAM_COUNT], enum identity identity);

/* Executes a program, or the runner of a `cell`. If it cannot, it says why and exits as a shell
 * would. */
_Noreturn void launch_execute(char **words, bool cell);
