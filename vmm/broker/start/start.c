#include "broker/start/start.h"

#include "base/text.h"
#include "broker/pool/take.h"
#include "broker/start/builder.h"

/* Returns a snapshot other than `rejected`: one that another process has built in the
 * meantime, or else a new one. */
static int obtain(const struct resources *resources, struct cache *cache, bool warm, int rejected,
                  struct error *error)
{
    autoclose int lock =
        cache_lock(cache, resources->supervisor, resources_build_deadline(resources), error);
    if (lock < 0)
        return -1;
    int fd = rejected >= 0 && cache_holds(cache, rejected) ? -1 : cache_find(cache);
    if (fd >= 0)
        return fd;
    if (warm && isatty(STDERR_FILENO))
        log_line("preparing a snapshot with the image's modules loaded; later runs start from it");
    if (!builder_build(resources, cache, warm, error))
        return -1;
    fd = cache_find(cache);
    cache->check_is_due = false;
    if (fd < 0)
        error_set(error, ERROR_HOST, 0, "the cache does not keep files with their owner and times");
    return fd;
}

/* No task has run yet, so a guest that dies here was damaged in its file. */
static bool blames_snapshot(const struct error *error)
{
    return error->code == ERROR_SNAPSHOT || error->code == ERROR_GUEST;
}

/* Returns the option that rules out a snapshot, or NULL. A restored guest's kernel has done its
 * logging, and a guest mounts its disk as it boots. */
static const char *must_boot(const struct settings *settings)
{
    return settings->cold                           ? "cold"
           : settings->private                      ? "private"
           : settings->debug                        ? "debug"
           : settings->disk_backing == BACKING_HOST ? "disk-backing host"
                                                    : NULL;
}

const char *start_pool_obstacle(const struct sandbox_config *config)
{
    return must_boot(&config->settings);
}

static bool wants_warm(const struct sandbox *sandbox)
{
    const struct image *image = &sandbox->resources.image;
    /* The warm interpreter has given up root for good, and a setup may install other versions of
     * the modules that it has loaded. */
    return !sandbox->config->program.command && !sandbox->config->program.grants_root &&
           !sandbox->config->setup && image->preload &&
           sandbox->resources.settings.memory >= image->preload_memory;
}

static bool open_cache(struct sandbox *sandbox, struct error *error)
{
    struct start *start = &sandbox->start;
    if (!start->has_cache)
        start->has_cache =
            cache_open(&start->cache, &sandbox->resources, wants_warm(sandbox), error);
    return start->has_cache;
}

static void close_cache(struct start *start)
{
    if (start->has_cache)
        cache_close(&start->cache);
    start->has_cache = false;
}

/* Takes over the snapshot. */
static bool launch(struct sandbox *sandbox, int snapshot, struct error *error)
{
    struct start *start = &sandbox->start;
    start->from_snapshot = true;
    start->warm = wants_warm(sandbox);
    start->snapshot = snapshot;
    return guest_launch(sandbox, MONITOR_RESTORE, snapshot, error);
}

/* Ends a guest that has not started, and returns its snapshot, or -1. */
static int abandon(struct sandbox *sandbox)
{
    struct start *start = &sandbox->start;
    int snapshot = start->from_snapshot ? start->snapshot : -1;
    start->from_snapshot = start->from_pool = start->warm = false;
    guest_stop(sandbox);
    return snapshot;
}

static void discard(struct sandbox *sandbox)
{
    int snapshot = abandon(sandbox);
    close_fd(&snapshot);
}

void start_find(struct sandbox *sandbox)
{
    struct error ignored;
    const struct sandbox_config *config = sandbox->config;
    /* The doctor's tasks and an image's steps, which stay unconfined, need a start of their own. */
    if (!must_boot(&config->settings) && open_cache(sandbox, &ignored) &&
        !start_pool_obstacle(config) && !config->stays_unconfined)
        pool_take(sandbox);
}

void start_launch(struct sandbox *sandbox)
{
    struct start *start = &sandbox->start;
    struct error ignored;
    int cached = start->has_cache && !start->from_snapshot ? cache_find(&start->cache) : -1;
    if (cached >= 0 && !launch(sandbox, cached, &ignored))
        discard(sandbox);
}

bool start_restore(struct sandbox *sandbox, const char *name, struct error *error)
{
    struct start *start = &sandbox->start;
    if (!open_cache(sandbox, error))
        return false;
    if (start->from_pool) {
        if (guest_assign(sandbox, name, error))
            return true;
        if (error->code == ERROR_CANCELLED)
            return false;
        /* The VM may have been killed as it waited, or lack a layer that a new one would have. */
        discard(sandbox);
    }
    int cached = start->from_snapshot ? -1 : cache_find(&start->cache);
    if (cached >= 0 && !launch(sandbox, cached, error))
        return false;
    if (start->from_snapshot) {
        if (guest_assign(sandbox, name, error))
            return true;
        if (!blames_snapshot(error))
            return false;
    }
    autoclose int rejected = abandon(sandbox);
    int fresh = obtain(&sandbox->resources, &start->cache, wants_warm(sandbox), rejected, error);
    return fresh >= 0 && launch(sandbox, fresh, error) && guest_assign(sandbox, name, error);
}

bool start_guest(struct sandbox *sandbox, struct error *error)
{
    struct start *start = &sandbox->start;
    if (must_boot(&sandbox->resources.settings))
        return guest_start(sandbox, MONITOR_BOOT, -1, sandbox->id, error);

    bool restored = start_restore(sandbox, sandbox->id, error);
    close_cache(start);
    if (restored)
        return !start->cache.check_is_due ||
               helper_ask(sandbox, HELPER_CHECK_SNAPSHOT_LATER,
                          &(struct helper_call){.fds = {start->snapshot}, 1}, error);
    discard(sandbox);
    if (error->code == ERROR_CANCELLED || error->code == ERROR_STRICT ||
        error->code == ERROR_USAGE || error->code == ERROR_NO_KVM)
        return false;

    /* If booting fails as well, that is the error to report. */
    struct error reason = *error;
    if (!guest_start(sandbox, MONITOR_BOOT, -1, sandbox->id, error))
        return false;
    log_line("started without a snapshot, which is slower: %s", reason.message);
    return true;
}

bool start_check_snapshot(struct sandbox *sandbox, struct error *error)
{
    if (!sandbox->start.from_snapshot || sandbox->start.snapshot < 0)
        return true;
    autoclose int snapshot = take_fd(&sandbox->start.snapshot);
    struct helper_call call = {.fds = {snapshot}, 1};
    struct error ignored;
    return !helper_ask(sandbox, HELPER_CHECK_SNAPSHOT, &call, &ignored) || !call.reply.number ||
           fail_as(
               error, ERROR_SNAPSHOT,
               "the task ran from a snapshot whose file was damaged, and that has been removed: "
               "run the task again, and check the disk of MVBOX_CACHE");
}

void start_leave_standby(struct start *start)
{
    if (start->has_standby)
        close_fd(&start->standby);
}

void start_close(struct start *start)
{
    close_cache(start);
    if (start->from_snapshot)
        close_fd(&start->snapshot);
}
