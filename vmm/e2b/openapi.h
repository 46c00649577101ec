/* openapi.json describes the server's routes, and requests are held to it: a route, a field or a
 * query parameter that it lacks is refused. So the description cannot fall behind the server. */
#pragma once

#include "e2b/request.h"

request_handler openapi_export;

/* The description of a route, or NULL. `path` is as in openapi.json. */
const json_t *openapi_find(const char *method, const char *path);

/* Refuses a request whose query or JSON body has what its operation does not describe, or a field
 * of another type. Such a field may ask for a restriction, so it is never ignored. */
void openapi_check(struct request *request);
