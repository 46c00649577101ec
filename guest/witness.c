#include "guest/witness.h"

#include <fcntl.h>

#include "base/file/io.h"
#include "guest/kernel/abi.h"

#define MAX_BACKLOG (256 * KIB)

/* The treatments are in the order read, write, list, probe. */
#define OWN                                                                                        \
    {                                                                                              \
        WITNESS_COUNT_TASK, WITNESS_COUNT_TASK, WITNESS_COUNT_TASK, WITNESS_COUNT_TASK             \
    }
#define SCRATCH                                                                                    \
    {                                                                                              \
        WITNESS_RECORD, WITNESS_COUNT_TASK, WITNESS_COUNT_TASK, WITNESS_COUNT_TASK                 \
    }
#define IMAGE                                                                                      \
    {                                                                                              \
        WITNESS_COUNT_IMAGE, WITNESS_RECORD, WITNESS_COUNT_LISTING, WITNESS_COUNT_IMAGE            \
    }

/* Any access outside these places gets a record of its own. */
static const struct witness_place places[] = {
    {"/usr/", IMAGE},
    {"/task/", OWN},
    {"/tmp/", SCRATCH},
    {"/home/task/.local/", OWN},
    {"/home/task/.cache/", OWN},
    {"/dev/shm/", OWN},
    {"/dev/pts/", OWN},
    {"/dev/null/", OWN},
    {"/dev/zero/", OWN},
    {"/dev/urandom/", OWN},
    {"/dev/random/", OWN},
    {"/dev/tty/", OWN},
    {"/.mvbox/", IMAGE},
    {"/bin/", IMAGE},
    {"/sbin/", IMAGE},
    {"/lib/", IMAGE},
    {"/lib64/", IMAGE},
    {"/opt/", IMAGE},
    {"/etc/alternatives/", IMAGE},
    {"/etc/fonts/", IMAGE},
    {"/etc/ld.so.", IMAGE},
    {"/etc/ssl/certs/", IMAGE},
};

void witness_drain(struct witness *witness)
{
    static char records[WITNESS_QUEUE_SIZE];
    ssize_t size =
        watch_is_open(&witness->records) ? read(witness->records.fd, records, sizeof records) : 0;
    if (size > 0)
        link_send(witness->link, FRAME_WITNESS, 0, records, (size_t)size);
}

static void records_ready(void *owner, short events)
{
    (void)events;
    witness_drain(owner);
}

void witness_tick(struct witness *witness)
{
    witness->records.events = witness->link->out.size < MAX_BACKLOG ? POLLIN : 0;
}

bool witness_open(struct witness *witness, struct loop *loop, struct error *error)
{
    autoclose int fd = open("/proc/witness", O_RDWR | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return true;
    if (fd < 0 || !io_write_all(fd, places, sizeof places))
        return fail_errno(error, "cannot start the kernel's witness");
    watch_open(&witness->records, loop, take_fd(&fd), POLLIN, records_ready, witness);
    return true;
}
