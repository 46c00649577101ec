/* Says in plain words what a policy grants, and where that deserves a warning. The words come from
 * the table of options. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Checks the policy, and returns the object that docs/policy.md describes; or NULL with an error.
 * `served` says that it is a tenant's, whose clients send files and give no flags. */
json_t *policy_summarize(const char *path, bool served, struct error *error);

/* Prints a summary on standard output, with `indent` before each line. */
void policy_print_summary(const json_t *summary, const char *indent);
