/* mvbox-serve: one thread, one loop. It starts no VM and hears no guest: each sandbox has a keeper
 * for that. Every byte of a request is hostile, and so is all that a keeper passes on. */
#pragma once

#include "e2b/fleet.h"
#include "e2b/keys.h"

struct server {
    struct loop loop;
    struct command_line command_line;
    char key_hash[KEY_HASH_TEXT]; /* of KEY_VARIABLE, or empty */
    struct config *config;
    struct fleet fleet;
    struct watch signals;
    bool reloading;
    int64_t drain_deadline; /* NEVER until it drains */

    struct MHD_Daemon *daemon;
    struct watch activity;
    bool has_work; /* the daemon is to be run */
    struct peer *peers;
    struct request *requests;
    uint64_t peer_count, responses[6]; /* by the first digit of their status */
};

/* Listens, and says where. */
bool daemon_open(struct server *server, struct error *error);

/* Call it after each round of the loop. Returns when to call it again. */
int64_t daemon_tick(struct server *server);

void daemon_close(struct server *server);
