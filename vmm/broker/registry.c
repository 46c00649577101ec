#include "broker/registry.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/abstract_socket.h"
#include "base/buffer.h"
#include "proto/worker.h"

#define PREFIX "mvbox/sandbox/"
#define LISTENING " 00010000 " /* the flags of a listening socket in /proc/net/unix */
#define ANSWER_MS 2000
#define FIND_MS 30000 /* for the one sandbox that the user has named */
#define END_MS 10000

/* Each request has its own address, so the broker never has to wait for a caller's bytes. */
static const char *const prefixes[REGISTRY_REQUESTS] = {[REGISTRY_LIST] = PREFIX,
                                                        [REGISTRY_KILL] = "mvbox/kill/",
                                                        [REGISTRY_NAME] = "mvbox/name/",
                                                        [REGISTRY_CALL] = "mvbox/call/"};

/* Binds or connects a new socket. */
static int open_socket(const char *id, enum registry_request request, bool listens)
{
    char user[16] = ""; /* each has names of their own */
    char name[MAX_SANDBOX_NAME + 40];
    if (request == REGISTRY_NAME)
        snprintf(user, sizeof user, "%u/", geteuid());
    snprintf(name, sizeof name, "%s%s%.*s", prefixes[request], user, MAX_SANDBOX_NAME + 1, id);
    return listens ? abstract_listen(name) : abstract_connect(name);
}

