#include "proto/tree/pack.h"

#include <limits.h>
#include <string.h>

#include "base/file/io.h"

void pack_begin(struct pack *pack, const struct pack_options *options)
{
    *pack = (struct pack){.options = *options, .file = -1};
}

void pack_end(struct pack *pack)
{
    walk_end(&pack->walk);
    buffer_free(&pack->header);
    close_fd(&pack->file);
}

/* Moves the walk to the next entry of any source, or sets pack->finished. */
static bool advance(struct pack *pack, struct error *error)
{
    bool done = true;
    if (pack->walking && !walk_next(&pack->walk, &done, error))
        return false;
    if (!done)
        return true;
    pack->walking = pack->next_source < pack->options.source_count;
    pack->finished = !pack->walking;
    if (pack->finished)
        return true;
    const struct pack_source *source = &pack->options.sources[pack->next_source++];
    return walk_begin(&pack->walk, source->path, source->name, error);
}

static enum tree_kind refuse(struct tree_entry *entry, enum refusal refusal)
{
    entry->refusal = (uint8_t)refusal;
    return TREE_REFUSED;
}

static enum tree_kind classify(const struct pack *pack, struct tree_entry *entry)
{
    const struct stat *status = &pack->walk.status;
    if (pack->entries == TREE_MAX_ENTRIES)
        return refuse(entry, REFUSED_TOO_MANY);
    if (S_ISDIR(status->st_mode))
        return pack->walk.cut_off ? refuse(entry, REFUSED_TOO_DEEP) : TREE_FOLDER;
    if (S_ISLNK(status->st_mode) && !pack->options.keep_symlinks)
        return refuse(entry, REFUSED_SYMLINK);
    if (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))
        return refuse(entry, REFUSED_SPECIAL);
    /* A sparse file is written out in full, so its length counts, and not its blocks. */
    if ((uint64_t)status->st_size > pack->options.max_bytes - pack->bytes)
        return refuse(entry, REFUSED_TOO_LARGE);
    if (S_ISLNK(status->st_mode))
        return TREE_SYMLINK;
    return status->st_mode & S_IXUSR ? TREE_PROGRAM : TREE_FILE;
}

static bool begin_entry(struct pack *pack, struct error *error)
{
    const struct walk *walk = &pack->walk;
    struct tree_entry entry = {.seconds = walk->status.st_mtim.tv_sec,
                               .nanoseconds = (uint32_t)walk->status.st_mtim.tv_nsec,
                               .path_size = (uint16_t)strlen(walk->path)};
    entry.kind = (uint8_t)classify(pack, &entry);
    pack->finished = pack->entries++ == TREE_MAX_ENTRIES;

    char target[PATH_MAX];
    ssize_t target_size = 0;
    if (entry.kind == TREE_SYMLINK) {
        target_size = readlinkat(walk->parent, walk->name, target, sizeof target - 1);
        if (target_size < 0)
            return fail_errno_as(error, ERROR_INPUT, "cannot read the link '%s'", walk->path);
        entry.size = (uint64_t)target_size;
    } else if (entry.kind == TREE_FILE || entry.kind == TREE_PROGRAM) {
        close_fd(&pack->file);
        pack->file = walk_open(walk);
        if (pack->file < 0)
            return fail_errno_as(error, ERROR_INPUT, "cannot read '%s'", walk->path);
        entry.size = pack->file_left = (uint64_t)walk->status.st_size;
    }
    pack->bytes += entry.size;
    buffer_append(&pack->header, &entry, sizeof entry);
    buffer_append(&pack->header, walk->path, entry.path_size);
    buffer_append(&pack->header, target, (size_t)target_size);
    return true;
}

void pack_add_deleted(struct pack *pack, const char *path)
{
    struct tree_entry entry = {.path_size = (uint16_t)strlen(path), TREE_DELETED};
    if (pack->entries > TREE_MAX_ENTRIES)
        return;
    if (pack->entries++ == TREE_MAX_ENTRIES)
        entry.kind = (uint8_t)refuse(&entry, REFUSED_TOO_MANY);
    buffer_append(&pack->header, &entry, sizeof entry);
    buffer_append(&pack->header, path, entry.path_size);
}

static bool is_left_out(struct pack *pack)
{
    const struct pack_options *options = &pack->options;
    struct walk *walk = &pack->walk;
    if (!*walk->path)
        return true;
    if (options->omit && options->omit(options->owner, walk)) {
        walk_prune(walk);
        return true;
    }
    return options->skip && options->skip(options->owner, walk->path, &walk->status);
}

static bool next_entry(struct pack *pack, struct error *error)
{
    do {
        if (!advance(pack, error))
            return false;
    } while (!pack->finished && is_left_out(pack));
    return pack->finished || begin_entry(pack, error);
}

static bool read_contents(struct pack *pack, char *data, size_t size, struct error *error)
{
    pack->file_left -= size;
    if (io_read_all(pack->file, data, size))
        return true;
    if (errno == ENODATA)
        return fail_as(error, ERROR_INPUT, "'%s' shrank while it was being copied",
                       pack->walk.path);
    return fail_errno_as(error, ERROR_INPUT, "cannot read '%s'", pack->walk.path);
}

bool pack_read(struct pack *pack, char *data, size_t capacity, size_t *size, struct error *error)
{
    for (*size = 0; *size < capacity;) {
        size_t piece = 0;
        if (pack->header.size > 0) {
            piece = MIN(pack->header.size, capacity - *size);
            memcpy(data + *size, buffer_data(&pack->header), piece);
            buffer_consume(&pack->header, piece);
        } else if (pack->file_left > 0) {
            piece = MIN(pack->file_left, capacity - *size);
            if (!read_contents(pack, data + *size, piece, error))
                return false;
        } else if (pack->finished) {
            break;
        } else if (!next_entry(pack, error)) {
            return false;
        }
        *size += piece;
    }
    return true;
}
