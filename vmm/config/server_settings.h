/* The settings of "mvbox serve", from its flags and its configuration. docs/serve.md lists them. */
#pragma once

#include "base/json.h"
#include "config/option.h"

#define NO_LIMIT UNLIMITED
#define KEY_VARIABLE "MVBOX_API_KEY"
#define DEFAULT_TENANT "default"

/* What one tenant may have. */
struct quota {
    struct quota *next;
    json_t *name;
    json_t *keys;      /* an array of hashes, as keys_hash() makes them */
    json_t *policy;    /* a path, or NULL */
    json_t *images;    /* an object: each template's name, and its image */
    json_t *variables; /* an object: the names of those that its brokers get, besides secrets */
    uint64_t max_sandboxes, max_memory, max_lifetime_ms, max_records, max_requests;
    uint64_t pool; /* unused VMs for each of its templates */
    bool shares_pages;
    bool has_default_images;
};

struct config {
    json_t *file, *listen, *domain, *certificate, *private_key; /* strings, or NULL */
    uint64_t max_sandboxes, max_memory, max_connections, max_request, max_upload;
    uint64_t request_timeout_ms, drain_timeout_ms;
    json_t *metrics_keys;
    json_t *policy, *images, *variables; /* for the tenant of KEY_VARIABLE */
    uint64_t pool;                       /* the same */
    struct quota *quotas;
    bool only_checks;
};
