#include "broker/pool/pool.h"

#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/abstract_socket.h"
#include "base/text.h"
#include "broker/pool/offer.h"
#include "broker/pool/standby.h"
#include "broker/start/start.h"
#include "vm/cgroup.h"

/* A VM that has been taken is replaced when its task has ended, or after this long. */
#define REFILL_DELAY_MS 500
#define RETRY_MS 5000

struct standby {
    struct standby *next;
    struct pool *pool;
    enum {
        STANDBY_STARTING,
        STANDBY_READY,
        STANDBY_RELEASED
    } state;
    pid_t pid;
    struct watch process, socket;
    struct offer offer;
    int64_t replace_at; /* once it is released: until then it counts towards the pool's size */
};

struct listening {
    struct watch watch;
    struct pool *pool;
};

struct pool {
    struct supervisor *supervisor;
    struct sandbox_config config; /* of its standbys */
    struct standby *standbys;     /* oldest first */
    char key[POOL_KEY_TEXT];
    /* For brokers that may use no cgroup, and for those whose cgroups lie where the pool's do. */
    struct listening sockets[2];
    int64_t retry_at;
    bool was_full, failed;
    struct error error;
};

/* Closing its socket ends the standby and its VM, unless a broker has that socket too. */
static void release(struct standby *standby, int64_t replace_at)
{
    if (standby->state == STANDBY_READY)
        offer_close(&standby->offer);
    watch_close(&standby->socket);
    standby->state = STANDBY_RELEASED;
    standby->replace_at = replace_at;
}

static struct standby *find(const struct pool *pool, unsigned state)
{
    struct standby *standby = pool->standbys;
    while (standby && standby->state != state)
        standby = standby->next;
    return standby;
}

static void note_failure(struct pool *pool, const struct error *error)
{
    if (pool->was_full)
        log_line("the pool lacks a VM, and will try again: %s", error->message);
    pool->retry_at = now_ms() + RETRY_MS;
    pool->failed = !pool->was_full;
    pool->error = *error;
}

