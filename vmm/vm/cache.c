#include "vm/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/digest.h"
#include "base/file/io.h"
#include "base/file/sparse.h"
#include "base/text.h"
#include "base/units.h"
#include "vm/arch.h"

#define SUFFIX ".snapshot"
#define KEY_BYTES 16
#define DEFAULT_LIMIT (2 * GIB)
#define LOCK_POLL_MS 100
#define ABANDONED_SECONDS 3600
#define CHECK_SECONDS 3600
/* Every snapshot gets this modification time. Any write changes it, which shows damage without
 * reading the file. A snapshot's access time is the time of its last use. */
#define SEALED 1000000000

void cache_find_folder(char path[PATH_MAX])
{
    static const struct {
        const char *variable, *suffix;
    } places[] = {{"MVBOX_CACHE", ""}, {"XDG_CACHE_HOME", "/mvbox"}, {"HOME", "/.cache/mvbox"}};
    *path = '\0';
    for (size_t i = 0; i < COUNT(places) && !*path; i++) {
        const char *value = getenv(places[i].variable);
        if (value && *value)
            snprintf(path, PATH_MAX, "%s%s", value, places[i].suffix);
    }
}

int cache_open_folder(struct error *error)
{
    char path[PATH_MAX];
    cache_find_folder(path);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && io_make_folders(path, 0700))
        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        error_set(error, ERROR_HOST, errno, "set MVBOX_CACHE to a folder; cannot use '%s'", path);
    return fd;
}

/* Reading an image at every start would take longer than booting it. A file's ctime cannot be set
 * back, so its metadata is enough to tell its versions apart. */
static void hash_file(struct digest *hash, int fd, const char *path)
{
    struct stat status = {0};
    fstatat(fd, path, &status, AT_EMPTY_PATH);
    const uint64_t facts[] = {(uint64_t)status.st_size, (uint64_t)status.st_mtim.tv_sec,
                              (uint64_t)status.st_mtim.tv_nsec, (uint64_t)status.st_ctim.tv_sec,
                              (uint64_t)status.st_ctim.tv_nsec};
    digest_add(hash, facts, sizeof facts);
}

/* The processor's model is enough to keep hosts that share a cache apart. The monitor
 * compares all of its features before it restores. */
static void make_name(struct cache *cache, const struct resources *resources, bool warm)
{
    const struct settings *settings = &resources->settings;
    const uint64_t machine[] = {arch_processor_model(), settings->accel, settings->cpus,
                                settings->memory, geteuid()};

    struct digest hash;
    digest_begin(&hash);
    digest_add(&hash, machine, sizeof machine);
    hash_file(&hash, resources->kernel, "");
    hash_file(&hash, resources->initramfs, "");
    hash_file(&hash, resources->image.fd, "");
    hash_file(&hash, AT_FDCWD, "/proc/self/exe");
    hash_file(&hash, AT_FDCWD,
              SUPERVISOR_PATH(resources->supervisor, settings->accel == ACCEL_EMULATED
                                                         ? PATH_HOST_INITRAMFS
                                                         : PATH_MONITOR));
    if (settings->owner)
        digest_add(&hash, settings->owner, strlen(settings->owner) + 1);
    autofree char *preloading = warm ? must(json_dumps(resources->image.settings, 0)) : NULL;
    if (preloading)
        digest_add(&hash, preloading, strlen(preloading));

    char key[DIGEST_TEXT];
    digest_text(&hash, key);
    snprintf(cache->name, sizeof cache->name, "%.*s" SUFFIX, 2 * KEY_BYTES, key);
}

static bool read_limit(uint64_t *limit, struct error *error)
{
    const char *text = getenv("MVBOX_CACHE_LIMIT");
    *limit = DEFAULT_LIMIT;
    return !text || !*text || units_parse_size(text, limit) ||
           fail_as(error, ERROR_USAGE, "MVBOX_CACHE_LIMIT is '%s': give a size such as 2G", text);
}

