/* How "mvbox ps" and "mvbox kill" reach running sandboxes. Each listens on an abstract
 * socket, which disappears with its broker, so there is no list to go stale. A sandbox
 * answers only its own user and root. */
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

struct registration {
    struct watch socket;
    struct supervisor *supervisor;
    struct listing listing;
};

/* A request to end the sandbox acts as a SIGTERM would. Close `socket` to leave. */
bool registry_join(struct registration *registration, struct supervisor *supervisor,
                   const struct listing *listing, struct error *error);

/* Gets the sandboxes that answer, oldest first. The caller frees *listings. */
bool registry_list(struct listing **listings, size_t *count, struct error *error);

/* Asks a sandbox to end, and waits until it has. */
bool registry_kill(const char *id, struct error *error);
