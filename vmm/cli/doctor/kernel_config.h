/* Compares a kernel's .config with what a guest needs, for "mvbox doctor". */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Each of these is a list of strings. */
struct config_review {
    json_t *missing;  /* "CONFIG_X=y (why)", without which a sandbox does not work */
    json_t *weakened; /* the lines of mvbox's own hardening that it does not have */
};

bool kernel_config_review(const char *path, struct config_review *review, struct error *error);
