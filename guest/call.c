#include "guest/call.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file/io.h"
#include "proto/frame.h"

#define EXIT_FAILED 125

static const struct sockaddr_un address = {AF_UNIX, "\0mvbox-call"};

int call_listen(void)
{
    autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ready = fd >= 0 && bind(fd, &address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0;
    return ready ? take_fd(&fd) : -1;
}

static bool copy(int from, int to)
{
    char data[16 * KIB];
    ssize_t size;
    while ((size = read(from, data, sizeof data)) > 0)
        if (!io_write_all(to, data, (size_t)size))
            return false;
    return size == 0;
}

int call_main(int count, char **words)
{
    if (count != 2 || *words[1] == '-' || strchr(words[1], '\n')) {
        fputs("Usage: mvbox-call NAME <request\n", stderr);
        return EXIT_FAILED;
    }
    struct call_reply reply;
    autoclose int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, &address, sizeof address) < 0 || dprintf(fd, "%s\n", words[1]) < 0 ||
        !copy(STDIN_FILENO, fd) || shutdown(fd, SHUT_WR) < 0 ||
        !io_read_all(fd, &reply, sizeof reply) ||
        !copy(fd, reply.refused ? STDERR_FILENO : STDOUT_FILENO)) {
        perror("mvbox-call");
        return EXIT_FAILED;
    }
    return reply.status;
}
