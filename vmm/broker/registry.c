#include "broker/registry.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define PREFIX "mvbox/sandbox/"
#define LISTENING " 00010000 " /* the flags of a listening socket in /proc/net/unix */
#define ANSWER_MS 2000
#define END_MS 10000

/* Each request has its own address, so the broker never has to wait for a caller's bytes. */
static const char *const prefixes[REGISTRY_REQUESTS] = {
    [REGISTRY_LIST] = PREFIX, [REGISTRY_KILL] = "mvbox/kill/"};

/* Binds or connects a new socket. It is no datagram socket, with which a confined broker could
 * still send to any socket of the host by its name. */
static int open_socket(const char *id, enum registry_request request, bool listens)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s%.*s",
                          prefixes[request], ID_LENGTH, id);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    const struct sockaddr *name = (const struct sockaddr *)&address;
    autoclose int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ready = fd >= 0 && (listens ? bind(fd, name, size) == 0 && listen(fd, SOMAXCONN) == 0
                                     : connect(fd, name, size) == 0);
    return ready ? take_fd(&fd) : -1;
}

static bool identify_peer(int fd, struct ucred *peer)
{
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){sizeof *peer}) == 0;
}

/* Returns whether the caller was the sandbox's user or root. Any other gets no listing. */
static bool answer(const struct registration *registration, enum registry_request request)
{
    autoclose int fd =
        accept4(registration->sockets[request].fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred caller;
    if (fd < 0 || !identify_peer(fd, &caller) || (caller.uid != 0 && caller.uid != geteuid()))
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

bool registry_join(struct registration *registration, struct supervisor *supervisor,
                   const struct listing *listing, struct error *error)
{
    *registration = (struct registration){.supervisor = supervisor, .listing = *listing};
    for (enum registry_request request = 0; request < REGISTRY_REQUESTS; request++) {
        int fd = open_socket(listing->id, request, true);
        if (fd < 0)
            return fail_errno(error, "cannot list the sandbox for 'mvbox ps'");
        watch_open(&registration->sockets[request], &supervisor->loop, fd, POLLIN,
                   request == REGISTRY_KILL ? kill_ready : list_ready, registration);
    }
    return true;
}

void registry_leave(struct registration *registration)
{
    for (size_t i = 0; i < REGISTRY_REQUESTS; i++)
        watch_close(&registration->sockets[i]);
}

static bool ask(const char *id, enum registry_request request, struct listing *listing)
{
    autoclose int fd = open_socket(id, request, false);
    struct ucred broker;
    if (fd < 0 || !identify_peer(fd, &broker) || (geteuid() != 0 && broker.uid != geteuid()) ||
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, ANSWER_MS) < 1 ||
        recv(fd, listing, sizeof *listing, MSG_TRUNC) != sizeof *listing)
        return false;
    snprintf(listing->id, sizeof listing->id, "%s", id);
    listing->image[sizeof listing->image - 1] = listing->command[sizeof listing->command - 1] = 0;
    listing->tenant[MAX_TENANT] = 0;
    listing->pid = broker.pid;
    listing->uid = broker.uid;
    return true;
}

static int compare_ages(const void *a, const void *b)
{
    const struct listing *first = a, *second = b;
    return (first->started > second->started) - (first->started < second->started);
}

bool registry_list(struct listing **listings, size_t *count, struct error *error)
{
    FILE *sockets = fopen("/proc/net/unix", "re");
    if (!sockets)
        return fail_errno(error, "cannot read /proc/net/unix");
    *listings = must(malloc(sizeof **listings));
    *count = 0;
    for (char line[512], id[ID_LENGTH + 1]; fgets(line, sizeof line, sockets);) {
        const char *name = strstr(line, " @" PREFIX);
        if (name && strstr(line, LISTENING) && sscanf(name, " @" PREFIX "%16[0-9a-f]", id) == 1 &&
            ask(id, REGISTRY_LIST, &(*listings)[*count]))
            *listings = must(reallocarray(*listings, ++*count + 1, sizeof **listings));
    }
    fclose(sockets);
    qsort(*listings, *count, sizeof **listings, compare_ages);
    return true;
}

bool registry_kill(const char *id, struct error *error)
{
    struct listing listing;
    if (strlen(id) != ID_LENGTH || !ask(id, REGISTRY_KILL, &listing))
        return fail_as(error, ERROR_USAGE,
                       "no sandbox of yours has the id '%s': 'mvbox ps' lists those that run", id);
    for (int64_t deadline = now_ms() + END_MS; now_ms() < deadline; usleep(10000)) {
        autoclose int fd = open_socket(id, REGISTRY_LIST, false);
        if (fd < 0 && errno == ECONNREFUSED)
            return true;
    }
    return fail(error, "the sandbox %s was asked to end, and has not", id);
}
