/* The paused sandboxes, for the commands that take a running one too. */
#pragma once

#include "base/json.h"
#include "broker/registry.h"

/* Sets *manifest to that of the paused sandbox with this name, id or beginning of one, or to NULL.
 */
bool paused_find(const char *selector, json_t **manifest, struct error *error);

/* Finds the running or paused sandbox that has this name, or else the one whose id begins so. Of a
 * paused one, `listing` gets only the id. After a failure that is empty. */
bool sandbox_select(const char *selector, struct listing *listing, bool *is_paused,
                    struct error *error);

/* Resumes the sandbox if it is paused, and finds it running. */
bool paused_resume(const char *selector, struct listing *listing, struct error *error);

/* Appends a struct listing for each paused sandbox. */
bool paused_list(struct buffer *listings, struct error *error);