/* The pool reads nothing from a broker. */
static void broker_ready(void *owner, short events)
{
    const struct listening *listening = owner;
    autoclose int broker = accept4(listening->watch.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct standby *standby = find(listening->pool, STANDBY_READY);
    (void)events;
    if (broker < 0 || !standby || !abstract_peer_is_same_user(broker))
        return;
    struct offer offer = standby->offer;
    offer.fds[POOL_FD_STANDBY] = standby->socket.fd;
    if (offer_send(broker, &offer))
        release(standby, now_ms() + REFILL_DELAY_MS);
}

static void withdraw_offers(struct pool *pool)
{
    for (size_t i = 0; i < COUNT(pool->sockets); i++)
        watch_close(&pool->sockets[i].watch);
    for (struct standby *standby; (standby = find(pool, STANDBY_READY));)
        release(standby, NEVER);
    *pool->key = '\0';
}

/* The key changes if the image or the kernel is replaced. The earlier VMs are then of no use. */
static bool listen_for(struct pool *pool, const struct pool_offer *offer, struct error *error)
{
    if (strcmp(pool->key, offer->key) == 0)
        return true;
    withdraw_offers(pool);
    for (size_t i = 0; i < (offer->cgroup_place ? COUNT(pool->sockets) : 1); i++) {
        char address[POOL_ADDRESS_TEXT];
        offer_make_address(offer->key, i ? offer->cgroup_place : 0, address);
        int fd = abstract_listen(address);
        if (fd < 0 && errno == EADDRINUSE)
            return misused(error, "a pool of such VMs is running already: end it first, and give "
                                  "one pool a larger --size");
        if (fd < 0)
            return fail_errno(error, "cannot listen for those who take the pool's VMs");
        struct listening *listening = &pool->sockets[i];
        listening->pool = pool;
        watch_open(&listening->watch, &pool->supervisor->loop, fd, POLLIN, broker_ready, listening);
    }
    memcpy(pool->key, offer->key, sizeof pool->key);
    return true;
}

static void standby_ready(void *owner, short events)
{
    struct standby *standby = owner;
    struct pool *pool = standby->pool;
    struct offer *offer = &standby->offer;
    (void)events;
    if (standby->state == STANDBY_READY) {
        note_failure(
            pool,
            &(struct error){ERROR_BUSY, "an unused one was killed; is the host short of memory?"});
        release(standby, NEVER);
    } else if (offer_receive(standby->socket.fd, offer) &&
               listen_for(pool, &offer->about, &offer->about.error)) {
        standby->state = STANDBY_READY;
        /* What "auto" has chosen is said only once. */
        pool->config.settings.accel = offer->about.accel;
    } else {
        offer_close(offer);
        note_failure(pool, &offer->about.error);
        release(standby, NEVER);
    }
}

/* A standby that is killed leaves its cgroup. That of a task is its broker's to remove. */
static void remove_cgroup(const char *id)
{
    struct cgroup cgroup;
    struct error ignored;
    cgroup_locate(&cgroup, id, &ignored);
    cgroup_remove(&cgroup);
    cgroup_close(&cgroup);
}

static void standby_exited(void *owner, short events)
{
    struct standby *standby = owner, **place = &standby->pool->standbys;
    int status = 0;
    waitpid(standby->pid, &status, 0);
    while (standby->state != STANDBY_RELEASED)
        standby_ready(standby, events);
    if (WIFSIGNALED(status) && standby->replace_at == NEVER && *standby->offer.about.id)
        remove_cgroup(standby->offer.about.id);
    while (*place != standby)
        place = &(*place)->next;
    *place = standby->next;
    watch_close(&standby->process);
    free(standby);
}

static bool add_standby(struct pool *pool, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket pair");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        standby_main(&pool->config, theirs, pool->was_full);
    int pidfd = pid < 0 ? -1 : pidfd_open(pid, 0);
    if (pidfd < 0)
        return fail_errno(error, "cannot start a process for a VM");

    struct standby **place = &pool->standbys;
    while (*place)
        place = &(*place)->next;
    struct standby *standby = *place = must(malloc(sizeof *standby));
    *standby = (struct standby){NULL, pool, STANDBY_STARTING, pid};
    struct loop *loop = &pool->supervisor->loop;
    watch_open(&standby->socket, loop, take_fd(&ours), POLLIN, standby_ready, standby);
    watch_open(&standby->process, loop, pidfd, POLLIN, standby_exited, standby);
    return true;
}

/* Starts one VM at a time, so that tasks keep most of the host. Returns when to call it again. */
static int64_t refill(struct pool *pool)
{
    int64_t now = now_ms(), next = NEVER;
    uint64_t count = 0;
    for (const struct standby *standby = pool->standbys; standby; standby = standby->next) {
        bool is_due_later = standby->state == STANDBY_RELEASED && standby->replace_at > now;
        count += standby->state != STANDBY_RELEASED || is_due_later;
        next = MIN(next, is_due_later ? standby->replace_at : NEVER);
    }
    if (count >= pool->config.pool.size || find(pool, STANDBY_STARTING))
        return next;
    struct error error;
    if (now >= pool->retry_at && !add_standby(pool, &error))
        note_failure(pool, &error);
    return pool->failed ? now : pool->retry_at > now ? pool->retry_at : next;
}

static bool is_full(const struct pool *pool)
{
    uint64_t count = 0;
    for (const struct standby *standby = pool->standbys; standby; standby = standby->next)
        count += standby->state == STANDBY_READY;
    return count == pool->config.pool.size;
}

/* Waits until the unused VMs are gone. */
static void empty(struct pool *pool)
{
    withdraw_offers(pool);
    struct standby *starting = find(pool, STANDBY_STARTING);
    if (starting) {
        kill(starting->pid, SIGTERM);
        release(starting, NEVER);
    }
    for (struct standby *standby = pool->standbys, *next; standby; standby = next) {
        next = standby->next;
        if (standby->replace_at == NEVER)
            standby_exited(standby, POLLIN);
    }
}

/* Names each field that it takes, so that nothing of a task's, and no host or tool, can reach a
 * pool. */
static struct sandbox_config make_neutral(const struct sandbox_config *config)
{
    static char *const some_command[] = {NULL};
    static const struct buffer some_cell;
    const struct settings *asked = &config->settings;
    bool served = config->program.served;
    /* Like a command, a sandbox with a setup uses no preloaded modules. */
    bool for_commands = config->pool.for_commands || config->setup;
    return (struct sandbox_config){.settings = {.image = asked->image,
                                                .kernel = asked->kernel,
                                                .owner = asked->owner,
                                                .cpus = asked->cpus,
                                                .memory = asked->memory,
                                                .disk = MIN(asked->disk, asked->memory),
                                                .pids = asked->pids,
                                                .start_timeout_ms = asked->start_timeout_ms,
                                                .accel = asked->accel,
                                                .strict = asked->strict,
                                                .pausable = asked->pausable},
                                   .program = {.command = for_commands ? some_command : NULL,
                                               .code = served ? NULL : &some_cell,
                                               .served = served,
                                               .grants_root = config->program.grants_root},
                                   .grants = no_grants,
                                   .record.tags.tenant = config->record.tags.tenant,
                                   .pool = config->pool};
}

bool pool_check(const struct sandbox_config *config, struct error *error)
{
    const char *obstacle = start_pool_obstacle(config);
    return !obstacle ||
           misused(error, "a sandbox with --%s never starts from a pool: remove that, or the pool",
                   obstacle);
}

bool pool_run(struct supervisor *supervisor, const struct sandbox_config *config,
              pool_announcer *on_full, struct error *error)
{
    static struct pool pool;
    pool = (struct pool){supervisor, make_neutral(config)};
    grants_wipe_secrets(&config->grants);
    /* Whoever can read this process's descriptors can reach into the VMs of later tasks. */
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NAME, "mvbox-pool");
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    cgroup_make_room();

    while (!pool.failed && supervisor_step(supervisor, refill(&pool), error)) {
        if (pool.was_full || !is_full(&pool))
            continue;
        pool.was_full = true;
        on_full(config, find(&pool, STANDBY_READY)->offer.about.warm);
    }
    empty(&pool);
    *error = pool.error;
    return !pool.failed;
}
