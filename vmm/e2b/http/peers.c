#include "e2b/http/peers.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/text.h"
#include "e2b/request.h"

#define SPARE_CONNECTIONS 16 /* accepted beyond the limit, while idle ones are being closed */
#define SPARE_DESCRIPTORS 24 /* for the server's own files, and for sandboxes */

void peer_cut(struct server *server, struct peer *peer)
{
    shutdown(peer->fd, SHUT_RDWR);
    server->peer_count -= !peer->is_cut;
    peer->is_cut = true;
    peer->deadline = NEVER;
}

int64_t peer_deadline(const struct server *server)
{
    return now_ms() + (int64_t)server->limits.request_timeout_ms;
}

/* Closes the connection that has gone longest without an admitted request, or else the newest. */
static void make_room(struct server *server)
{
    struct peer *idlest = server->peers;
    for (struct peer *peer = server->peers; peer; peer = peer->next)
        if (!peer->is_known && !peer->is_cut && peer->deadline <= idlest->deadline)
            idlest = peer;
    peer_cut(server, idlest);
}

void peers_note_connection(void *owner, struct MHD_Connection *connection, void **context,
                           enum MHD_ConnectionNotificationCode code)
{
    struct server *server = owner;
    struct peer *peer = *context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = peer = must(malloc(sizeof *peer));
        *peer = (struct peer){
            server->peers,
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
            peer_deadline(server)};
        server->peers = peer;
        if (++server->peer_count > MIN(server->limits.max_connections, server->connection_limit))
            make_room(server);
        return;
    }
    struct peer **place = &server->peers;
    while (*place != peer)
        place = &(*place)->next;
    *place = peer->next;
    server->peer_count -= !peer->is_cut;
    free(peer->target);
    free(peer);
    /* At its limit of connections or descriptors, the library stops watching the listening socket.
     * It starts again only in a later run. */
    server->has_work = true;
}

void *peers_note_target(void *owner, const char *target, struct MHD_Connection *connection)
{
    struct peer *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    (void)owner;
    free(peer->target);
    peer->target = text_copy(target ?: "", SIZE_MAX);
    return NULL;
}

const char *request_target(const struct request *request)
{
    return request->peer->target;
}

/* A connection needs a second descriptor for its call to a broker. */
uint64_t peers_limit(struct server *server)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    uint64_t wanted = server->limits.max_connections;
    uint64_t room = (MAX(files.rlim_cur, SPARE_DESCRIPTORS + 8) - SPARE_DESCRIPTORS) / 2;
    uint64_t spare = MIN(SPARE_CONNECTIONS, room / 4);
    server->connection_limit = MIN(wanted, room - spare);
    if (server->connection_limit < wanted)
        log_line("warning: there are descriptors for only %" PRIu64
                 " connections: raise the hard limit of 'ulimit -n', or lower max-connections",
                 server->connection_limit);
    return server->connection_limit + spare;
}

int64_t peers_tick(struct server *server)
{
    int64_t now = now_ms(), deadline = NEVER;
    for (struct peer *peer = server->peers; peer; peer = peer->next) {
        if (now >= peer->deadline)
            peer_cut(server, peer);
        deadline = MIN(deadline, peer->deadline);
    }
    return deadline;
}
