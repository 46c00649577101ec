/* How the commands of mvbox reach running sandboxes. Each listens on abstract sockets, which
 * disappear with its broker, so there is no list to go stale. A sandbox answers only its own user
 * and root, and takes calls from its own user alone. Anyone can connect to such a socket, or bind
 * one, so each side asks the kernel who the other is. */
#pragma once

#include "base/buffer.h"
#include "config/settings.h"
#include "vm/supervisor.h"

#define ID_LENGTH 16
#define CALL_MAX_FDS 4 /* its rpc stream, and those that its request needs */

struct listing {
    char id[ID_LENGTH + 1];
    char image[64], command[128], tenant[MAX_TENANT + 1];
    uint32_t cpus;
    uint64_t memory;
    int64_t started; /* in seconds since 1970 */
    pid_t pid;       /* the broker's pid and uid, as the kernel reports them */
    uid_t uid;
    char name[MAX_SANDBOX_NAME + 1];
    char verdict[16]; /* so far; empty for a task of "mvbox run" */
    uint64_t disk;
};

enum registry_request {
    REGISTRY_LIST,
    REGISTRY_KILL,
    REGISTRY_NAME, /* as REGISTRY_LIST, under the sandbox's name */
    REGISTRY_CALL, /* the caller sends one message, with the call's descriptors */
    REGISTRY_REQUESTS,
};

struct registration {
    struct watch sockets[REGISTRY_REQUESTS];
    struct supervisor *supervisor;
    struct listing listing;
    /* Takes over the descriptors of a call. Set it before joining, or leave it NULL. */
    void (*on_call)(void *owner, const int *fds, size_t count);
    void *owner;
};

/* A request to end the sandbox acts as a SIGTERM would. Fails if the listing's name is taken. */
bool registry_join(struct registration *registration, struct supervisor *supervisor,
                   const struct listing *listing, struct error *error);

/* Safe on a zeroed registration. */
void registry_leave(struct registration *registration);

/* Fills an empty buffer with the listings of the sandboxes that answer, oldest first. */
bool registry_list(struct buffer *listings, struct error *error);

/* Appends the listings of the sandboxes whose ids are longer than `start`, and begin with it. */
bool registry_match(const char *start, struct buffer *listings, struct error *error);

/* Whether a sandbox with this name or id answers. */
bool registry_find(const char *key, struct listing *listing);

/* Asks a sandbox to end, and waits until it has. */
bool registry_kill(const char *id, struct error *error);

/* Hands the descriptors of a call to a sandbox that was found. */
bool registry_call(const struct listing *listing, const int *fds, size_t count,
                   struct error *error);
