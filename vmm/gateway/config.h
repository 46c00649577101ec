/* The broker's configuration, parsed. It never changes once it is loaded, and lasts as long
 * as the process, so every thread reads it freely. */
#pragma once

#include <jansson.h>

#include "base/matcher.h"
#include "proto/hosts/rule.h"

struct allowance {
    struct rule rule;
    const char *text;
    const json_t *methods, *paths; /* arrays of strings; NULL stands for any */
    bool grants;                   /* or else it only narrows what another allows */
};

struct pin {
    struct host name, address;
};

struct secret {
    struct rule rule;
    const char *name, *value, *placeholder;
};

struct config {
    json_t *document;             /* owns the strings */
    struct allowance *allowances; /* those of the secrets too */
    struct pin *pins;
    struct secret *secrets;
    size_t allowance_count, pin_count, secret_count;
    struct matcher decoys;
    const char *ca; /* or NULL */
    bool has_proxy;
    struct rule proxy;
    uint64_t max_connections, max_rate, max_bytes_sent;
    uid_t uid; /* 0 if not given */
    gid_t gid;
};

/* No error quotes a secret's value. */
bool config_load(struct config *config, int fd, struct error *error);