bool cache_open(struct cache *cache, const struct resources *resources, bool warm,
                struct error *error)
{
    cache->folder = read_limit(&cache->limit, error) ? cache_open_folder(error) : -1;
    make_name(cache, resources, warm);
    return cache->folder >= 0;
}

void cache_close(struct cache *cache)
{
    close_fd(&cache->folder);
}

int cache_find(struct cache *cache)
{
    autoclose int fd =
        openat(cache->folder, cache->name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    /* Whoever can write a snapshot chooses what runs in the guest. */
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_uid != geteuid() || status.st_mtim.tv_sec != SEALED)
        return -1;
    cache->check_is_due = status.st_atim.tv_sec / CHECK_SECONDS != time(NULL) / CHECK_SECONDS;
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    return take_fd(&fd);
}

bool cache_holds(const struct cache *cache, int fd)
{
    struct stat named, open;
    return fstatat(cache->folder, cache->name, &named, 0) == 0 && fstat(fd, &open) == 0 &&
           named.st_dev == open.st_dev && named.st_ino == open.st_ino;
}

int cache_lock(const struct cache *cache, struct supervisor *supervisor, int64_t deadline,
               struct error *error)
{
    /* Each name locks its own byte of one shared file, so that no lock file has to be removed. */
    char digits[8] = "";
    memcpy(digits, cache->name, sizeof digits - 1);
    struct flock lock = {.l_type = F_WRLCK, .l_start = strtol(digits, NULL, 16), .l_len = 1};
    autoclose int fd =
        openat(cache->folder, "lock", O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    while (fd < 0 || fcntl(fd, F_OFD_SETLK, &lock) < 0) {
        if (fd < 0 || errno != EAGAIN || now_ms() >= deadline) {
            error_set(error, ERROR_HOST, errno, "cannot lock the cache");
            return -1;
        }
        if (!supervisor_step(supervisor, now_ms() + LOCK_POLL_MS, error))
            return -1;
    }
    return take_fd(&fd);
}

static bool is_snapshot(const char *name)
{
    size_t digits = strspn(name, "0123456789abcdef");
    return digits == 2 * (size_t)KEY_BYTES && strcmp(name + digits, SUFFIX) == 0;
}

struct digesting {
    struct supervisor *supervisor;
    struct digest digest;
};

static bool add_pages(void *owner, uint64_t offset, const char *data, size_t size)
{
    struct digesting *digesting = owner;
    if (digesting->supervisor)
        loop_once(&digesting->supervisor->loop, 0);
    for (uint64_t page = offset; page < offset + size; page += PAGE) {
        digest_add(&digesting->digest, &page, sizeof page);
        digest_add(&digesting->digest, data + (page - offset), MIN(PAGE, offset + size - page));
    }
    return true;
}

/* Hashes the first `size` bytes. Pages of zeros are left out, so that it does not matter which of
 * them are holes. Saves name their snapshot by this digest, so it must not change. A broker gives
 * its `supervisor`, to keep answering "mvbox ps" and signals meanwhile. */
static bool compute_digest(struct supervisor *supervisor, int fd, uint64_t size,
                           uint8_t bytes[DIGEST_SIZE])
{
    struct digesting digesting = {supervisor};
    digest_begin(&digesting.digest);
    bool is_read = sparse_walk(fd, size, add_pages, &digesting);
    digest_bytes(&digesting.digest, bytes);
    return is_read;
}

/* The digest is in a last page of its own, which the monitor does not look at. */
static bool append_digest(struct supervisor *supervisor, int fd)
{
    uint8_t page[PAGE] = {0};
    uint64_t size;
    if (!io_size(fd, &size))
        return false;
    size = align_up(size, PAGE);
    return io_write_at(fd, page, sizeof page, size) && compute_digest(supervisor, fd, size, page) &&
           io_write_at(fd, page, DIGEST_SIZE, size);
}

bool cache_read_digest(int fd, char text[DIGEST_TEXT])
{
    uint8_t bytes[DIGEST_SIZE];
    uint64_t size;
    if (!io_size(fd, &size) || !io_read_at(fd, bytes, sizeof bytes, size - PAGE))
        return false;
    text_hex(text, bytes, sizeof bytes);
    return true;
}

static bool has_right_digest(int fd)
{
    uint8_t kept[DIGEST_SIZE], found[DIGEST_SIZE];
    uint64_t size;
    return io_size(fd, &size) && size >= PAGE && size % PAGE == 0 &&
           io_read_at(fd, kept, sizeof kept, size - PAGE) &&
           compute_digest(NULL, fd, size - PAGE, found) && memcmp(kept, found, sizeof kept) == 0;
}

/* Removes each snapshot whose digest is wrong, and returns their number. Unless `suspect` is -1,
 * only that file is considered. It is opened and read again, because the descriptor may be a
 * broker's trick: one with O_PATH names a sound snapshot and cannot be read. */
static unsigned remove_damaged(int suspect)
{
    struct error ignored;
    struct cache cache = {cache_open_folder(&ignored)};
    json_auto_t *names = folder_names(cache.folder);
    const char *name;
    json_t *unused;
    unsigned count = 0;
    json_object_foreach (names, name, unused) {
        autoclose int fd = is_snapshot(name) ? folder_read(cache.folder, name) : -1;
        snprintf(cache.name, sizeof cache.name, "%s", name);
        if (fd >= 0 && (suspect < 0 || cache_holds(&cache, suspect)) && !has_right_digest(fd))
            count += unlinkat(cache.folder, name, 0) == 0;
    }
    cache_close(&cache);
    return count;
}

bool cache_check(int fd)
{
    bool whole = has_right_digest(fd);
    if (!whole)
        remove_damaged(fd);
    return whole;
}

unsigned cache_check_all(void)
{
    return remove_damaged(-1);
}

struct survey {
    uint64_t bytes;
    char oldest[NAME_MAX + 1]; /* not counting the snapshot in use */
    struct timespec oldest_use;
};

static bool is_before(struct timespec a, struct timespec b)
{
    return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

/* Touches only what mvbox has made: MVBOX_CACHE may name a folder with other files in it. */
static struct survey survey(const struct cache *cache, DIR *folder)
{
    struct survey found = {0};
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        struct stat status;
        if (fstatat(cache->folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (strncmp(name, STAGED_PREFIX, strlen(STAGED_PREFIX)) == 0 &&
            status.st_ctim.tv_sec < time(NULL) - ABANDONED_SECONDS)
            unlinkat(cache->folder, name, 0);
        if (!is_snapshot(name))
            continue;
        found.bytes += (uint64_t)status.st_blocks * S_BLKSIZE;
        if (strcmp(name, cache->name) != 0 &&
            (!*found.oldest || is_before(status.st_atim, found.oldest_use))) {
            memcpy(found.oldest, name, strlen(name) + 1);
            found.oldest_use = status.st_atim;
        }
    }
    return found;
}

/* A VM that runs from a removed snapshot keeps it until the VM ends. */
static void trim(const struct cache *cache)
{
    int fd = openat(cache->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return;
    struct survey found;
    do
        found = survey(cache, folder);
    while (found.bytes > cache->limit && *found.oldest &&
           unlinkat(cache->folder, found.oldest, 0) == 0);
    closedir(folder);
}

bool cache_publish(const struct cache *cache, struct supervisor *supervisor, struct staged *file,
                   struct error *error)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {.tv_sec = SEALED}};
    if (!append_digest(supervisor, file->fd) || fchmod(file->fd, 0400) < 0 ||
        futimens(file->fd, times) < 0 || !staged_commit(file, cache->name, STAGED_SWAP))
        return fail_errno(error, "cannot put the snapshot into the cache");
    trim(cache);
    return true;
}
