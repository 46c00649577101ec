#include "workspace/changeset.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file/io.h"
#include "base/text.h"
#include "proto/tree/tree.h"

#define MAGIC "mvbox-changes"
#define FORMAT 1

bool changeset_map(struct changeset *set, int fd, size_t size)
{
    /* An empty file cannot be mapped, but a page beyond a file's end can. */
    void *contents = mmap(NULL, size + 1, PROT_READ, MAP_PRIVATE, fd, 0);
    if (contents == MAP_FAILED)
        return false;
    set->contents = contents;
    set->mapped = size;
    return true;
}

static void add_field(struct attachment *file, const char *text)
{
    attachment_add(file, text, strlen(text) + 1);
}

static void add_number(struct attachment *file, uint64_t number, int base)
{
    char text[32];
    snprintf(text, sizeof text, base == 8 ? "%" PRIo64 : "%" PRIu64, number);
    add_field(file, text);
}

static void add_version(struct attachment *file, const struct changeset *set,
                        const struct version *version)
{
    add_number(file, version->mode, 8);
    add_number(file, version->size, 10);
    attachment_add(file, set->contents + version->offset, version->size);
}

void changeset_store(const struct changeset *set, struct record *record)
{
    struct attachment file;
    attachment_begin(&file, record, CHANGESET_FILE);
    add_field(&file, MAGIC);
    add_number(&file, FORMAT, 10);
    add_field(&file, set->folder);
    add_number(&file, changeset_count(set), 10);
    EACH_CHANGE (change, set) {
        add_field(&file, change->path);
        add_field(&file, change->held ?: "");
        add_version(&file, set, &change->before);
        add_version(&file, set, &change->after);
    }
    record_keep(record, attachment_end(&file, json_pack("{s:s, s:o, s:I}", "role", "changes",
                                                        "path", json_text(set->folder), "count",
                                                        (json_int_t)changeset_count(set))));
}

struct reader {
    const struct changeset *set;
    size_t offset;
    bool damaged;
};

static const char *read_field(struct reader *reader)
{
    const char *field = reader->set->contents + reader->offset;
    const char *end = memchr(field, '\0', reader->set->mapped - reader->offset);
    reader->damaged |= !end;
    reader->offset += end ? (size_t)(end + 1 - field) : 0;
    return end ? field : "";
}

static uint64_t read_number(struct reader *reader, int base)
{
    const char *field = read_field(reader);
    char *end;
    uint64_t number = strtoull(field, &end, base);
    reader->damaged |= end == field || *end;
    return number;
}

static struct version read_version(struct reader *reader)
{
    uint64_t mode = read_number(reader, 8), size = read_number(reader, 10), offset = reader->offset;
    reader->damaged |= !range_within(offset, size, reader->set->mapped) ||
                       (mode != MODE_FILE && mode != MODE_PROGRAM && mode != MODE_LINK &&
                        (mode != MODE_ABSENT || size > 0));
    reader->offset += reader->damaged ? 0 : size;
    return (struct version){(enum file_mode)mode, offset, size};
}

bool changeset_load(struct changeset *set, int folder, const char *name, struct error *error)
{
    autoclose int fd = folder_read(folder, CHANGESET_FILE);
    uint64_t size;
    if (fd < 0 && errno == ENOENT)
        return fail_as(error, ERROR_INPUT,
                       "the record '%s' has no changes: its sandbox had no --workspace, or ended "
                       "before they were collected",
                       name);
    if (fd < 0 || !io_size(fd, &size) || !changeset_map(set, fd, size))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the changes of '%s'", name);

    struct reader reader = {set};
    bool is_ours = strcmp(read_field(&reader), MAGIC) == 0;
    if (read_number(&reader, 10) > FORMAT && is_ours)
        return fail_as(error, ERROR_INPUT,
                       "the changes of '%s' are in a newer format: update mvbox", name);
    set->folder = read_field(&reader);
    for (uint64_t left = read_number(&reader, 10); left > 0 && !reader.damaged; left--) {
        struct change change = {read_field(&reader)};
        const char *held = read_field(&reader);
        change.held = *held ? held : NULL;
        change.before = read_version(&reader);
        change.after = read_version(&reader);
        reader.damaged |= !tree_path_is_valid(change.path, strlen(change.path));
        buffer_append(&set->changes, &change, sizeof change);
    }
    return (is_ours && !reader.damaged && reader.offset == size && *set->folder == '/') ||
           fail_as(error, ERROR_INPUT, "the changes of '%s' are damaged", name);
}

json_t *changeset_describe(const struct changeset *set)
{
    json_t *list = must(json_array());
    EACH_CHANGE (change, set) {
        const char *path = change->path;
        const char *kind = !change->before.mode ? "added"
                           : change->after.mode ? "modified"
                                                : "deleted";
        json_t *entry = must(json_pack("{s:o, s:s, s:o?}", "path", json_text(path), "change", kind,
                                       "held", change->held ? json_text(change->held) : NULL));
        if (!field_is(entry, "path", path))
            json_put(entry, "path_base64", json_base64(path, strlen(path)));
        json_push(list, entry);
    }
    return list;
}

void changeset_free(struct changeset *set)
{
    if (set->contents)
        munmap((void *)set->contents, set->mapped + 1);
    buffer_free(&set->changes);
    *set = (struct changeset){0};
}
