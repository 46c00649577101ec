#include "broker/save/draft.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>

#include "base/arch.h"
#include "base/file/io.h"
#include "base/file/sparse.h"
#include "base/text.h"
#include "broker/save/inherit.h"
#include "vm/cache.h"

/* For the events that report a failure, which may be that the disk is full. */
#define RECORD_RESERVE (64 * KIB)
#define FORK_SECONDS 600

static bool fail_to_write(const struct save_draft *draft, struct error *error)
{
    return fail_errno(error, "%s; cannot write a save in %s/" HOME_SAVES, home_remedy(errno),
                      draft->saves.home.path);
}

static bool fail_for_quota(const struct save_draft *draft, struct error *error)
{
    return fail_as(error, ERROR_BUSY, SAVE_QUOTA_IS_FULL,
                   SIZE_TEXT(draft->sandbox->config->save_quota));
}

static bool copy_base(int fd, int folder)
{
    struct staged file;
    bool copied = staged_open(&file, folder, O_WRONLY, 0400) && sparse_copy(fd, file.fd) &&
                  fdatasync(file.fd) == 0 && staged_commit(&file, SAVE_BASE_FILE, STAGED_KEEP);
    staged_discard(&file);
    return copied;
}

/* The cache may evict a snapshot, and an upgrade replaces an image. An image is never linked, since
 * that would change its ctime, and so the keys of its snapshots. */
static bool keep_base(const struct save_draft *draft, int fd, const char *digest, bool may_link)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    autoclose int bases = folder_open(draft->saves.folder, SAVE_BASES, true);
    autoclose int folder = bases < 0 ? -1 : folder_open(bases, digest, true);
    if (folder < 0 || flock(folder, LOCK_EX) < 0 || futimens(folder, NULL) < 0)
        return false;
    if (faccessat(folder, SAVE_BASE_FILE, F_OK, 0) == 0)
        return true;
    bool is_linked =
        may_link && linkat(AT_FDCWD, path, folder, SAVE_BASE_FILE, AT_SYMLINK_FOLLOW) == 0;
    return (is_linked || copy_base(fd, folder)) && fsync(folder) == 0 && fsync(bases) == 0;
}

static bool keep_snapshot(const struct save_draft *draft)
{
    char digest[DIGEST_TEXT];
    if (draft->snapshot < 0)
        return true;
    if (!cache_read_digest(draft->snapshot, digest) ||
        !keep_base(draft, draft->snapshot, digest, true))
        return false;
    autoclose int kept = saves_open_base(&draft->saves, digest);
    json_put(draft->manifest, "snapshot", json_string(digest));
    json_put(draft->manifest, "snapshot_stamp", saves_stamp(kept, true));
    return kept >= 0;
}

static bool keep_image(const struct save_draft *draft)
{
    const struct sandbox *sandbox = draft->sandbox;
    const struct image *image = &sandbox->resources.image;
    json_auto_t *described = digest_describe_cached(&draft->saves.home, image->fd);
    const char *digest = field_text(described, "sha256");
    char target[PATH_MAX];
    snprintf(target, sizeof target, "../" SAVE_BASES "/%s/" SAVE_BASE_FILE, digest);
    json_put(draft->manifest, "image", json_string(digest));
    json_put(draft->manifest, "image_settings", json_incref(image->settings));
    if (draft->kind == SAVE_FORK &&
        inherit_image_is_current(&draft->saves.home, sandbox->supervisor, draft->manifest))
        return true;
    autoclose int settings = folder_create_file(draft->folder, IMAGE_SETTINGS);
    return *digest && settings >= 0 && json_write_line(settings, json_incref(image->settings)) &&
           symlinkat(target, draft->folder, IMAGE_ROOT) == 0 &&
           keep_base(draft, image->fd, digest, false);
}

/* What the quota of the sandbox's tenant, or of its user, has left. */
static uint64_t find_room(const struct save_draft *draft)
{
    json_auto_t *manifests = saves_list(&draft->saves);
    uint64_t room = draft->sandbox->config->save_quota;
    json_t *other;
    size_t index;
    json_array_foreach (manifests, index, other)
        if (strcmp(field_text(other, "tenant"), field_text(draft->manifest, "tenant")) == 0)
            room -= MIN(room, field_count(other, "bytes"));
    return room;
}

static int open_events(const struct save_draft *draft)
{
    autoclose int folder = folder_open(draft->saves.home.records, draft->sandbox->id, false);
    return folder_open_file(folder, RECORD_EVENTS, O_WRONLY);
}

static bool list_inputs(const struct save_draft *draft)
{
    autoclose int events = open_events(draft);
    uint64_t size;
    if (!io_size(events, &size))
        return false;
    json_put(draft->manifest, "inputs",
             inherit_describe_inputs(draft->sandbox->config, draft->sandbox->id, size));
    return true;
}

static bool reserve_room_in_record(const struct save_draft *draft)
{
    autoclose int events = open_events(draft);
    uint64_t size;
    return io_size(events, &size) &&
           (fallocate(events, FALLOC_FL_KEEP_SIZE, (off_t)size, RECORD_RESERVE) == 0 ||
            errno == EOPNOTSUPP);
}

