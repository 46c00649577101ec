/* A policy file: a sandbox's settings, which flags can only narrow. See docs/policy.md. */
#pragma once

#include "config/document.h"
#include "config/grants.h"

struct options;

/* A policy lives as long as the process. */
struct policy {
    struct document file;
    struct buffer settings; /* of struct setting */
};

/* Checks the form of the file, and not yet the values. Methods, paths and headers go to `grants`.
 */
bool policy_load(struct policy *policy, const char *path, struct grants *grants,
                 struct error *error);

/* Applies the policy to options that already hold `flags`. Fails if a flag would widen it. */
bool policy_apply(const struct policy *policy, const struct buffer *flags, struct options *options,
                  struct error *error);

/* Whether a host's "paths" may have this entry. */
bool policy_is_path_prefix(const char *text);

/* Switches off each flag for a host or a tool that the policy does not have. */
void policy_drop_lapsed(const struct policy *policy, struct buffer *flags);
