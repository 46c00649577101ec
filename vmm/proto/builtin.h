/* A builtin is an action that the guest performs for the host, with the task's own permissions and
 * without any program of the image. A builtin is an execution under EXECUTE_RESULTS whose request
 * has the arguments BUILTIN, a verb and its operands. Paths are absolute. Each ends with PART_DONE.
 *
 *   run FOLDER PROGRAM ARG...   PART_STARTED; what the program leaves running lives on
 *   exec FOLDER PROGRAM ARG...  the same, but a program that cannot run exits as in a shell
 *   pack PATH NAME BYTES        a tree of at most so many bytes, on stdout; any complaint on stderr
 *   unpack FOLDER               takes a tree from stdin, and replaces what is in its way
 *   read PATH                   its entry, and then its bytes on stdout
 *   write PATH                  takes its bytes from stdin, and makes its folders; its entry
 *   stat PATH, mkdir PATH       its entry
 *   list PATH DEPTH             the entries beneath it
 *   move PATH DESTINATION       the new entry
 *   remove PATH                 with all that is beneath it */
#pragma once

#include "base/util.h"

#define BUILTIN "/.mvbox/builtin"
#define BUILTIN_MAX_LISTING (4 * MIB)

/* PART_ENTRIES is a series of these, each followed by its path and, for a link, its target. */
struct builtin_entry {
    int64_t size, seconds;
    uint32_t nanoseconds;
    uint32_t mode; /* for a link, that of its target if the target exists */
    uint32_t uid, gid;
    uint32_t path_size, target_size;
};
