#include "vm/private_image.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "vm/cache.h"

#define COPY_STEP (16 * MIB)
#define IDENTITY_DIGITS 24

/* A copy that belongs to another user is ignored, since that user could choose what the guest runs.
 */
static int find_copy(const struct cache *cache)
{
    struct stat status;
    autoclose int fd = folder_read(cache->folder, cache->name);
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() ? take_fd(&fd) : -1;
}

/* copy_file_range() may share the blocks on disk. That is safe: each file still gets its own pages
 * in the page cache. */
static bool copy_image(const struct resources *resources, int to, struct error *error)
{
    const struct image *image = &resources->image;
    for (off_t at = 0; (uint64_t)at < image->size;) {
        errno = ENODATA;
        if (copy_file_range(image->fd, &at, to, NULL, COPY_STEP, 0) <= 0 &&
            sendfile(to, image->fd, &at, COPY_STEP) <= 0)
            return fail_errno(error, "free some space or set MVBOX_CACHE; cannot copy the image");
        if (!supervisor_step(resources->supervisor, 0, error))
            return false;
    }
    return true;
}

static void remove_other_versions(const struct cache *cache)
{
    json_auto_t *names = folder_names(cache->folder);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused)
        if (strncmp(name, cache->name, IDENTITY_DIGITS + 1) == 0)
            unlinkat(cache->folder, name, 0);
}

/* The copy is synced before it is renamed, because no later check would find it incomplete. */
static bool make_copy(const struct resources *resources, const struct cache *cache,
                      struct error *error)
{
    struct staged file;
    remove_other_versions(cache);
    if (!staged_open(&file, cache->folder, O_WRONLY, 0400))
        return fail_errno(error, "cannot create a file in the cache");
    bool made = copy_image(resources, file.fd, error) &&
                ((fdatasync(file.fd) == 0 && staged_commit(&file, cache->name, STAGED_SWAP)) ||
                 fail_errno(error, "cannot put a copy of the image into the cache"));
    staged_discard(&file);
    return made;
}

static int find_or_make_copy(const struct resources *resources, const struct cache *cache,
                             struct error *error)
{
    int fd = find_copy(cache);
    if (fd >= 0)
        return fd;
    autoclose int lock =
        cache_lock(cache, resources->supervisor, resources_build_deadline(resources), error);
    fd = lock < 0 ? -1 : find_copy(cache);
    if (fd >= 0 || lock < 0 || !make_copy(resources, cache, error))
        return fd;
    fd = find_copy(cache);
    if (fd < 0)
        error_set(error, ERROR_HOST, 0, "the cache does not keep files with their owner");
    return fd;
}

/* The name is a digest of the owner and the image's name, a dash, and a digest of the original's
 * size and ctime. Every write to the original changes its ctime, and so the name. */
static void make_name(struct cache *cache, const struct resources *resources)
{
    const struct settings *settings = &resources->settings;
    struct stat original = {0};
    struct digest digest;
    char identity[DIGEST_TEXT], version[DIGEST_TEXT];
    digest_begin(&digest);
    digest_add(&digest, settings->owner, strlen(settings->owner) + 1);
    digest_add(&digest, settings->image, strlen(settings->image));
    digest_text(&digest, identity);
    fstat(resources->image.fd, &original);
    const int64_t facts[] = {original.st_size, original.st_ctim.tv_sec, original.st_ctim.tv_nsec};
    digest_text_of((const char *)facts, sizeof facts, version);
    snprintf(cache->name, sizeof cache->name, "%.*s-%.16s.image", IDENTITY_DIGITS, identity,
             version);
}

bool private_image_open(struct resources *resources, struct error *error)
{
    struct cache cache;
    int fd = -1;
    if (cache_open(&cache, resources, false, error)) {
        make_name(&cache, resources);
        fd = find_or_make_copy(resources, &cache, error);
    }
    cache_close(&cache);
    close_fd(&resources->image.fd);
    resources->image.fd = fd;
    return fd >= 0;
}
