/* How mvbox-origin is started. It searches what a task was given for the hosts and paths that its
 * findings name. It can open no file: all that it reads comes as items, each a header and its
 * bytes. The helper starts it, and only once there is such a finding.
 *
 * The first item is the request:
 *   {"subjects": ["collector.evil.example", "/run/secrets/api_key"]}
 *
 * The answer is one object, which the broker does not trust:
 *   {"subjects": [{"inputs": how many hold it, "origin": the best place, if there is one}],
 *    "unsearched": [{"input": its name, "reason": ...}], "unsearched_count": N}
 *
 * docs/evidence.md gives the fields of an origin, and the reasons. */
#pragma once

#include "base/util.h"

#define PATH_ORIGIN "libexec/mvbox/mvbox-origin"

enum origin_fd {
    ORIGIN_FD_BROKER_ITEMS, /* a file: the request, and the inputs that the broker holds */
    ORIGIN_FD_ANSWER,
    ORIGIN_FD_EVENTS =
        3, /* a pipe: those that say what the task was given, a fork's parents' too */
    ORIGIN_FD_HOST_ITEMS, /* a pipe: files of the host, as they are now */
    ORIGIN_FD_COUNT,
};

enum origin_item_kind {
    ORIGIN_REQUEST,
    ORIGIN_FILE,  /* counts as the input that has its SHA-256, and is passed over if none has */
    ORIGIN_REPLY, /* of a tool; `number` is the "call" of its event */
    ORIGIN_STDIN, /* the record's copy; `number` is that of its job, or 0 under "mvbox run" */
};

struct origin_item {
    uint64_t kind, number, size;
};

#define ORIGIN_MAX_SEARCHES 100 /* for one sandbox */
#define ORIGIN_MAX_SUBJECTS 32
#define ORIGIN_MAX_SUBJECT 1024
#define ORIGIN_MAX_ITEM (64 * MIB)
#define ORIGIN_MAX_STDIN MIB /* the record keeps no more */
#define ORIGIN_MAX_EXCERPT 240
#define ORIGIN_MAX_UNSEARCHED 10 /* that are named */
#define ORIGIN_MAX_ANSWER MIB
#define ORIGIN_CPU_SECONDS 5
#define ORIGIN_TIME_MS 30000
