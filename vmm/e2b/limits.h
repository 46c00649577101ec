/* The part of the configuration that the server's HTTP process works with. The launcher reads and
 * checks the whole (config.h), and passes this part on as JSON. */
#pragma once

#include "client/launcher.h"
#include "e2b/config.h"

/* The pointers of both structs lead into the JSON that they were unpacked from. */
struct server_limits {
    const char *listen, *certificate, *private_key; /* the last two may be NULL */
    const char *domain;                             /* or NULL */
    json_t *metrics_keys;                           /* an array of hashes, or null */
    json_t *tenants; /* an array, each of whose items is for limits_unpack_tenant() */
    uint64_t max_sandboxes, max_memory, max_connections, max_request, max_upload;
    uint64_t request_timeout_ms, drain_timeout_ms;
};

struct tenant_limits {
    const char *name;
    json_t *keys;      /* an array of hashes, or null */
    json_t *templates; /* an object: each template's name, and the number of its profile */
    uint64_t max_sandboxes, max_memory, max_lifetime_ms, max_records, max_requests;
    uint64_t sandbox_memory; /* of each sandbox, as the tenant's policy says */
    int pausable;            /* the same */
};

struct limits_source {
    const struct buffer *flags; /* of struct setting */
    const char *key_hash;       /* of KEY_VARIABLE, or empty */
};

/* Reads the configuration, checks each tenant's policy and images, and makes a profile for each
 * image of each tenant. Its context is a struct limits_source. */
launcher_loader limits_load;

void limits_unpack_server(struct server_limits *limits, json_t *packed);
void limits_unpack_tenant(struct tenant_limits *limits, json_t *packed);
