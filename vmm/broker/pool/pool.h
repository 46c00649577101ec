/* A pool: keeps VMs that are restored, jailed and never used, and hands each to one broker. */
#pragma once

#include "config/sandbox_config.h"
#include "vm/supervisor.h"

/* Fails if sandboxes of this configuration cannot start from a pool. */
bool pool_check(const struct sandbox_config *config, struct error *error);

/* `warm` says that the VMs are from the image's warm snapshot. */
typedef void pool_announcer(const struct sandbox_config *config, bool warm);

/* Keeps config->pool.size VMs for such sandboxes, until a signal cancels that. Only the settings of
 * the VM are taken from `config`. `on_full` is called once. Fails if the pool
 * cannot be filled the first time. The VMs that have been taken outlive it. */
bool pool_run(struct supervisor *supervisor, const struct sandbox_config *config,
              pool_announcer *on_full, struct error *error);
