/* The helper's own side: the process that answers the requests of proto/helper.h. */
#pragma once

#include "broker/sandbox.h"

/* `sandbox` is the helper's copy, as it was at the fork. */
_Noreturn void privileged_main(struct sandbox *sandbox, int socket);
