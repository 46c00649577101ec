/* What a broker may ask of its helper, which is the process that keeps the privileges that the
 * broker gives up. The helper does not trust the broker. Which record, programs and folders a
 * request is about was settled when the helper was forked.
 *
 * A request is a message of worker.h with one of these types. Its answer has a helper_reply. */
#pragma once

#include "base/error.h"

enum helper_request {
    HELPER_CREATE_RECORD = 1, /* or reopen; answers its `number`, with its folder and its events */
    HELPER_SEAL_RECORD,       /* once, with a seal_request; answers the record's size as `number` */
    HELPER_START_GATEWAY,     /* with its two sockets; answers with a pidfd */
    /* Both come with the program's stdin, a socket for its program_ending, and a tool's stdout.
     * Closing that socket kills a tool. */
    HELPER_RUN_TOOL, /* with its name */
    HELPER_RUN_ALERT,
    HELPER_SEARCH_ORIGINS, /* the same for mvbox-origin, whose stdout is its answer */
    HELPER_LEND_OUT,       /* answers the `uid` and `gid` with which a worker can write in --out */
    HELPER_RECLAIM_OUT,    /* gives that folder, and all in it, back to root */
    HELPER_OPEN_RESULT,    /* answers with the --result file */
    /* Both come with a snapshot, which is taken out of the cache if it is damaged. */
    HELPER_CHECK_SNAPSHOT, /* `number` is 1 if it is */
    HELPER_CHECK_SNAPSHOT_LATER,
    HELPER_MOVE_BROKER, /* into the sandbox's cgroup, after the answer */

    /* For a sandbox that may be saved. One of the first two says what its VM was restored from. */
    HELPER_HOLD_SNAPSHOT, /* with it */
    HELPER_HOLD_NO_SNAPSHOT,
    HELPER_BEGIN_SAVE,  /* with a save_kind; answers the quota's room, with the file for the memory
                         */
    HELPER_ADD_TO_SAVE, /* with a save_part, and the file to copy */
    HELPER_COMMIT_SAVE, /* with a summary in JSON; answers its `id`, and its size as `number` */
    HELPER_DROP_SAVE,
    HELPER_RELEASE_SAVE, /* that the sandbox has started from; a resumed one's is removed */
    HELPER_REQUESTS,
};

struct helper_reply {
    bool done;
    struct error error; /* unless it is done */
    uint64_t number;
    uint32_t uid, gid;
    char id[24];
};

struct program_ending {
    int status; /* as from wait() */
    bool timed_out;
};

#define TOOLS_MAX_RUNNING 8
#define ALERTS_MAX 16
#define ALERT_TIME_MS 10000
