#include "image/convert/erofs_unpack.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/file/io.h"
#include "image/erofs.h"

#define CHUNK (256 * KIB)
#define XATTR_HEADER 12

struct reader {
    struct rootfs *rootfs;
    int fd;
    struct erofs_superblock super;
    json_t *linked; /* the first path of each file that has several, by its inode */
    char path[ROOTFS_MAX_PATH + NAME_MAX + 2];
    char chunk[CHUNK];
};

struct inode {
    mode_t mode;
    uint32_t links;
    struct timespec time;
    uint64_t size;
    uint64_t start, tail; /* where its bytes lie: from `tail_from` on, at `tail` */
    uint64_t tail_from;
};

static bool damaged(const struct reader *reader, struct error *error)
{
    return bad_image(error, "the image is damaged at '%.200s/'", reader->path);
}

static bool read_inode(const struct reader *reader, uint64_t number, struct inode *inode,
                       struct error *error)
{
    const struct erofs_superblock *super = &reader->super;
    uint64_t offset = super->inode_block * EROFS_BLOCK + number * EROFS_INODE_SLOT;
    struct erofs_compact compact;
    struct erofs_extended extended;
    if (!io_read_at(reader->fd, &compact, sizeof compact, offset) ||
        (compact.format & 1 && !io_read_at(reader->fd, &extended, sizeof extended, offset)))
        return damaged(reader, error);
    if (compact.format & 1)
        *inode = (struct inode){extended.mode,
                                extended.links,
                                {(time_t)extended.seconds, extended.nanoseconds},
                                extended.size,
                                .tail = offset + sizeof extended};
    else
        *inode = (struct inode){
            compact.mode,
            compact.links,
            {(time_t)(super->build_time + compact.seconds_after_build), super->build_nanoseconds},
            compact.size,
            .tail = offset + sizeof compact};
    inode->start = compact.block * EROFS_BLOCK;
    inode->tail += compact.xattr_count ? XATTR_HEADER + (compact.xattr_count - 1U) * 4U : 0;

    unsigned layout = compact.format >> 1 & 7;
    inode->tail_from = layout == EROFS_INLINE ? (inode->size - 1) & ~(EROFS_BLOCK - 1) : UINT64_MAX;
    return layout == EROFS_PLAIN || layout == EROFS_INLINE ||
           bad_image(error, "'%.200s' is compressed or in chunks: import the image anew",
                     reader->path);
}

/* Reads up to `capacity` contiguous bytes of a file, from `offset`. Returns 0 on failure. */
static size_t read_piece(const struct reader *reader, const struct inode *inode, uint64_t offset,
                         char *data, size_t capacity)
{
    bool in_tail = offset >= inode->tail_from;
    uint64_t end = in_tail ? inode->size : MIN(inode->size, inode->tail_from);
    size_t size = MIN(end - offset, capacity);
    uint64_t place = in_tail ? inode->tail + (offset - inode->tail_from) : inode->start + offset;
    return io_read_at(reader->fd, data, size, place) ? size : 0;
}

static bool copy_file(struct reader *reader, const struct inode *inode, int fd, struct error *error)
{
    for (uint64_t offset = 0, size; offset < inode->size; offset += size) {
        size = read_piece(reader, inode, offset, reader->chunk, CHUNK);
        if (size == 0)
            return damaged(reader, error);
        if (!io_write_all(fd, reader->chunk, size))
            return fail_errno(error, "cannot write to the store of images");
    }
    progress_count(&reader->rootfs->job->progress, reader->rootfs->size, 0);
    return true;
}

static bool add_inode(struct reader *reader, uint64_t number, struct error *error);

static bool add_named(struct reader *reader, uint64_t number, const char *name, size_t size,
                      struct error *error)
{
    size_t end = strlen(reader->path);
    if (size == 0 || size > NAME_MAX || memchr(name, '/', size) || end > ROOTFS_MAX_PATH)
        return damaged(reader, error);
    if (size <= 2 && memcmp(name, "..", size) == 0)
        return true;
    reader->path[end] = '/';
    *(char *)mempcpy(reader->path + end + 1, name, size) = '\0';
    bool added = add_inode(reader, number, error);
    reader->path[end] = '\0';
    return added;
}

/* Adds the entries of one directory block. The first name's offset gives their number, and each
 * name ends where the next begins. */
static bool add_block(struct reader *reader, const char *block, size_t size, struct error *error)
{
    const struct erofs_entry *entries = (const struct erofs_entry *)block;
    if (size < sizeof *entries || entries->name_offset < sizeof *entries ||
        entries->name_offset > size)
        return damaged(reader, error);
    size_t count = entries->name_offset / sizeof *entries;
    for (size_t i = 0; i < count; i++) {
        size_t start = entries[i].name_offset;
        size_t end = i + 1 < count ? entries[i + 1].name_offset : size;
        if (start > end || end > size)
            return damaged(reader, error);
        if (!add_named(reader, entries[i].inode, block + start, strnlen(block + start, end - start),
                       error))
            return false;
    }
    return true;
}

static bool add_folder(struct reader *reader, const struct inode *inode, struct error *error)
{
    char block[EROFS_BLOCK];
    for (uint64_t offset = 0; offset < inode->size; offset += EROFS_BLOCK) {
        uint64_t before = reader->rootfs->entries;
        if (!add_block(reader, block, read_piece(reader, inode, offset, block, EROFS_BLOCK), error))
            return false;
        /* Empty blocks are refused, since reading them would take time that no limit counts. */
        if (offset > 0 && reader->rootfs->entries == before)
            return damaged(reader, error);
    }
    return true;
}

static bool add_inode(struct reader *reader, uint64_t number, struct error *error)
{
    struct inode inode;
    if (!read_inode(reader, number, &inode, error))
        return false;
    struct addition entry = {reader->path, inode.mode, inode.time, inode.size, reader->chunk};
    if (S_ISLNK(inode.mode))
        reader->chunk[read_piece(reader, &inode, 0, reader->chunk, PATH_MAX)] = '\0';
    if (S_ISREG(inode.mode) && inode.links > 1) {
        char key[24];
        snprintf(key, sizeof key, "%" PRIu64, number);
        entry.linked_to = json_string_value(json_object_get(reader->linked, key));
        if (!entry.linked_to)
            json_put(reader->linked, key, json_string_nocheck(reader->path));
    }
    autoclose int fd = -1;
    return rootfs_add(reader->rootfs, &entry, &fd, error) &&
           (fd < 0 || copy_file(reader, &inode, fd, error)) &&
           (!S_ISDIR(inode.mode) || add_folder(reader, &inode, error));
}

bool erofs_unpack(struct rootfs *rootfs, int fd, struct error *error)
{
    json_auto_t *linked = must(json_object());
    autofree struct reader *reader = must(calloc(1, sizeof *reader));
    reader->rootfs = rootfs;
    reader->fd = fd;
    reader->linked = linked;
    if (!io_read_at(fd, &reader->super, sizeof reader->super, EROFS_SUPERBLOCK_OFFSET))
        return damaged(reader, error);
    return add_inode(reader, reader->super.root, error);
}
