/* What both ends of a pool need: where a pool listens, and its one message. */
#pragma once

#include "proto/pool.h"

struct sandbox;

#define POOL_ADDRESS_TEXT 96

/* Two sandboxes have the same key if either can use the other's unused VM. The sandbox's cache must
 * have been named. */
void offer_make_key(const struct sandbox *sandbox, char key[POOL_KEY_TEXT]);

/* The abstract socket on which this user's brokers ask for such a VM, if their cgroups lie in
 * `cgroup_place`. */
void offer_make_address(const char *key, uint64_t cgroup_place, char address[POOL_ADDRESS_TEXT]);

/* An offer, with its descriptors. Those that it lacks are -1. */
struct offer {
    struct pool_offer about;
    int fds[POOL_FD_COUNT];
};

bool offer_send(int socket, const struct offer *offer);

/* Fails, with no descriptor open, unless the offer has a VM. It then sets offer->about.error. */
bool offer_receive(int socket, struct offer *offer);

void offer_close(struct offer *offer);
