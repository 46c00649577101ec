/* How "mvbox ps" and "mvbox kill" reach running sandboxes. Each listens on abstract sockets, which
 * disappear with its broker, so there is no list to go stale. A sandbox answers only its own user
 * and root. */
#pragma once

#include "config/settings.h"
#include "vm/supervisor.h"

#define ID_LENGTH 16

struct listing {
    char id[ID_LENGTH + 1];
    char image[64], command[128], tenant[MAX_TENANT + 1];
    uint32_t cpus;
    uint64_t memory;
    int64_t started; /* in seconds since 1970 */
    pid_t pid;       /* the broker's pid and uid, as the kernel reports them */
    uid_t uid;
};

enum registry_request {
    REGISTRY_LIST,
    REGISTRY_KILL,
    REGISTRY_REQUESTS,
};

struct registration {
    struct watch sockets[REGISTRY_REQUESTS];
    struct supervisor *supervisor;
    struct listing listing;
};

/* A request to end the sandbox acts as a SIGTERM would. */
bool registry_join(struct registration *registration, struct supervisor *supervisor,
                   const struct listing *listing, struct error *error);

/* Safe on a zeroed registration. */
void registry_leave(struct registration *registration);

/* Gets the sandboxes that answer, oldest first. The caller frees *listings. */
bool registry_list(struct listing **listings, size_t *count, struct error *error);

/* Asks a sandbox to end, and waits until it has. */
bool registry_kill(const char *id, struct error *error);
