/* The tenants and their sandboxes: admission, lifetimes and quotas. */
#pragma once

#include "audit/lines.h"
#include "client/client.h"
#include "e2b/config.h"

/* What is counted for /metrics. */
enum tally {
    TALLY_CREATED,
    TALLY_FAILED,
    TALLY_REFUSED,
    TALLY_LOST,
    TALLY_VIOLATIONS,
    TALLY_CELLS,
    TALLY_COMMANDS,
    TALLY_START_MS,
    TALLIES,
};

/* It outlasts a reload, and also its removal by one. */
struct tenant {
    struct tenant *next;
    char *name;
    const struct quota *quota; /* NULL once it is removed */
    uint64_t sandboxes, memory, requests, request_bytes;
    uint64_t record_bytes; /* of its sandboxes that have ended */
    uint64_t tallies[TALLIES];
};

struct box {
    struct box *next;
    struct tenant *tenant;
    struct client client;
    json_t *listing; /* what the API says of it that never changes */
    uint64_t memory, lifetime_ms;
    uint64_t checked_bytes; /* the size of its record when that was last held to the quota */
    int64_t admitted, started, deadline; /* as now_ms() gives them; `started` is 0 until it has */
    unsigned users;                      /* the requests that point to it */
    bool claimed;                        /* its creator has learnt its id */
    bool violation_counted;
    bool settled; /* its end is accounted for */
};

struct fleet {
    struct loop *loop;
    const struct config *config;
    char mvbox[PATH_MAX];
    struct tenant *tenants;
    struct box *boxes; /* newest first */
    uint64_t sandboxes, memory;
    int64_t next_census;
};

/* Checks each tenant's policy, and only then makes `config` the fleet's, which borrows it. The
 * sandboxes of a tenant that it lacks are ended. */
bool fleet_configure(struct fleet *fleet, struct config *config, struct error *error);

/* Starts a sandbox, and takes over `terms`: those of proto/broker.h that a request decides.
 * NULL with an error, and the problem that it is. */
struct box *fleet_admit(struct fleet *fleet, struct tenant *tenant, json_t *terms,
                        const struct buffer *choices, enum problem *problem, struct error *error);

/* A sandbox that has started and is not yet settled; of any tenant if that is NULL. */
struct box *fleet_find(const struct fleet *fleet, const struct tenant *tenant, const char *id);

static inline const char *box_id(const struct box *box)
{
    return field_text(box->client.facts, "id");
}

uint64_t fleet_record_bytes(const struct fleet *fleet, const struct tenant *tenant);
void fleet_end_all(struct fleet *fleet, const char *reason);

/* Call it after each round of the loop. Returns when to call it again. */
int64_t fleet_tick(struct fleet *fleet);
