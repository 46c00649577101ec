/* A broker's side of a pool. */
#pragma once

#include "base/util.h"

struct sandbox;

/* Makes a pool's VM the sandbox's guest, ready for guest_assign(), if a pool has one to offer. The
 * sandbox gets the VM's id too. Its cgroup must have been located, and not yet created. */
void pool_take(struct sandbox *sandbox);
