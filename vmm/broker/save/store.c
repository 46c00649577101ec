#include "broker/save/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/file/io.h"
#include "base/file/sparse.h"
#include "broker/registry.h"

#define MAX_MANIFEST (64 * MIB)
#define BASE_SECONDS 86400

const char *const save_kind_names[SAVE_KINDS] = {
    [SAVE_PAUSE] = "pause", [SAVE_TEMPLATE] = "template", [SAVE_FORK] = "fork"};
const char *const save_part_names[SAVE_PARTS] = {[SAVE_MEMORY] = "memory",
                                                 [SAVE_STATE] = "state.json",
                                                 [SAVE_WORKSPACE] = "workspace",
                                                 [SAVE_DISK] = "disk",
                                                 [SAVE_INPUTS] = "inputs"};

bool saves_open(struct saves *saves, bool create, struct error *error)
{
    struct home *home = &saves->home;
    saves->folder = -1;
    if (!home_open(home, create, error))
        return false;
    if (home->folder >= 0)
        saves->folder = folder_open(home->folder, HOME_SAVES, create);
    return saves->folder >= 0 || (!create && (home->folder < 0 || errno == ENOENT)) ||
           fail_errno(error, "%s; cannot open %s/" HOME_SAVES, home_remedy(errno), home->path);
}

void saves_close(struct saves *saves)
{
    close_fd(&saves->folder);
    home_close(&saves->home);
}

static void format_checksum(uint64_t hash, char text[CHECKSUM_TEXT])
{
    snprintf(text, CHECKSUM_TEXT, "%016" PRIx64, hash);
}

json_t *saves_read_manifest(int folder, const char *id, struct error *error)
{
    autoclose int fd = folder < 0 ? -1 : folder_read(folder, SAVE_MANIFEST);
    autobuffer struct buffer text = {0};
    if (fd < 0 || !buffer_read_file(&text, fd, MAX_MANIFEST)) {
        error_set(error, ERROR_INPUT, errno, "cannot read the save %s", id);
        return NULL;
    }
    size_t size = text.size - MIN(text.size, CHECKSUM_TEXT);
    char checksum[CHECKSUM_TEXT];
    format_checksum(XXH64(buffer_data(&text), size, 0), checksum);
    json_auto_t *manifest = size && !memcmp(buffer_data(&text) + size, checksum, CHECKSUM_TEXT - 1)
                                ? json_loadb(buffer_data(&text), size, 0, NULL)
                                : NULL;
    if (!field_is(manifest, "id", id))
        error_set(error, ERROR_INPUT, 0,
                  "the save %s is damaged in its " SAVE_MANIFEST ": 'mvbox kill' removes it", id);
    return field_is(manifest, "id", id) ? json_incref(manifest) : NULL;
}

bool saves_write_manifest(int folder, const json_t *manifest)
{
    autobuffer struct buffer text = {0};
    char checksum[CHECKSUM_TEXT];
    json_append(&text, manifest, 0);
    buffer_append(&text, "\n", 1);
    format_checksum(XXH64(buffer_data(&text), text.size, 0), checksum);
    checksum[CHECKSUM_TEXT - 1] = '\n';
    buffer_append(&text, checksum, sizeof checksum);
    autoclose int fd = folder_create_file(folder, SAVE_MANIFEST);
    return fd >= 0 && io_write_all(fd, buffer_data(&text), text.size);
}

json_t *saves_list(const struct saves *saves)
{
    json_auto_t *names = folder_names(saves->folder);
    json_t *list = must(json_array()), *unused;
    const char *id;
    struct error error;
    json_object_foreach (names, id, unused) {
        bool is_id = strlen(id) == ID_LENGTH && strspn(id, "0123456789abcdef") == ID_LENGTH;
        autoclose int folder = is_id ? folder_open(saves->folder, id, false) : -1;
        if (folder >= 0)
            json_push(list, saves_read_manifest(folder, id, &error)
                                ?: json_pack("{s:s, s:o}", "id", id, "damaged",
                                             json_text(error.message)));
    }
    return list;
}

