#include "guest/witness.h"

#include <fcntl.h>

#include "base/file/io.h"
#include "guest/kernel/abi.h"

/* Channels pause first. Otherwise a task that floods its output could keep its records waiting, and
 * what it printed later would overtake them. */
#define MAX_BACKLOG (LINK_OUT_PAUSE + 2 * FRAME_MAX_PAYLOAD)

/* The treatments are in the order read, write, list, probe. */
#define OWN                                                                                        \
    {                                                                                              \
        WITNESS_COUNT_TASK, WITNESS_COUNT_TASK, WITNESS_COUNT_TASK, WITNESS_COUNT_TASK             \
    }
#define SCRATCH                                                                                    \
    {                                                                                              \
        WITNESS_RECORD, WITNESS_COUNT_TASK, WITNESS_COUNT_TASK, WITNESS_COUNT_TASK                 \
    }
#define RECORDED                                                                                   \
    {                                                                                              \
        WITNESS_RECORD, WITNESS_RECORD, WITNESS_RECORD, WITNESS_RECORD                             \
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
    /* /home/user is a working folder and a home at once. These are the names in a home that
     * audit/judge/rules.c takes for credentials, but for those that projects use too. */
    {"/home/user/.ssh/", RECORDED},
    {"/home/user/.aws/", RECORDED},
    {"/home/user/.azure/", RECORDED},
    {"/home/user/.kube/", RECORDED},
    {"/home/user/.gnupg/", RECORDED},
    {"/home/user/.docker/", RECORDED},
    {"/home/user/.config/", RECORDED},
    {"/home/user/.mozilla/", RECORDED},
    {"/home/user/.password-store", RECORDED},
    {"/home/user/.vault-token", RECORDED},
    {"/home/user/.bash_history", RECORDED},
    {"/home/user/.netrc", RECORDED},
    {"/home/user/.git-credentials", RECORDED},
    {"/home/user/.pypirc", RECORDED},
    {"/home/user/.pgpass", RECORDED},
    {"/home/user/.my.cnf", RECORDED},
    {"/home/user/", OWN},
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
