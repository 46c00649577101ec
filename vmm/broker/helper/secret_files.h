/* Answers a gateway that asks for the present value of a secret; see proto/gateway.h. The helper
 * takes only a number from the gateway, which selects one of the operator's files. */
#pragma once

#include "base/loop.h"
#include "config/grants.h"

struct secret_files {
    const struct grants *grants;
    struct watch socket;
};

/* Sets *theirs to the socket for a new gateway, which replaces any earlier one. It is left alone if
 * no secret has a file. False with errno. */
bool secret_files_open(struct secret_files *files, struct loop *loop, int *theirs);