static json_t *begin_manifest(const struct save_draft *draft)
{
    const struct sandbox_config *config = draft->sandbox->config;
    json_int_t now = time(NULL), seconds = (json_int_t)(config->save_expiry_ms + 999) / 1000;
    json_t *manifest = must(json_pack(
        "{s:i, s:i, s:s, s:s, s:s, s:s, s:s?, s:s?, s:b, s:I, s:I}", "format", SAVE_FORMAT, "agent",
        FRAME_VERSION, "mvbox", MVBOX_VERSION, "id", draft->id, "kind",
        save_kind_names[draft->kind], "sandbox", draft->sandbox->id, "name", config->name, "tenant",
        config->record.tags.tenant, "served", config->program.served, "saved", now, "expires",
        now + (draft->kind == SAVE_FORK ? FORK_SECONDS : seconds)));
    json_put(manifest, "architecture", json_text(arch_name));
    inherit_describe(config, manifest);
    return manifest;
}

bool save_draft_begin(struct save_draft *draft, enum save_kind kind, int *memory, uint64_t *room,
                      struct error *error)
{
    uint8_t bytes[ID_LENGTH / 2];
    *draft = (struct save_draft){draft->sandbox, draft->snapshot, true, .kind = kind, .folder = -1};
    if (!saves_open(&draft->saves, true, error))
        return false;
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return fail_errno(error, "cannot get random bytes");
    text_hex(draft->id, bytes, sizeof bytes);
    snprintf(draft->name, sizeof draft->name, SAVE_DRAFT "%s", draft->id);
    if (kind == SAVE_PAUSE)
        memcpy(draft->id, draft->sandbox->id, sizeof draft->id);
    draft->manifest = begin_manifest(draft);
    *room = find_room(draft);

    if (flock(draft->saves.folder, LOCK_SH) == 0 && reserve_room_in_record(draft))
        draft->folder = folder_open(draft->saves.folder, draft->name, true);
    if (draft->folder >= 0 && flock(draft->folder, LOCK_EX) == 0 && keep_snapshot(draft) &&
        keep_image(draft))
        *memory = folder_create_file(draft->folder, save_part_names[SAVE_MEMORY]);
    return *memory >= 0 || fail_to_write(draft, error);
}

bool save_draft_add(struct save_draft *draft, enum save_part part, int fd, struct error *error)
{
    /* The guest chooses how much its disk holds, so the quota is kept while that is copied. */
    uint64_t room = find_room(draft);
    room -= MIN(room, folder_size(draft->folder, 1));
    autoclose int copy =
        openat(draft->folder, save_part_names[part], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (copy >= 0 && sparse_copy_within(fd, copy, room)) ||
           (errno == EMSGSIZE ? fail_for_quota(draft, error) : fail_to_write(draft, error));
}

/* The disk works while the checksum is computed. */
static bool list_part(const struct save_draft *draft, const char *name, json_t *parts,
                      uint64_t *size)
{
    autoclose int fd = folder_read(draft->folder, name);
    char checksum[CHECKSUM_TEXT];
    struct stat status;
    if (fd < 0)
        return errno == ENOENT;
    if (draft->kind != SAVE_FORK)
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    if (!saves_checksum(fd, checksum) || fstat(fd, &status) < 0)
        return false;
    *size += (uint64_t)status.st_blocks * S_BLKSIZE;
    json_put(parts, name,
             json_pack("{s:s, s:o}", "checksum", checksum, "stamp", saves_stamp(fd, false)));
    return true;
}

/* The lock keeps two saves from taking the same room. */
static bool publish(const struct save_draft *draft, uint64_t size, struct error *error)
{
    const struct saves *saves = &draft->saves;
    autoclose int lock = folder_open(saves->folder, SAVE_BASES, true);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return fail_to_write(draft, error);
    if (size > find_room(draft))
        return fail_for_quota(draft, error);
    if (renameat(saves->folder, draft->name, saves->folder, draft->id) < 0)
        return fail_to_write(draft, error);
    if (draft->kind == SAVE_FORK || fsync(saves->folder) == 0)
        return true;
    fail_to_write(draft, error);
    saves_remove(saves, draft->id);
    return false;
}

bool save_draft_commit(struct save_draft *draft, json_t *summary, uint64_t *size,
                       struct error *error)
{
    json_t *parts = must(json_object());
    json_put(draft->manifest, "parts", parts);
    json_put(draft->manifest, "summary", summary ?: json_null());
    *size = 0;
    for (size_t i = 0; i < SAVE_PARTS; i++)
        if (!list_part(draft, save_part_names[i], parts, size))
            return fail_to_write(draft, error);
    json_put(draft->manifest, "bytes", json_integer(json_count(*size)));
    if (!list_inputs(draft) || !saves_write_manifest(draft->folder, draft->manifest) ||
        (draft->kind != SAVE_FORK && !folder_sync(draft->folder)) ||
        (draft->kind == SAVE_PAUSE && !signer_sync_record(&draft->saves.home, draft->id)))
        return fail_to_write(draft, error);
    if (!publish(draft, *size, error))
        return false;
    *draft->name = '\0';
    return true;
}

void save_draft_close(struct save_draft *draft)
{
    if (!draft->is_open)
        return;
    if (*draft->name && draft->folder >= 0)
        saves_remove(&draft->saves, draft->name);
    close_fd(&draft->folder);
    json_decref(draft->manifest);
    saves_close(&draft->saves);
    draft->is_open = false;
}
