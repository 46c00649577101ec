/* The tenants and their sandboxes: admission, lifetimes and quotas. */
#pragma once

#include "base/fiber.h"
#include "base/file/home.h"
#include "client/client.h"
#include "e2b/limits.h"

#define DEFAULT_LIFETIME_MS 300000
#define STARTS_NO_SANDBOX "the server is shutting down, and starts no sandbox"

/* What /metrics counts for each tenant. */
enum counter {
    COUNTER_CREATED,
    COUNTER_FAILED,
    COUNTER_REFUSED,
    COUNTER_LOST,
    COUNTER_VIOLATIONS,
    COUNTER_CELLS,
    COUNTER_COMMANDS,
    COUNTER_START_MS,
    COUNTERS,
};

/* A tenant is never freed, so that pointers to it stay valid when a reload removes it. */
struct tenant {
    struct tenant *next;
    char *name;
    struct tenant_limits limits; /* all zero once it is removed, so that it has no keys */
    uint64_t sandboxes, memory, requests, request_bytes;
    uint64_t counters[COUNTERS];
    struct fiber fiber; /* on which its requests are handled */

    json_t *snapshots; /* an object: its snapshots by their ids; see saves/snapshots.h */

    /* For record_quota.c. */
    uint64_t record_bytes;    /* of its sandboxes that have ended */
    uint64_t recounted_bytes; /* the same, as far as the recount under way has got */
    bool is_counted;          /* record_bytes includes the records from before the server's start */
    bool is_full;             /* its records have reached max-records */
};

/* Where a sandbox is with respect to its save; see saves/pausing.h. */
enum phase {
    PHASE_AWAKE,
    PHASE_PAUSING,
    PHASE_PAUSED,
    PHASE_RESUMING,
};

struct sandbox {
    struct sandbox *next;
    struct tenant *tenant;
    struct client client;
    json_t *info;        /* its latest broker's "ready" message, once it has started */
    json_t *template;    /* the name of the tenant's image that it runs */
    json_t *listing;     /* what the API says of it that never changes */
    json_t *idempotency; /* the Idempotency-Key and the request that started it, or NULL */
    json_t *samples;     /* of its use of resources, oldest first; or NULL */
    json_t *refusal;     /* why its last launch, pause or resume failed, or NULL */
    uint64_t memory, lifetime_ms;
    uint64_t record_limit;  /* while its tenant is full, the sandbox ends beyond this size */
    uint64_t checked_bytes; /* the size of its record when that was last held to the quota */
    int64_t admitted, started, deadline; /* as now_ms() gives them; `started` is 0 until it has */
    unsigned users;                      /* the requests that point to it */
    bool claimed;                        /* its creator has been sent its id */
    bool violation_counted;
    bool released; /* it has ended, and no longer counts against any limit on sandboxes */

    /* For saves/pausing.c. */
    enum phase phase;
    bool auto_pause, auto_resume;
    bool was_drained;    /* a server's shutdown paused it, and no client has asked for that */
    bool wants_resume;   /* and this server has not yet tried to resume it */
    bool outlasts_drain; /* it could not be paused when it became idle */
    uint64_t used_ms;    /* how long it had run by the time `awake_since` */
    uint64_t left_ms;    /* its lifetime once it is resumed */
    uint64_t paused_record_bytes;
    int64_t awake_since, expiry; /* as now_ms() gives them */
    unsigned resumes;
    struct rpc_stream pause_call;
};

/* A pass over all records, which measures what each tenant's take. */
struct recount {
    struct fiber fiber;
    bool is_wanted;
    int64_t not_before;
    json_t *ended; /* its keys are the sandboxes that have ended during the pass */
    int cache;     /* HOME_USAGE, or -1 */
};

struct sandboxes {
    struct loop *loop;
    struct launcher *launcher;
    const struct server_limits *limits;
    struct home home; /* only its folder of records is open */
    struct tenant *tenants;
    struct sandbox *newest; /* the others follow it, in the order of their age */
    uint64_t count, memory;
    struct recount recount;
    struct removal *removals; /* see saves/store.h */
    struct copy *copies;      /* see saves/copies.h */
    bool is_draining, drain_is_over;
};

/* Takes the tenants from `limits`, which is borrowed. The sandboxes of other tenants are ended. */
void sandboxes_configure(struct sandboxes *sandboxes, const struct server_limits *limits);

struct tenant *sandboxes_find_tenant(const struct sandboxes *sandboxes, const char *name);

/* Adds a sandbox of that template. The next tick frees it, unless it is launched or paused. */
struct sandbox *sandboxes_add(struct sandboxes *sandboxes, struct tenant *tenant, json_t *template);

/* Starts a broker for a sandbox that has none, or sets its `refusal`. `choices` is the text for
 * BROKER_FD_REQUEST. */
bool sandboxes_launch(struct sandboxes *sandboxes, struct sandbox *sandbox,
                      const struct buffer *choices);

/* The message "refused" of proto/broker.h. */
json_t *refusal_make(enum problem problem, const char *format, ...) PRINTF(2, 3);

/* Takes over `refusal`, which may be NULL. */
void sandbox_refuse(struct sandbox *sandbox, json_t *refusal);

/* The refusal for a sandbox whose broker has ended before it was ready. */
json_t *sandbox_start_refusal(const struct sandbox *sandbox);

/* Whether it has started, and either runs or can be resumed. */
static inline bool sandbox_exists(const struct sandbox *sandbox)
{
    return sandbox->started && (!sandbox->released || sandbox->phase != PHASE_AWAKE);
}

/* How long it has run, which is what max-lifetime limits. */
static inline uint64_t sandbox_age_ms(const struct sandbox *sandbox)
{
    return sandbox->used_ms +
           (sandbox->phase < PHASE_PAUSED ? (uint64_t)(now_ms() - sandbox->awake_since) : 0);
}

/* A sandbox that exists; of any tenant if that is NULL. */
struct sandbox *sandboxes_find(const struct sandboxes *sandboxes, const struct tenant *tenant,
                               const char *id);

static inline const char *sandbox_id(const struct sandbox *sandbox)
{
    return field_text(sandbox->info, "id");
}

/* Call it after each round of the loop. Returns when to call it again. */
int64_t sandboxes_tick(struct sandboxes *sandboxes);
