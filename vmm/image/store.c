#include "image/store.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file/io.h"

#define CONTENT "content"
#define NAMES "names"
#define DRAFTS "drafts"
#define LINK_PREFIX "../" CONTENT "/"
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

#define PLACE(folder, name) place((char[PATH_MAX]){0}, folder, name)

static const char *place(char path[PATH_MAX], const char *folder, const char *name)
{
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return path;
}

bool store_open(struct store *store, bool create, struct error *error)
{
    static const char *const parts[] = {CONTENT, NAMES, DRAFTS};
    struct home home;
    store->folder = -1;
    bool found = home_open(&home, create, error);
    home_close(&home);
    if (!found)
        return false;
    errno = ENAMETOOLONG;
    if (snprintf(store->path, sizeof store->path, "%s/images", home.path) < (int)sizeof store->path)
        store->folder = folder_open(AT_FDCWD, store->path, create);
    bool usable = store->folder >= 0 || (errno == ENOENT && !create);
    for (size_t i = 0; usable && create && i < COUNT(parts); i++)
        usable = mkdirat(store->folder, parts[i], 0700) == 0 || errno == EEXIST;
    return usable || fail_errno(error, "cannot use the store of images, '%s'", store->path);
}

void store_close(struct store *store)
{
    close_fd(&store->folder);
}

/* Returns an object whose keys are the names in one of the store's folders. */
static json_t *read_part(const struct store *store, const char *part)
{
    autoclose int folder = folder_open(store->folder, part, false);
    json_t *names = folder_names(folder);
    return names ? names : must(json_object());
}

/* Finds the digits of the image that `text` names by its id, or by a prefix that no other has. */
static bool expand_id(const struct store *store, const char *text, char found[DIGEST_TEXT])
{
    text += strncmp(text, ID_PREFIX, strlen(ID_PREFIX)) == 0 ? strlen(ID_PREFIX) : 0;
    json_auto_t *content = strlen(text) < STORE_SHORT_ID ? NULL : read_part(store, CONTENT);
    const char *digits;
    size_t matches = 0;
    json_t *value;
    json_object_foreach (content, digits, value) {
        if (strncmp(digits, text, strlen(text)) == 0) {
            snprintf(found, DIGEST_TEXT, "%s", digits);
            matches++;
        }
    }
    errno = ENOENT;
    return matches == 1;
}

int store_find(struct store *store, const char *name)
{
    struct error unused;
    if (!store_open(store, false, &unused) || store->folder < 0) {
        errno = ENOENT;
        return -1;
    }
    flock(store->folder, LOCK_SH);
    int folder = folder_open(store->folder, PLACE(NAMES, name), false);
    if (folder >= 0 || errno != ENOENT)
        return folder;
    char digits[DIGEST_TEXT];
    return expand_id(store, name, digits)
               ? folder_open(store->folder, PLACE(CONTENT, digits), false)
               : -1;
}

bool store_check_name(const char *name, struct error *error)
{
    size_t size = strspn(name, ALPHANUMERIC "._:-");
    return (strspn(name, ALPHANUMERIC) > 0 && !name[size] && size <= STORE_MAX_NAME &&
            strncmp(name, ID_PREFIX, strlen(ID_PREFIX)) != 0) ||
           misused(error,
                   "'%.200s' cannot name an image: give up to %d letters, digits and '._:-', such "
                   "as node:22",
                   name, STORE_MAX_NAME);
}

/* Locks the store against other processes until the returned descriptor is closed. */
static int lock(const struct store *store, struct error *error)
{
    autoclose int fd = folder_open(store->folder, ".", false);
    if (fd >= 0 && flock(fd, LOCK_EX) == 0)
        return take_fd(&fd);
    error_set(error, ERROR_HOST, errno, "cannot lock the store of images, '%s'", store->path);
    return -1;
}

