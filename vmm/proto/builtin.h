/* A builtin is an action that the guest performs for the host, with the task's own permissions and
 * without any program of the image. A builtin is an execution under EXECUTE_RESULTS whose request
 * has the arguments BUILTIN, a verb and its operands. Paths are absolute. Each ends with PART_DONE.
 *
 *   run FOLDER PROGRAM ARG...   PART_STARTED; what the program leaves running lives on
 *   exec FOLDER PROGRAM ARG...  the same, but a program that cannot run exits as in a shell
 *   pack PATH NAME BYTES        a tree of at most so many bytes, on stdout; any complaint on stderr
 *   unpack FOLDER               takes a tree from stdin, and replaces what is in its way
 *   read PATH                   its entry, and then its bytes on stdout
 *   write PATH KEY=VALUE...     takes its bytes from stdin, and makes its folders; its entry. The
 *                               pairs replace its metadata. SIGINT or a failure removes the file
 *   stat PATH, mkdir PATH       its entry
 *   list PATH DEPTH             the entries beneath it
 *   move PATH DESTINATION       the new entry
 *   remove PATH                 with all that is beneath it
 *   which PROGRAM               fails unless a folder of the variable PATH has it
 *   usage PATH                  PART_USAGE, of the guest and of the file system that has PATH
 *   watch FOLDER DEEP DESCRIBE  no entries once it watches; then, for each watch_request on stdin,
 *                               an entry for each change since the last. DEEP and DESCRIBE are 0 or
 * 1 */
#pragma once

#include "base/util.h"

#define BUILTIN "/.mvbox/builtin"
#define BUILTIN_MAX_LISTING (4 * MIB)

/* A file's metadata is its extended attributes under this prefix. The limit counts each name with
 * the prefix, and each value. Both are E2B's. */
#define METADATA_PREFIX "user.e2b."
#define METADATA_MAX_SIZE (4 * KIB)

enum watch_event {
    WATCHED_NONE,
    WATCHED_CREATE,
    WATCHED_WRITE,
    WATCHED_REMOVE,
    WATCHED_RENAME, /* away from this path; the new path gets WATCHED_CREATE */
    WATCHED_CHMOD,
    WATCHED_KINDS,
};

enum watch_request {
    WATCH_POLL = 'p', /* is answered at once */
    WATCH_WAIT = 'w', /* is answered once there is a change */
};

/* PART_ENTRIES is a series of these. Each is followed by its path, by its target if it is a link,
 * and by its metadata: keys and values in turn, each with a terminator. */
struct builtin_entry {
    int64_t size, seconds;
    uint32_t nanoseconds;
    uint32_t mode; /* for a link, that of its target if that exists; 0 for a bare change */
    uint32_t uid, gid;
    uint16_t path_size, change;
    uint16_t target_size, metadata_size;
};

struct builtin_usage {
    uint64_t disk_total, disk_used;
    uint32_t memory_total_kib, memory_used_kib, cache_kib;
    uint32_t cpu_permille; /* of all processors together */
};
