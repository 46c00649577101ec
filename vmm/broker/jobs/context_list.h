/* The list of a sandbox's contexts. E2B's clients find the default contexts of Python and
 * JavaScript there before any cell has run, so the first listing asks whether there is a Node.js.
 */
#pragma once

#include "broker/jobs/cell.h"

json_t *context_describe(const struct context *context);

/* An array: the default contexts, and then the others, oldest first. */
json_t *contexts_describe(const struct jobs *jobs);

/* The job that asks. It sets `knows_languages`, and its answer is the list. */
struct job *contexts_open_discovery(struct sandbox *sandbox, const struct job_options *options);
void contexts_discover(struct job *job);