/* Returns an object that maps each name to the digits of its image's id. */
static json_t *read_names(const struct store *store)
{
    json_t *names = read_part(store, NAMES), *value;
    const char *name;
    json_object_foreach (names, name, value) {
        char target[sizeof LINK_PREFIX + DIGEST_TEXT] = "";
        bool valid = readlinkat(store->folder, PLACE(NAMES, name), target, sizeof target - 1) > 0;
        json_object_set_new_nocheck(names, name,
                                    json_text(valid ? target + strlen(LINK_PREFIX) : ""));
    }
    return names;
}

static bool is_named(json_t *names, const char *digits)
{
    const char *name;
    json_t *value;
    json_object_foreach (names, name, value)
        if (strcmp(json_string_value(value), digits) == 0)
            return true;
    return false;
}

static void add_row(json_t *list, const struct store *store, const char *name, const char *digits)
{
    struct stat status;
    if (fstatat(store->folder, PLACE(PLACE(CONTENT, digits), IMAGE_ROOT), &status, 0) < 0)
        return;
    size_t at = name ? 0 : json_array_size(list);
    while (name && at < json_array_size(list) &&
           strcmp(json_string_value(json_object_get(json_array_get(list, at), "name")), name) < 0)
        at++;
    json_array_insert_new(list, at,
                          json_pack("{s:s?, s:s+, s:I}", "name", name, "id", ID_PREFIX, digits,
                                    "size", (json_int_t)status.st_size));
}

json_t *store_list(const struct store *store, struct error *error)
{
    autoclose int held = store->folder < 0 ? -1 : lock(store, error);
    if (held < 0)
        return store->folder < 0 ? must(json_array()) : NULL;
    json_auto_t *names = read_names(store), *content = read_part(store, CONTENT);
    json_t *list = must(json_array()), *value;
    const char *key;
    json_object_foreach (names, key, value)
        add_row(list, store, key, json_string_value(value));
    json_object_foreach (content, key, value)
        if (!is_named(names, key))
            add_row(list, store, NULL, key);
    return list;
}

/* Returns the disk space of a tree, and with `removing` also deletes it. Follows no link. */
static uint64_t walk_tree(const char *path, bool removing)
{
    uint64_t size = 0;
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F && (!removing || entry->fts_statp->st_nlink == 1))
            size += (uint64_t)entry->fts_statp->st_blocks * S_BLKSIZE;
        if (removing && entry->fts_info != FTS_D)
            remove(entry->fts_accpath);
    }
    if (walk)
        fts_close(walk);
    return size;
}

/* Locks and returns a draft that no process is using; or -1. A new draft cannot be mistaken for
 * such a one, because it is made and locked under the store's lock. */
static int lock_abandoned(const struct store *store, const char *name)
{
    struct error unused;
    autoclose int held = lock(store, &unused);
    autoclose int folder = held < 0 ? -1 : folder_open(store->folder, PLACE(DRAFTS, name), false);
    return folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0 ? take_fd(&folder) : -1;
}

/* Deleting drafts can take long, so this does not hold the store's lock, which a starting task
 * waits for. */
static uint64_t remove_abandoned(const struct store *store)
{
    json_auto_t *drafts = read_part(store, DRAFTS);
    uint64_t freed = 0;
    const char *name;
    json_t *value;
    json_object_foreach (drafts, name, value) {
        autoclose int folder = lock_abandoned(store, name);
        if (folder >= 0)
            freed += walk_tree(PLACE(PLACE(store->path, DRAFTS), name), true);
    }
    return freed;
}

bool draft_begin(struct draft *draft, const struct store *store, struct error *error)
{
    draft->folder = -1;
    remove_abandoned(store);
    autoclose int held = lock(store, error);
    if (held < 0)
        return false;
    snprintf(draft->path, sizeof draft->path, "%s/" DRAFTS "/XXXXXX", store->path);
    if (mkdtemp(draft->path))
        draft->folder = folder_open(AT_FDCWD, draft->path, false);
    return (draft->folder >= 0 && flock(draft->folder, LOCK_EX) == 0) ||
           fail_errno(error, "cannot write to the store of images, '%s'", store->path);
}

uint64_t draft_size(const struct draft *draft)
{
    return walk_tree(draft->path, false);
}

void draft_end(struct draft *draft)
{
    if (draft->folder >= 0)
        walk_tree(draft->path, true);
    close_fd(&draft->folder);
}

