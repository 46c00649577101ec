/* The files that a builtin describes. As JSON they take many times their size, so they wait in the
 * job's payload as they came. */
#pragma once

#include "broker/jobs/job.h"

/* Holds a PART_ENTRY. If it `leaves` the sandbox, it is searched for decoys. */
void file_entries_hold(struct job *job, const struct part *part, const char *data, bool leaves);

/* Returns an array of those that are held, and forgets them. */
json_t *file_entries_take(struct job *job);
