#include "broker/helper/secret_files.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "config/secret_file.h"

static void question_ready(void *owner, short events)
{
    struct secret_files *files = owner;
    uint32_t index = UINT32_MAX;
    (void)events;
    ssize_t size = recv(files->socket.fd, &index, sizeof index, MSG_DONTWAIT);
    const char *name = field_text(json_array_get(files->grants->secrets, index), "name");
    const char *path = grants_find_secret_file(files->grants, name);
    if (size != sizeof index || !path) {
        watch_close(&files->socket);
        return;
    }
    autowipe struct secret_text text;
    struct error error;
    size_t answer_size =
        secret_file_read(name, path, &text, &error)
            ? strlen(text.value)
            : (size_t)snprintf(text.value, sizeof text.value, "%c%s", 0, error.message);
    if (send(files->socket.fd, text.value, answer_size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        watch_close(&files->socket);
}

bool secret_files_open(struct secret_files *files, struct loop *loop, int *theirs)
{
    int ends[2];
    if (!files->grants->secret_files)
        return true;
    watch_close(&files->socket);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    watch_open(&files->socket, loop, ends[0], POLLIN, question_ready, files);
    *theirs = ends[1];
    return true;
}
