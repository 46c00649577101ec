/* A standby: the process that restores one VM for a pool, and is its parent for as long as it
 * lives. proto/pool.h says what passes on its socket. */
#pragma once

#include "config/sandbox_config.h"

/* Call it in a new child of the pool. If it `yields`, the VM is restored at a low priority. */
_Noreturn void standby_main(const struct sandbox_config *config, int socket, bool yields);
