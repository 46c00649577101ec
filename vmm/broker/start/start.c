#include "broker/start/start.h"

#include "base/text.h"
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
    if (fd < 0)
        error_set(error, ERROR_HOST, 0, "the cache does not keep files with their owner and times");
    return fd;
}

/* No task has run yet, so a guest that dies here was damaged in its file. */
static bool blames_snapshot(const struct error *error)
{
    return error->code == ERROR_SNAPSHOT || error->code == ERROR_GUEST;
}

/* Returns the snapshot that the guest runs from, or -1. */
static int restore(struct sandbox *sandbox, struct cache *cache, bool warm, struct error *error)
{
    autoclose int cached = cache_find(cache);
    if (cached >= 0) {
        if (guest_start(sandbox, MONITOR_RESTORE, cached, sandbox->id, error) &&
            (!cache->check_is_due || helper_ask(sandbox, HELPER_CHECK_SNAPSHOT_LATER,
                                                &(struct helper_call){.fds = {cached}, 1}, error)))
            return take_fd(&cached);
        if (!blames_snapshot(error))
            return -1;
        guest_stop(sandbox);
    }
    autoclose int fresh = obtain(&sandbox->resources, cache, warm, cached, error);
    return fresh >= 0 && guest_start(sandbox, MONITOR_RESTORE, fresh, sandbox->id, error)
               ? take_fd(&fresh)
               : -1;
}

bool start_guest(struct sandbox *sandbox, struct error *error)
{
    const struct settings *settings = &sandbox->resources.settings;
    const struct image *image = &sandbox->resources.image;
    /* A restored guest's kernel has done its logging. */
    if (settings->cold || settings->private || settings->debug)
        return guest_start(sandbox, MONITOR_BOOT, -1, sandbox->id, error);

    bool warm = !sandbox->config->program.command && image->preload &&
                settings->memory >= image->preload_memory;
    struct cache cache;
    int snapshot = cache_open(&cache, &sandbox->resources, warm, error)
                       ? restore(sandbox, &cache, warm, error)
                       : -1;
    cache_close(&cache);
    if (snapshot >= 0) {
        sandbox->start = (struct start){true, warm, snapshot};
        return true;
    }
    if (error->code == ERROR_CANCELLED || error->code == ERROR_STRICT ||
        error->code == ERROR_USAGE || error->code == ERROR_NO_KVM)
        return false;

    /* If booting fails as well, that is the error to report. */
    struct error reason = *error;
    guest_stop(sandbox);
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

void start_close(struct start *start)
{
    if (start->from_snapshot)
        close_fd(&start->snapshot);
}
