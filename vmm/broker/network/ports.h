/* Connections into a sandbox: from the host's ports of --publish, and from a server's clients. The
 * broker relays their bytes, counts them and searches them for decoys. It parses none. */
#pragma once

#include "base/loop.h"
#include "config/publish.h"
#include "proto/worker.h"

#define PORTS_MAX_OPEN 128
#define PORTS_MAX_ACCEPTED 100000 /* on the host's ports; this bounds the record */

struct sandbox;

struct ports {
    struct port_listener {
        struct sandbox *sandbox;
        struct watch watch;
        uint16_t guest_port;
    } listeners[MAX_PUBLICATIONS];
    size_t listener_count;
    struct port_connection *connections;
    size_t count;
    uint64_t accepted, bytes_sent;
};

/* Listens on the host's ports. Connections wait there until the first job after the setup. */
bool ports_open(struct sandbox *sandbox, struct error *error);

/* Whether the policy lets a server's clients reach that port of the guest. */
bool ports_are_granted(const struct sandbox *sandbox, uint64_t port);

/* Connects `socket`, which it owns, to a port of the guest. `early` holds what has already been
 * read from the socket, and is emptied. `client` names the other end for the record. The caller has
 * checked the grant, and that there is room. */
void ports_connect(struct sandbox *sandbox, int socket, struct dial dial, struct buffer *early,
                   const char *client);

/* Takes the guest's answers, and frees the connections that are over. */
void ports_advance(struct sandbox *sandbox);

/* After the guest's last process has ended: gives clients some seconds to take what it has sent. */
void ports_drain(struct sandbox *sandbox);

/* Ends all connections, so that no slow client holds up a pause. No other is accepted before the
 * next ports_advance(). */
void ports_cut(struct sandbox *sandbox);

/* Ends all connections, and stops listening. Safe if the ports have not been opened. */
void ports_close(struct sandbox *sandbox);
