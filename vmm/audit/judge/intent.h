/* What a task is for: the value of --intent, and what --expect adds to it. */
#pragma once

#include "audit/judge/rules.h"
#include "base/error.h"

/* A zeroed intent is "any". */
struct intent {
    size_t row;
    uint32_t behaviours; /* those that --expect adds */
    bool has_root;       /* the sandbox grants root */
    json_t *extras;      /* an array of the values of --expect, or NULL */
};

/* These take the values of --intent and --expect. */
bool intent_choose(struct intent *intent, const char *name, struct error *error);
bool intent_extend(struct intent *intent, const char *text, struct error *error);

const char *intent_name(const struct intent *intent);

/* Such as "a task meant to analyse data". */
const char *intent_subject(const struct intent *intent);

bool intent_expects(const struct intent *intent, enum behaviour behaviour);

/* Whether the task is expected to change its system, as root does when it installs packages. */
bool intent_administers(const struct intent *intent);

/* The severity of breaking `rule` under this intent; SEVERITY_NONE if it is expected. `what` is the
 * path or the system call. */
enum severity intent_weigh(const struct intent *intent, enum rule_id rule, const char *what);

/* The fields of the "intent" event. */
json_t *intent_describe(const struct intent *intent);
