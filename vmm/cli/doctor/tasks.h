/* The tasks of `mvbox doctor --full`. Each is a real `mvbox run`, and uses one part of the host
 * that may differ from the hosts that mvbox is tested on. */
#pragma once

#include "config/settings.h"
#include "vm/supervisor.h"

/* `detail` says how long the task took, or why it failed. */
typedef void doctor_task_done(void *owner, const char *name, bool passed, const char *detail);

/* Runs every task with the accelerator and kernel of `settings`. Their records and snapshots go
 * into a temporary folder: this sets MVBOX_HOME and MVBOX_CACHE. Fails only if it could not try
 * them all. */
bool doctor_run_tasks(struct supervisor *supervisor, const struct settings *settings,
                      doctor_task_done *on_done, void *owner, struct error *error);
