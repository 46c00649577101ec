/* The configuration that the broker sends, parsed. It is never freed, and only the values of its
 * secrets change (rotation.h), so every thread reads it without a lock. */
#pragma once

#include <jansson.h>

#include "base/matcher.h"
#include "proto/hosts/rule.h"

struct allow_rule {
    struct rule rule;
    const char *text;
    const json_t *methods, *paths; /* arrays of strings; NULL permits any */
    bool grants;                   /* if false, the rule only narrows what another one allows */
};

/* A name whose address is given by --resolve. */
struct pin {
    struct host name, address;
};

struct secret_value {
    const char *text;
    const struct secret_value *older; /* or NULL */
};

struct secret {
    struct rule rule;
    const char *name, *placeholder;
    const json_t *headers; /* an array of names; NULL permits any */
    const struct secret_value *_Atomic value;
    int file;      /* the number by which the helper knows its file, or -1 */
    bool is_stale; /* its file could not be used the last time */
};

struct config {
    json_t *document;               /* owns the strings */
    struct allow_rule *allow_rules; /* includes one for each secret's host */
    struct pin *pins;
    struct secret *secrets;
    size_t allow_rule_count, pin_count, secret_count;
    struct matcher decoys;
    const char *ca;      /* PEM certificates to trust beside the host's, or NULL */
    const char *ca_seed; /* or NULL */
    bool has_proxy;
    struct rule proxy;
    uint64_t max_connections, max_rate, max_bytes_sent;
    uid_t uid; /* 0 if not given */
    gid_t gid;
    const struct config *setup; /* the same with only the setup's rules; NULL within that one */
};

/* Reads the JSON that proto/gateway.h describes. No error message quotes a secret's value. */
bool config_load(struct config *config, int fd, struct error *error);