/* Returns whether the caller was the sandbox's user or root. Any other gets no listing. */
static bool answer(const struct registration *registration, enum registry_request request)
{
    autoclose int fd =
        accept4(registration->sockets[request].fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred caller;
    if (fd < 0 || !abstract_identify_peer(fd, &caller) ||
        (caller.uid != 0 && caller.uid != geteuid()))
        return false;
    send(fd, &registration->listing, sizeof registration->listing, MSG_NOSIGNAL);
    return true;
}

static void list_ready(void *owner, short events)
{
    (void)events;
    answer(owner, REGISTRY_LIST);
}

static void kill_ready(void *owner, short events)
{
    struct registration *registration = owner;
    (void)events;
    if (answer(registration, REGISTRY_KILL))
        registration->supervisor->cancelled_by = SIGTERM;
}

static void name_ready(void *owner, short events)
{
    (void)events;
    answer(owner, REGISTRY_NAME);
}

/* A connection of the owner's, until its one message has come. */
struct caller {
    struct watch watch;
    const struct registration *registration;
};

static void caller_ready(void *owner, short events)
{
    struct caller *caller = owner;
    const struct registration *registration = caller->registration;
    struct packet packet;
    (void)events;
    if (message_receive(caller->watch.fd, &packet, true) && packet.fd_count > 0) {
        for (; packet.fd_count > CALL_MAX_FDS; packet.fd_count--)
            close(packet.fds[packet.fd_count - 1]);
        registration->on_call(registration->owner, packet.fds, packet.fd_count);
    }
    watch_close(&caller->watch);
    free(caller);
}

static void call_ready(void *owner, short events)
{
    struct registration *registration = owner;
    autoclose int fd =
        accept4(registration->sockets[REGISTRY_CALL].fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    (void)events;
    if (fd < 0 || !abstract_peer_is_same_user(fd))
        return;
    struct caller *caller = must(malloc(sizeof *caller));
    caller->registration = registration;
    watch_open(&caller->watch, &registration->supervisor->loop, take_fd(&fd), POLLIN, caller_ready,
               caller);
}

bool registry_join(struct registration *registration, struct supervisor *supervisor,
                   const struct listing *listing, struct error *error)
{
    static void (*const ready[REGISTRY_REQUESTS])(void *owner,
                                                  short events) = {[REGISTRY_LIST] = list_ready,
                                                                   [REGISTRY_KILL] = kill_ready,
                                                                   [REGISTRY_NAME] = name_ready,
                                                                   [REGISTRY_CALL] = call_ready};
    registration->supervisor = supervisor;
    registration->listing = *listing;
    for (enum registry_request request = 0; request < REGISTRY_REQUESTS; request++) {
        const char *key = request == REGISTRY_NAME ? listing->name : listing->id;
        if (!*key || (request == REGISTRY_CALL && !registration->on_call))
            continue;
        int fd = open_socket(key, request, true);
        if (fd < 0 && errno == EADDRINUSE && request == REGISTRY_NAME)
            return misused(error, "the name '%s' is taken: stop that sandbox, or choose another",
                           key);
        if (fd < 0)
            return fail_errno(error, "cannot list the sandbox for 'mvbox ps'");
        watch_open(&registration->sockets[request], &supervisor->loop, fd, POLLIN, ready[request],
                   registration);
    }
    return true;
}

void registry_leave(struct registration *registration)
{
    for (size_t i = 0; i < REGISTRY_REQUESTS; i++)
        watch_close(&registration->sockets[i]);
}

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

/* `key` is an id, or for REGISTRY_NAME a name. */
static bool ask(const char *key, enum registry_request request, int patience_ms,
                struct listing *listing)
{
    autoclose int fd = open_socket(key, request, false);
    struct ucred broker;
    if (fd < 0 || !abstract_identify_peer(fd, &broker) ||
        (geteuid() != 0 && broker.uid != geteuid()) ||
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, patience_ms) < 1 ||
        recv(fd, listing, sizeof *listing, MSG_TRUNC) != sizeof *listing)
        return false;
    if (request != REGISTRY_NAME)
        snprintf(listing->id, sizeof listing->id, "%s", key);
    TERMINATE(listing->id);
    TERMINATE(listing->image);
    TERMINATE(listing->command);
    TERMINATE(listing->tenant);
    TERMINATE(listing->name);
    TERMINATE(listing->verdict);
    listing->pid = broker.pid;
    listing->uid = broker.uid;
    return true;
}

static int compare_ages(const void *a, const void *b)
{
    const struct listing *first = a, *second = b;
    return (first->started > second->started) - (first->started < second->started);
}

static bool list_matching(const char *start, int patience_ms, struct buffer *listings,
                          struct error *error)
{
    FILE *sockets = fopen("/proc/net/unix", "re");
    if (!sockets)
        return fail_errno(error, "cannot read /proc/net/unix");
    struct listing listing;
    for (char line[512], id[ID_LENGTH + 1]; fgets(line, sizeof line, sockets);) {
        const char *name = strstr(line, " @" PREFIX);
        if (name && strstr(line, LISTENING) && sscanf(name, " @" PREFIX "%16[0-9a-f]", id) == 1 &&
            strncmp(id, start, strlen(start)) == 0 && ask(id, REGISTRY_LIST, patience_ms, &listing))
            buffer_append(listings, &listing, sizeof listing);
    }
    fclose(sockets);
    return true;
}

bool registry_list(struct buffer *listings, struct error *error)
{
    if (!list_matching("", ANSWER_MS, listings, error))
        return false;
    if (listings->size > 0)
        qsort(listings->memory, listings->size / sizeof(struct listing), sizeof(struct listing),
              compare_ages);
    return true;
}

bool registry_match(const char *start, struct buffer *listings, struct error *error)
{
    return strlen(start) >= ID_LENGTH || list_matching(start, FIND_MS, listings, error);
}

bool registry_find(const char *key, struct listing *listing)
{
    return (ask(key, REGISTRY_NAME, FIND_MS, listing) && listing->uid == geteuid()) ||
           (strlen(key) == ID_LENGTH && ask(key, REGISTRY_LIST, FIND_MS, listing));
}

bool registry_call(const struct listing *listing, const int *fds, size_t count, struct error *error)
{
    autoclose int fd = open_socket(listing->id, REGISTRY_CALL, false);
    if (fd < 0 && errno == ECONNREFUSED)
        return misused(error, "the sandbox %s has ended, or is not one of 'mvbox start'",
                       listing->id);
    /* Not even root hands its streams to a process of another user's. */
    if (fd >= 0 && !abstract_peer_is_same_user(fd))
        return misused(error, "the sandbox %s is another user's: only they can use it",
                       listing->id);
    return (fd >= 0 && message_send(fd, &(struct message){0}, NULL, 0, fds, count)) ||
           fail_errno(error, "cannot reach the sandbox %s", listing->id);
}

bool registry_kill(const char *id, struct error *error)
{
    ask(id, REGISTRY_KILL, FIND_MS, &(struct listing){0});
    for (int64_t deadline = now_ms() + END_MS; now_ms() < deadline; usleep(10000)) {
        autoclose int fd = open_socket(id, REGISTRY_LIST, false);
        if (fd < 0 && errno == ECONNREFUSED)
            return true;
    }
    return fail(error, "the sandbox %s was asked to end, and has not", id);
}
