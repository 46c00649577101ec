/* The clients' connections, and the limits on their number and their time. For http.c. */
#pragma once

#include <microhttpd.h>

#include "e2b/server.h"

/* A connection. It has a deadline of its own, since the library's timeout starts again at each
 * byte, which would let a slow client stay for ever. */
struct peer {
    struct peer *next;
    int fd;
    int64_t deadline; /* for its next request; NEVER while one is being answered */
    bool is_known;    /* its current request has a valid key, and was let in */
    bool is_cut;
    char *target; /* of its current request */
};

void peer_cut(struct server *server, struct peer *peer);

/* The deadline for a request that begins now. */
int64_t peer_deadline(const struct server *server);

/* Sets the server's `connection_limit`. Returns how many connections the library may accept. */
uint64_t peers_limit(struct server *server);

/* The library's callbacks. The second is needed because a handler gets only the decoded path, which
 * could not be forwarded. */
void peers_note_connection(void *owner, struct MHD_Connection *connection, void **context,
                           enum MHD_ConnectionNotificationCode code);
void *peers_note_target(void *owner, const char *target, struct MHD_Connection *connection);

/* Cuts those that are late. Returns when to call it again. */
int64_t peers_tick(struct server *server);
