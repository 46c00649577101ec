/* All that a sandbox is asked to be and to do, as the options and the policy have settled it. */
#pragma once

#include "audit/judge/intent.h"
#include "base/tap.h"
#include "config/decoys.h"
#include "config/grants.h"
#include "config/option.h"
#include "config/program.h"
#include "config/record_settings.h"
#include "config/settings.h"
#include "proto/tree/pack.h"

#define DEFAULT_MAX_OUTPUT (64 * MIB)
#define TERMINAL_TIMEOUT_MS (24 * 3600 * UINT64_C(1000)) /* the default under --tty */

struct inputs {
    const struct pack_source *sources;
    size_t count;
    struct tap tap; /* sees the tree as it is sent */
    /* If set, an entry for which it is true is left out, with all that is in it. */
    bool (*omit)(void *owner, const struct walk *walk);
    void *owner;
};

struct workspace_settings {
    const char *folder;        /* or NULL */
    json_t *exclude, *include; /* NULL, or objects whose keys are globs */
};

struct pool_settings {
    uint64_t size;     /* for the process that keeps a pool */
    bool for_commands; /* its VMs are not from the warm snapshot */
    const char *name; /* or NULL. A server names its pools, so that only its own brokers use them */
};

struct sandbox_config {
    struct settings settings;
    struct program program;
    struct inputs inputs;
    struct workspace_settings workspace;
    struct grants grants;
    const char *setup; /* a shell command, or NULL */
    uint64_t setup_timeout_ms;
    struct intent intent;
    const struct decoys *decoys; /* or NULL */
    bool stops;                  /* at the first violation */
    struct record_settings record;
    const char *policy_file; /* or NULL */
    const char *out;
    bool overwrite;
    const char *result_file; /* the caller writes it afterwards; or NULL */
    /* Of "mvbox start", whose sandbox takes calls from its owner; otherwise zero. */
    const char *name;
    uint64_t lifetime_ms;
    bool timeout_is_ceiling; /* someone has set it, so no job may ask for more */
    /* Of a sandbox that may be saved. `source` is what it was configured from: the "settings" of
     * "mvbox start" with its working "folder", or a server's "request". */
    json_t *source;
    /* Of one that has started from a save: where a search for origins finds the earlier inputs.
     * "paths" are of the host. "records" are the "id" and the "size" at the fork of each sandbox
     * that this one descends from. */
    json_t *earlier_inputs;
    uint64_t save_quota, save_expiry_ms;

    uint64_t timeout_ms, max_output;
    uint64_t clip;     /* how much of each output a result keeps; 0 for all */
    bool wants_result; /* keep a copy of the output, and measure the usage */
    /* The process has other work to do afterwards, so it cannot confine itself as a broker. */
    bool stays_unconfined;
    struct pool_settings pool;
};
