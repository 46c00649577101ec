/* The hosts that a sandbox has lost since its start: those of its setup, and those that its client
 * has given up. The gateway enforces it, and nothing opens them again. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define NARROWING_MAX_HOSTS 200

struct sandbox;

/* A zeroed one has closed nothing. A sandbox that is resumed or forked must have it before its
 * guest starts. */
struct narrowing {
    bool setup_is_over;
    json_t *hosts; /* NULL, or an array of rules: the only hosts that stay open */
};

/* Whether the sandbox has a setup that has not ended. */
bool narrowing_is_in_setup(const struct sandbox *sandbox);

/* These two return once the gateway has cut the connections, and fail the sandbox if it has not.
 * The second takes an array of rules as for --allow, or NULL for all of the policy's hosts. It
 * fails with ERROR_USAGE, and changes nothing, if one of them is not open. */
bool narrowing_end_setup(struct sandbox *sandbox, struct error *error);
bool narrowing_keep_hosts(struct sandbox *sandbox, json_t *hosts, struct error *error);

/* The command that brings a gateway up to date (proto/gateway.h); NULL if a new one needs none. */
json_t *narrowing_command(const struct sandbox *sandbox);

/* To and from JSON, for a sandbox that is saved. */
json_t *narrowing_pack(const struct narrowing *narrowing);
bool narrowing_unpack(struct narrowing *narrowing, json_t *packed, struct error *error);

void narrowing_free(struct narrowing *narrowing);
