#include "proto/tree/unpack.h"

#include <string.h>

#define broken(error, ...) fail_as(error, ERROR_GUEST, "the guest broke the protocol: " __VA_ARGS__)

void unpack_begin(struct unpack *unpack, uint64_t max_bytes, const struct unpack_sink *sink,
                  void *owner)
{
    *unpack = (struct unpack){sink, owner, max_bytes};
}

static bool check_header(struct unpack *unpack, struct error *error)
{
    const struct tree_entry *entry = &unpack->entry;
    bool has_bytes =
        entry->kind == TREE_FILE || entry->kind == TREE_PROGRAM || entry->kind == TREE_SYMLINK;
    if (entry->kind >= TREE_KINDS || entry->refusal >= REFUSALS || (entry->size && !has_bytes))
        return broken(error, "a file is of no known kind");
    if (entry->path_size == 0 || entry->path_size > TREE_MAX_PATH)
        return broken(error, "a file's path has %u bytes", entry->path_size);
    /* One entry more may say that there were too many. */
    if (unpack->entries++ >= TREE_MAX_ENTRIES + (uint64_t)(entry->kind == TREE_REFUSED))
        return broken(error, "it sent more than %d files", TREE_MAX_ENTRIES);
    if (entry->size > unpack->bytes_allowed)
        return broken(error, "it sent more bytes of files than it has room for");
    unpack->bytes_allowed -= entry->size;
    return true;
}

static bool begin_entry(struct unpack *unpack, struct error *error)
{
    unpack->path[unpack->entry.path_size] = '\0';
    if (!tree_path_is_valid(unpack->path, unpack->entry.path_size))
        return broken(error, "it sent a file with the bad path '%.100s'", unpack->path);
    return unpack->sink->begin(unpack->owner, &unpack->entry, unpack->path, error);
}

/* Takes bytes of one part of the current entry, and says how many in *taken. */
static bool take(struct unpack *unpack, const char *data, size_t size, size_t *taken,
                 struct error *error)
{
    const struct tree_entry *entry = &unpack->entry;
    uint64_t at = unpack->position;
    if (at < sizeof *entry) {
        *taken = MIN(size, sizeof *entry - at);
        memcpy((char *)&unpack->entry + at, data, *taken);
        return at + *taken < sizeof *entry || check_header(unpack, error);
    }
    at -= sizeof *entry;
    if (at < entry->path_size) {
        *taken = MIN(size, entry->path_size - at);
        memcpy(unpack->path + at, data, *taken);
        return at + *taken < entry->path_size || begin_entry(unpack, error);
    }
    *taken = MIN(size, entry->size - (at - entry->path_size));
    return unpack->sink->bytes(unpack->owner, data, *taken, error);
}

bool unpack_write(struct unpack *unpack, const char *data, size_t size, struct error *error)
{
    const struct tree_entry *entry = &unpack->entry;
    for (size_t taken; size > 0; data += taken, size -= taken) {
        if (!take(unpack, data, size, &taken, error))
            return false;
        unpack->position += taken;
        if (unpack->position <= sizeof *entry ||
            unpack->position - sizeof *entry < entry->path_size + entry->size)
            continue;
        unpack->position = 0;
        if (!unpack->sink->end(unpack->owner, entry, unpack->path, error))
            return false;
    }
    return true;
}

bool unpack_end(const struct unpack *unpack, struct error *error)
{
    return unpack->position == 0 || broken(error, "its files stop in the middle of one");
}
