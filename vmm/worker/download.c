#include "worker/download.h"

#include "worker/receiver.h"

static bool read_tree(struct unpack *unpack, struct error *error)
{
    static char data[64 * KIB];
    ssize_t size;
    while ((size = read(WORKER_FD_STREAM, data, sizeof data)) > 0)
        if (!unpack_write(unpack, data, (size_t)size, error))
            return false;
    return size == 0 ? unpack_end(unpack, error) : fail_errno(error, "cannot read the files");
}

bool download_receive(const struct packet *start, struct error *error)
{
    static struct packet path, request;
    static struct receiver receiver;
    static struct buffer reserved;
    bool is_asked = message_receive(WORKER_FD_BROKER, &path, false);
    while (is_asked && (is_asked = message_receive(WORKER_FD_BROKER, &request, false)) &&
           request.message.type == MESSAGE_RESERVE)
        buffer_append(&reserved, request.data, request.size + 1);
    if (!is_asked)
        return fail(error, "the copy was called off");
    receiver_begin(&receiver, 0, WORKER_FD_OUT, start->message.start.overwrite,
                   request.message.collect.frame.max_bytes);
    receiver.only = *start->data ? start->data : NULL;
    receiver.reserved = &reserved;
    receiver.out_path = path.data;
    receiver.autorun_policy = request.message.collect.autorun_policy;
    bool received = read_tree(&receiver.unpack, error);
    receiver_end(&receiver);
    return received;
}
