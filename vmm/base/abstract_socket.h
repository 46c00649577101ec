/* Sockets in the abstract namespace, which disappear with the process that listens. Anyone can bind
 * a name there, or connect to one, so each side must ask the kernel who the other is. */
#pragma once

#include <sys/socket.h>

#include "base/util.h"

/* Each returns a SOCK_SEQPACKET socket that does not block, or -1 with errno. */
int abstract_listen(const char *name);
int abstract_connect(const char *name);

bool abstract_identify_peer(int fd, struct ucred *peer);
bool abstract_peer_is_same_user(int fd);
