/* Any EROFS file, or any two layers, made into a tree beside a file that links may point at.
 * Nothing outside the tree may change.
 * Covers: vmm/image/convert/rootfs.c vmm/image/convert/erofs_unpack.c vmm/image/convert/tar.c */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>

#include "image/convert/adapt.h"
#include "image/convert/erofs_unpack.h"
#include "image/convert/tar.h"
#include "image/erofs.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/unit/support/scratch.h"

/* The input is this, and then the files. */
struct setup {
    uint16_t lower_size; /* 0 for an EROFS file */
};

static struct scratch scratch = {.fd = -1};

static void remove_scratch(void)
{
    scratch_close(&scratch);
}

static bool add(struct rootfs *rootfs, struct input input, bool is_layer)
{
    autoclose int fd = scratch_file(input.data, input.size);
    struct error error;
    lseek(fd, 0, SEEK_SET);
    return is_layer ? tar_apply_layer(rootfs, fd, NULL, &error) : erofs_unpack(rootfs, fd, &error);
}

void fuzz_one(struct input input)
{
    if (scratch.fd < 0) {
        scratch_open(&scratch);
        atexit(remove_scratch);
        require(mkdirat(scratch.fd, "work", 0777) == 0);
        scratch_write(scratch.fd, "secret", "old", 0600);
    }
    char contents[PATH_MAX + 16], tree[PATH_MAX + 16];
    snprintf(contents, sizeof contents, "%s/work/contents", scratch.path);
    snprintf(tree, sizeof tree, "%s/work/tree", scratch.path);

    struct setup setup;
    input_copy(&input, &setup, sizeof setup);
    struct input lower = input_take(&input, setup.lower_size);
    struct job job = {.max_size = MIB, .max_files = 48};
    autorootfs struct rootfs rootfs = ROOTFS_CLOSED;
    struct error error;
    int64_t latest;
    require(rootfs_open(&rootfs, &job, contents, &error));
    if (add(&rootfs, lower, true) && add(&rootfs, input, setup.lower_size > 0) &&
        adapt_root(&rootfs, &error))
        require(rootfs_write(&rootfs, tree, &latest, &error));

    require(scratch_count(scratch.fd, ".") == 2 && scratch_count(scratch.fd, "work") <= 2);
    require(scratch_holds(scratch.fd, "secret", "old"));
    require((scratch_mode(scratch.fd, "secret") & 0777) == 0600);
    scratch_empty(scratch.fd, "work");
}

struct member {
    const char *path;
    mode_t type; /* 0 for a hard link */
    const char *target;
};

/* A header's checksum would stop most changes, but the records of pax have none. A name that is
 * not ASCII gets such a record. */
static void append_layer(struct buffer *seed, const struct member *members, size_t count)
{
    size_t size = 0;
    struct archive *writer = archive_write_new();
    archive_write_set_format_pax_restricted(writer);
    archive_write_set_bytes_per_block(writer, 0);
    archive_write_open_memory(writer, buffer_reserve(seed, 16 * KIB), 16 * KIB, &size);
    for (const struct member *member = members; member < members + count; member++) {
        struct archive_entry *header = archive_entry_new();
        archive_entry_set_pathname(header, member->path);
        archive_entry_set_mode(header, (member->type ? member->type : S_IFREG) | 0755);
        archive_entry_set_size(header, 0);
        (member->type ? archive_entry_set_symlink : archive_entry_set_hardlink)(header,
                                                                                member->target);
        require(archive_write_header(writer, header) >= ARCHIVE_WARN);
        archive_entry_free(header);
    }
    seed->size += size;
    archive_write_free(writer);
}

static void save_layers(const struct member *upper)
{
    static const struct member lower[] = {{"\xe9/d/f", S_IFREG},
                                          {"\xe9/l", S_IFLNK, "../../../\xe9/../secret"},
                                          {"etc", S_IFLNK, "/\xe9/d"}};
    autobuffer struct buffer seed = {0};
    buffer_append(&seed, &(struct setup){0}, sizeof(struct setup));
    append_layer(&seed, lower, COUNT(lower));
    ((struct setup *)buffer_data(&seed))->lower_size = (uint16_t)(seed.size - sizeof(struct setup));
    append_layer(&seed, upper, 1);
    fuzz_save(&seed);
}

/* A folder with a file and a symbolic link, each with its bytes after its inode. */
static void save_erofs(void)
{
    struct __attribute__((packed)) {
        struct setup setup;
        struct erofs_compact root;
        struct erofs_entry entries[2];
        char names[8];
        struct erofs_extended file;
        char text[32];
        struct erofs_compact link;
        char target[EROFS_SUPERBLOCK_OFFSET - 192];
        struct erofs_superblock super;
    } image = {.root = {EROFS_INLINE << 1, 0, S_IFDIR, 2, 32},
               .entries = {{2, 24}, {5, 28}},
               .names = {'f', 'i', 'l', 'e', 'h', 'o', 'm', 'e'},
               .file = {EROFS_INLINE << 1 | 1, 0, S_IFREG, .size = 4, .links = 2},
               .link = {EROFS_INLINE << 1, 0, S_IFLNK, 1, 12},
               .target = "../../secret"};
    autobuffer struct buffer seed = {0};
    buffer_append(&seed, &image, sizeof image);
    fuzz_save(&seed);
}

void fuzz_seeds(void)
{
    static const struct member uppers[] = {
        {"\xe9/.wh..wh..opq", S_IFREG}, {"\xe9/.wh.d", S_IFREG}, {"\xe9/l/new", S_IFREG},
        {"\xe9/d", 0, "\xe9/d/f"},      {"\xe9/l", S_IFDIR},     {"\xe9/d", 0, "\xe9/l"},
    };
    for (size_t i = 0; i < COUNT(uppers); i++)
        save_layers(&uppers[i]);
    save_erofs();
}
