/* The paused sandboxes, for the commands that take a running one too. */
#pragma once

#include "broker/registry.h"

/* Sets *has to whether a paused sandbox has this name or id. */
bool paused_has(const char *key, bool *has, struct error *error);

/* Finds the running or paused sandbox that has this name, or else the one whose id begins so. After
 * a failure, `listing` is zeroed. */
bool sandbox_select(const char *selector, struct listing *listing, bool *is_paused,
                    struct error *error);

/* Resumes the sandbox if it is paused, and finds it running. */
bool paused_resume(const char *selector, struct listing *listing, struct error *error);

/* Appends a struct listing for each paused sandbox. */
bool paused_list(struct buffer *listings, struct error *error);
