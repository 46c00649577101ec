/* Signed URLs, with which someone who has no key reads or writes one path of a sandbox. The SDKs
 * make them by themselves: the signature is a SHA-256 over the path, the operation, the user, the
 * sandbox's token and perhaps an expiry. */
#pragma once

#include "e2b/request.h"

/* Returns the sandbox whose token signed the request's URL for `operation`, and sets the request's
 * key to that token's. Otherwise it refuses the request, and returns NULL. */
struct sandbox *signature_check(struct request *request, const char *operation);
