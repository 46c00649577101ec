/* The state of the server's HTTP process, which has one thread and one loop. It starts no VM and
 * reads nothing from a guest: each sandbox has a broker for that. Every byte of a request is
 * hostile, and so is all that a broker passes on. */
#pragma once

#include "e2b/keys.h"
#include "e2b/sandboxes.h"

struct server {
    struct loop loop;
    struct launcher launcher;
    struct watch launcher_exit;
    json_t *packed_limits; /* what `limits`, and those of the tenants, point into */
    struct server_limits limits;
    struct sandboxes sandboxes;
    struct watch signals;
    bool only_checks; /* it prepares all but to listen, and then ends */
    bool reloading;
    int64_t drain_deadline; /* NEVER until it drains */

    struct MHD_Daemon *daemon;
    struct watch activity;
    bool has_work;             /* libmicrohttpd must be run */
    uint64_t connection_limit; /* as many as there are descriptors for */
    struct peer *peers;
    struct request *requests;
    uint64_t peer_count, responses[6]; /* by the first digit of their status */
};

/* Listens, and sets *url, which is to be freed. No client's byte is read before http_tick(). */
bool http_open(struct server *server, char **url, struct error *error);

/* Call it after each round of the loop. Returns when to call it again. */
int64_t http_tick(struct server *server);

void http_close(struct server *server);
