#include "broker/start/start.h"

#include "base/text.h"
#include "broker/start/builder.h"

/* Returns a snapshot other than `rejected`: one that another process has built in the
 * meantime, or else a new one. */
static int obtain(const struct resources *resources, const struct cache *cache, bool warm,
                  int rejected, struct error *error)
{
    autoclose int lock =
        cache_lock(cache, resources->supervisor, resources_build_deadline(resources), error);
    if (lock < 0)
        return -1;
    int fd = rejected >= 0 && cache_holds(cache, rejected) ? -1 : cache_find(cache);
    if (fd >= 0)
        return fd;
    if (warm && isatty(STDERR_FILENO))
        say("preparing a snapshot with the image's modules loaded; later runs start from it");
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

static bool restore(struct sandbox *sandbox, const struct resources *resources,
                    const struct cache *cache, const char *id, bool warm, struct error *error)
{
    autoclose int cached = cache_find(cache);
    if (cached >= 0) {
        if (sandbox_start(sandbox, resources, MONITOR_RESTORE, cached, id, error))
            return true;
        if (!blames_snapshot(error))
            return false;
        sandbox_destroy(sandbox);
    }
    autoclose int fresh = obtain(resources, cache, warm, cached, error);
    return fresh >= 0 && sandbox_start(sandbox, resources, MONITOR_RESTORE, fresh, id, error);
}

bool start_sandbox(struct sandbox *sandbox, const struct resources *resources, const char *id,
                   bool for_cell, struct start *start, struct error *error)
{
    const struct settings *settings = &resources->settings;
    const struct image *image = &resources->image;
    *sandbox = (struct sandbox){0};
    *start = (struct start){0};
    /* A restored guest's kernel has done its logging. */
    if (settings->cold || settings->private || settings->debug)
        return sandbox_start(sandbox, resources, MONITOR_BOOT, -1, id, error);

    bool warm = for_cell && image->preload && settings->memory >= image->preload_memory;
    struct cache cache;
    bool restored = cache_open(&cache, resources, warm, error) &&
                    restore(sandbox, resources, &cache, id, warm, error);
    cache_close(&cache);
    if (restored) {
        *start = (struct start){true, warm};
        return true;
    }
    if (error->code == ERROR_CANCELLED || error->code == ERROR_STRICT ||
        error->code == ERROR_USAGE || error->code == ERROR_NO_KVM)
        return false;

    /* If booting fails as well, that is the error to tell. */
    struct error reason = *error;
    sandbox_destroy(sandbox);
    if (!sandbox_start(sandbox, resources, MONITOR_BOOT, -1, id, error))
        return false;
    say("started without a snapshot, which is slower: %s", reason.message);
    return true;
}