/* Flushes a file to disk, so that a crash of the host cannot leave a name for half an image. */
static bool sync_file(int draft, const char *name)
{
    autoclose int fd = folder_read(draft, PLACE(DRAFT_IMAGE, name));
    return fd >= 0 && fchmod(fd, 0444) == 0 && fsync(fd) == 0;
}

bool draft_publish(const struct draft *draft, const struct store *store, const char *id,
                   const char *name, struct error *error)
{
    char target[sizeof LINK_PREFIX + DIGEST_TEXT];
    const char *digits = identity_digits(id);
    snprintf(target, sizeof target, LINK_PREFIX "%s", digits);
    if (!sync_file(draft->folder, IMAGE_ROOT) || !sync_file(draft->folder, IMAGE_SETTINGS) ||
        symlinkat(target, draft->folder, "name") < 0)
        return fail_errno(error, "cannot write the image to '%s'", store->path);

    autoclose int held = lock(store, error);
    if (held < 0)
        return false;
    /* If the store has this image already, that copy stays, and its snapshots remain valid. */
    bool is_new = renameat(draft->folder, DRAFT_IMAGE, store->folder, PLACE(CONTENT, digits)) == 0;
    if ((is_new || errno == ENOTEMPTY || errno == EEXIST) &&
        renameat(draft->folder, "name", store->folder, PLACE(NAMES, name)) == 0)
        return true;
    error_set(error, ERROR_HOST, errno, "cannot add the image to '%s'", store->path);
    if (is_new)
        renameat(store->folder, PLACE(CONTENT, digits), draft->folder, DRAFT_IMAGE);
    return false;
}

/* Turns an image into an abandoned draft. This makes no new file, so it works on a full disk. */
static bool discard(const struct store *store, const char *digits)
{
    struct stat status;
    char path[PATH_MAX];
    if (fstatat(store->folder, PLACE(CONTENT, digits), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    snprintf(path, sizeof path, DRAFTS "/%s.%ju", digits, (uintmax_t)status.st_ino);
    return renameat(store->folder, PLACE(CONTENT, digits), store->folder, path) == 0;
}

static bool remove_names(const struct store *store, const char *name)
{
    json_auto_t *names = read_names(store);
    const json_t *named = json_object_get(names, name);
    char digits[DIGEST_TEXT];
    const char *key;
    json_t *value;
    void *next;
    if (named)
        snprintf(digits, sizeof digits, "%s", json_string_value(named));
    else if (!expand_id(store, name, digits))
        return false;
    json_object_foreach_safe(names, next, key, value)
    {
        if (strcmp(named ? key : json_string_value(value), named ? name : digits) != 0)
            continue;
        if (unlinkat(store->folder, PLACE(NAMES, key), 0) < 0)
            return false;
        json_object_del(names, key);
    }
    return is_named(names, digits) || discard(store, digits) || named;
}

bool store_remove(const struct store *store, const char *name, struct error *error)
{
    int held = lock(store, error);
    bool removed = held >= 0 && remove_names(store, name);
    if (held >= 0 && !removed && errno == ENOENT)
        error_set(error, ERROR_IMAGE, 0, "there is no imported image '%s': see 'mvbox image list'",
                  name);
    else if (held >= 0 && !removed)
        error_set(error, ERROR_HOST, errno, "cannot remove the image '%s'", name);
    close_fd(&held);
    remove_abandoned(store);
    return removed;
}

static bool discard_unnamed(const struct store *store, struct error *error)
{
    autoclose int held = lock(store, error);
    if (held < 0)
        return false;
    json_auto_t *names = read_names(store), *content = read_part(store, CONTENT);
    const char *digits;
    json_t *value;
    json_object_foreach (content, digits, value)
        if (!is_named(names, digits) && !discard(store, digits))
            return fail_errno(error, "cannot remove the image " ID_PREFIX "%s", digits);
    return true;
}

bool store_prune(const struct store *store, uint64_t *freed, struct error *error)
{
    bool pruned = discard_unnamed(store, error);
    *freed += remove_abandoned(store);
    return pruned;
}
