#include "broker/registry.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define PREFIX "mvbox/sandbox/"
#define ANSWER_MS 2000
#define END_MS 10000

enum {
    ASK_LIST = 'l',
    ASK_KILL = 'k'
};

struct address {
    struct sockaddr_un name;
    socklen_t size;
};

static struct address address_of(const char *id)
{
    struct address address = {{.sun_family = AF_UNIX}};
    int size = snprintf(address.name.sun_path + 1, sizeof address.name.sun_path - 1, PREFIX "%.*s",
                        ID_LENGTH, id);
    address.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)size);
    return address;
}

/* SO_PASSCRED also gives the socket an address when it first sends, so that it can be answered. */
static int open_socket(void)
{
    autoclose int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ready = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0;
    return ready ? take_fd(&fd) : -1;
}

/* Receives exactly `size` bytes. There is room for the credentials alone, so the kernel
 * closes any descriptor that was sent along. */
static bool receive(int fd, void *data, size_t size, struct address *from, struct ucred *sender)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof *sender)];
    } control;
    struct msghdr message = {&from->name, sizeof from->name, &(struct iovec){data, size},
                             1,           &control,          sizeof control};
    if (recvmsg(fd, &message, MSG_TRUNC) != (ssize_t)size ||
        message.msg_controllen < CMSG_LEN(sizeof *sender) ||
        control.header.cmsg_type != SCM_CREDENTIALS)
        return false;
    from->size = message.msg_namelen;
    memcpy(sender, control.space + CMSG_LEN(0), sizeof *sender);
    return true;
}

static void socket_ready(void *owner, short events)
{
    struct registration *registration = owner;
    struct address from;
    struct ucred sender;
    char request;
    (void)events;
    if (!receive(registration->socket.fd, &request, 1, &from, &sender))
        return;
    bool allowed = sender.uid == 0 || sender.uid == geteuid();
    if (allowed && request == ASK_KILL)
        registration->supervisor->cancelled_by = SIGTERM;
    /* Another user gets an empty answer, so that their "mvbox ps" does not wait. */
    sendto(registration->socket.fd, &registration->listing,
           allowed ? sizeof registration->listing : 0, 0, (const struct sockaddr *)&from.name,
           from.size);
}

bool registry_join(struct registration *registration, struct supervisor *supervisor,
                   const struct listing *listing, struct error *error)
{
    struct address address = address_of(listing->id);
    autoclose int fd = open_socket();
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address.name, address.size) < 0)
        return fail_errno(error, "cannot list the sandbox for 'mvbox ps'");
    *registration = (struct registration){.supervisor = supervisor, .listing = *listing};
    watch_open(&registration->socket, &supervisor->loop, take_fd(&fd), POLLIN, socket_ready,
               registration);
    return true;
}

static bool ask(const char *id, char request, struct listing *listing)
{
    autoclose int fd = open_socket();
    struct address address = address_of(id);
    struct ucred sender;
    /* Once connected, the socket receives from no other address. */
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address.name, address.size) < 0 ||
        send(fd, &request, 1, 0) < 0 || poll(&(struct pollfd){fd, POLLIN, 0}, 1, ANSWER_MS) < 1 ||
        !receive(fd, listing, sizeof *listing, &address, &sender) ||
        (geteuid() != 0 && sender.uid != geteuid()))
        return false;
    snprintf(listing->id, sizeof listing->id, "%s", id);
    listing->image[sizeof listing->image - 1] = listing->command[sizeof listing->command - 1] = 0;
    listing->tenant[MAX_TENANT] = 0;
    listing->pid = sender.pid;
    listing->uid = sender.uid;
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
        if (name && sscanf(name, " @" PREFIX "%16[0-9a-f]", id) == 1 &&
            ask(id, ASK_LIST, &(*listings)[*count]))
            *listings = must(reallocarray(*listings, ++*count + 1, sizeof **listings));
    }
    fclose(sockets);
    qsort(*listings, *count, sizeof **listings, compare_ages);
    return true;
}

bool registry_kill(const char *id, struct error *error)
{
    struct listing listing;
    if (strlen(id) != ID_LENGTH || !ask(id, ASK_KILL, &listing))
        return fail_as(error, ERROR_USAGE,
                       "no sandbox of yours has the id '%s': 'mvbox ps' lists those that run", id);
    autoclose int fd = open_socket();
    struct address address = address_of(id);
    for (int64_t deadline = now_ms() + END_MS; now_ms() < deadline; usleep(10000))
        if (connect(fd, (const struct sockaddr *)&address.name, address.size) < 0)
            return true;
    return fail(error, "the sandbox %s was asked to end, and has not", id);
}
