/* What a command was asked to do, from the defaults, a policy and the command line. The fields of
 * options that the command does not take are zero. Options live as long as the process. */
#pragma once

#include "audit/follow.h"
#include "config/command.h"
#include "config/policy.h"
#include "config/sandbox_config.h"

/* Which records or sandboxes a command is about. Each must pass every filter that is given. */
struct filter {
    json_t *sessions, *tenants, *verdicts, *rules; /* sets for filter_allows() */
    json_t *labels;       /* NULL, or an object: each name, and such a set */
    int64_t since, until; /* timestamps */
};

/* A set that was not given allows anything. `value` may be NULL. */
static inline bool filter_allows(const json_t *set, const char *value)
{
    return !set || json_object_get(set, value);
}

struct audit_options {
    const char *html, *key, *cursor;
    int64_t older_than; /* a timestamp, or INT64_MIN */
    uint64_t max_size;
    enum follow_format format;
    bool once, dry_run, only_findings, shows_all;
};

struct image_options {
    const char *ref, *id;
    json_t *preload; /* an array of modules, or NULL */
    uint64_t max_size, max_files;
    bool quiet, insecure;
};

struct mcp_options {
    json_t *folders; /* NULL, or an object whose keys are paths */
    uint64_t max_text, lifetime_ms;
};

struct review_options {
    json_t *trusted; /* NULL, or an object whose keys are paths */
    bool stat;
};

struct options {
    const struct command *command;
    struct command_line line;
    bool help, json;

    struct sandbox_config config; /* without its descriptors, and without the cell's code */
    const char *code_file, *policy_file;
    bool has_decoys;
    /* The config points into these. */
    struct policy policy;
    struct decoys decoys;
    struct buffer sources;   /* of struct pack_source */
    struct buffer variables; /* of char *, ended by NULL */

    struct filter filter;
    struct audit_options audit;
    struct image_options image;
    struct mcp_options mcp;
    struct review_options review;
    uint64_t attach, forks;
    const char *kernel_config;
    bool full;
};

/* Reads the words after the command's name. `help`, `json` and `config.result_file` are set even if
 * it fails, so that the failure can be reported in the way that was asked for. */
bool options_parse(struct options *options, const struct command *command, char **words,
                   struct error *error);

/* Reads a sandbox's options from the `settings` of proto/broker.h, which must outlive them. If they
 * `are_saved`, a host or a tool that the policy no longer has is dropped, and is no error. */
bool options_load(struct options *options, const json_t *settings, bool are_saved,
                  struct error *error);

/* Reads a policy as "mvbox run" would with no flag, but does not look for the secrets' values. */
bool options_read_policy(struct options *options, const char *path, struct error *error);

/* Fails if a secret has no usable value. Parsing and loading have checked that. */
bool options_check_secrets(const struct options *options, struct error *error);

/* Returns the sandbox's flags as such `settings`. Fails with NULL if one is not UTF-8 text. */
json_t *options_pack(const struct options *options, struct error *error);
