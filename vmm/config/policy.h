/* A policy file: settings in YAML or JSON that flags can only narrow. See docs/policy.md. */
#pragma once

#include "config/grants.h"
#include "config/option.h"

#define POLICY_VERSION 1

/* Its settings live as long as the process. A zeroed one is no policy, and bounds nothing. */
struct policy {
    const char *path;
    struct buffer settings; /* of struct setting; relative paths now start from the file's folder */
};

/* Checks the form of the file, and not yet the values. Methods and paths go to `grants`. */
bool policy_load(struct policy *policy, const char *path, struct grants *grants,
                 struct error *error);

/* Parses the policy's settings and `flags` into `options`. Fails if a flag would widen one. */
bool policy_apply(const struct policy *policy, const struct setting *flags, size_t flag_count,
                  struct options *options, struct error *error);

/* Where the path in an option's value begins; NULL if it has none. */
const char *policy_find_path(const struct option *option, const char *value);

/* Fails, with the file and the line. */
bool policy_fail(const struct policy *policy, size_t line, struct error *error, const char *format,
                 ...) PRINTF(4, 5);