static bool remove_folder(int parent, const char *name)
{
    autoclose int folder = folder_open(parent, name, false);
    json_auto_t *files = folder_names(folder);
    const char *file;
    json_t *unused;
    json_object_foreach (files, file, unused)
        unlinkat(folder, file, 0);
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

/* A save first becomes a draft, so that a kill cannot leave a part of one. It must be gone from the
 * disk before its sandbox runs, or a crash of the host could bring it back. */
bool saves_remove(const struct saves *saves, const char *name)
{
    char draft[NAME_MAX];
    snprintf(draft, sizeof draft, SAVE_DRAFT "old-%s", name);
    if (*name == '.')
        return remove_folder(saves->folder, name);
    remove_folder(saves->folder, draft);
    return renameat(saves->folder, name, saves->folder, draft) == 0 && fsync(saves->folder) == 0 &&
           remove_folder(saves->folder, draft);
}

static void remove_unused_bases(const struct saves *saves)
{
    autoclose int bases = folder_open(saves->folder, SAVE_BASES, false);
    json_auto_t *digests = folder_names(bases);
    json_auto_t *manifests = saves_list(saves);
    json_t *manifest, *unused;
    const char *digest;
    size_t index;
    json_array_foreach (manifests, index, manifest) {
        if (json_object_get(manifest, "damaged"))
            return; /* it may need any of them */
        json_object_del(digests, field_text(manifest, "image"));
        json_object_del(digests, field_text(manifest, "snapshot"));
    }
    struct stat status;
    json_object_foreach (digests, digest, unused)
        if (fstatat(bases, digest, &status, 0) == 0 && status.st_mtime < time(NULL) - BASE_SECONDS)
            remove_folder(bases, digest);
}

/* Whoever makes a draft holds a shared lock on the store, so none is in use under this one. */
void saves_tidy(const struct saves *saves)
{
    autoclose int lock = saves->folder < 0 ? -1 : folder_open(saves->folder, ".", false);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return;
    json_auto_t *names = folder_names(saves->folder);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        bool is_draft = strncmp(name, SAVE_DRAFT, strlen(SAVE_DRAFT)) == 0;
        autoclose int draft = is_draft ? folder_open(saves->folder, name, false) : -1;
        if (draft >= 0 && flock(draft, LOCK_EX | LOCK_NB) == 0)
            remove_folder(saves->folder, name);
    }
    remove_unused_bases(saves);
}

/* Each page is hashed with its place, so that it does not matter where a run was cut. */
__attribute__((nonnull)) static bool add_pages(void *hash, uint64_t offset, const char *data,
                                               size_t size)
{
    for (size_t at = 0; at < size; at += 4 * KIB)
        *(uint64_t *)hash =
            XXH64(data + at, MIN(4 * KIB, size - at), *(uint64_t *)hash + offset + at);
    return true;
}

bool saves_checksum(int fd, char text[CHECKSUM_TEXT])
{
    uint64_t hash;
    if (!io_size(fd, &hash) || !sparse_walk(fd, hash, add_pages, &hash))
        return false;
    format_checksum(hash, text);
    return true;
}

json_t *saves_stamp(int fd, bool is_linked)
{
    struct stat status = {0};
    char boot[40] = "";
    fstat(fd, &status);
    io_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    struct timespec changed = is_linked ? status.st_mtim : status.st_ctim;
    return must(json_sprintf("%.36s %ju %jd %jd.%09ld", boot, (uintmax_t)status.st_ino,
                             (intmax_t)status.st_size, (intmax_t)changed.tv_sec, changed.tv_nsec));
}

int saves_open_base(const struct saves *saves, const char *digest)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, SAVE_BASES "/%s/" SAVE_BASE_FILE, digest);
    return folder_read(saves->folder, path);
}
