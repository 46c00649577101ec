/* The process stays in the C locale, in which libarchive passes names on as they are. In a UTF-8
 * one it would normalise them. */
#include "image/convert/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <zlib.h>

#include "base/file/io.h"
#include "base/text.h"

#define CHUNK (256 * KIB)
#define TAR_BLOCK 512
#define WHITEOUT ".wh."
#define OPAQUE WHITEOUT WHITEOUT ".opq"

static void free_reader(struct archive **reader)
{
    archive_read_free(*reader);
}
#define autoreader __attribute__((cleanup(free_reader)))

static bool unreadable(struct archive *reader, struct error *error)
{
    const char *reason = archive_error_string(reader);
    if (archive_errno(reader) == ENOMEM)
        return bad_image(error, "it takes too much memory: if you trust it, raise --max-files");
    return bad_image(error, "it is damaged, cut short or not a tar archive (%s)",
                     reason ? reason : "no reason is given");
}

static bool copy_contents(struct archive *reader, int fd, uint64_t file_size, struct error *error)
{
    const void *data;
    size_t size;
    la_int64_t offset;
    int status;
    while ((status = archive_read_data_block(reader, &data, &size, &offset)) == ARCHIVE_OK) {
        if (!range_within((uint64_t)offset, size, file_size))
            return bad_image(error, "a file in it has more bytes than it should");
        if (!io_write_at(fd, data, size, (uint64_t)offset))
            return fail_errno(error, "cannot write to the store of images");
    }
    return status == ARCHIVE_EOF || unreadable(reader, error);
}

static bool add(struct rootfs *rootfs, struct archive *reader, struct archive_entry *header,
                struct error *error)
{
    const struct addition entry = {
        .path = archive_entry_pathname(header),
        .mode = archive_entry_mode(header),
        .time = {archive_entry_mtime(header), archive_entry_mtime_nsec(header)},
        .size = (uint64_t)archive_entry_size(header),
        .target = archive_entry_symlink(header),
        .linked_to = archive_entry_hardlink(header),
    };
    autoclose int fd = -1;
    return rootfs_add(rootfs, &entry, &fd, error) &&
           (fd < 0 || copy_contents(reader, fd, entry.size, error));
}

/* See "Whiteouts" in the OCI image specification's layer.md. */
static bool add_or_hide(struct rootfs *rootfs, struct archive *reader, struct archive_entry *header,
                        struct error *error)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s", archive_entry_pathname(header)) >= PATH_MAX)
        return bad_image(error, "the path '%.200s...' is too long", path);
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/';)
        path[--end] = '\0';
    char *name = basename(path);
    if (strncmp(name, WHITEOUT, strlen(WHITEOUT)) != 0)
        return add(rootfs, reader, header, error);
    bool opaque = strcmp(name, OPAQUE) == 0;
    const char *hidden = opaque ? "" : name + strlen(WHITEOUT);
    if (!opaque && (!*hidden || strcmp(hidden, ".") == 0))
        return bad_image(error, "the whiteout '%.200s' names no file", path);
    memmove(name, hidden, strlen(hidden) + 1);
    return rootfs_hide(rootfs, path, opaque, error);
}

/* Reads an archive's uncompressed bytes. libarchive does not verify gzip's checksum, so zlib reads
 * the file first, and passes any other format on unchanged. */
struct stream {
    struct job *job;
    struct archive *reader;
    gzFile file;
    char *chunk;
    struct digest *digest;
    uint64_t size, packed_size;
    bool empty, failed;
    struct error error;
};

static la_ssize_t read_file(struct archive *reader, void *owner, const void **data)
{
    struct stream *stream = owner;
    int size = gzread(stream->file, stream->chunk, CHUNK), problem;
    gzerror(stream->file, &problem);
    *data = stream->chunk;
    if (problem == Z_OK)
        return size;
    archive_set_error(reader, EILSEQ, "%s",
                      problem == Z_ERRNO ? strerror(errno) : "gzip's checks fail");
    return -1;
}

static la_ssize_t read_stream(struct archive *unused, void *owner, const void **data)
{
    struct stream *stream = owner;
    struct job *job = stream->job;
    size_t size = 0;
    la_int64_t offset;
    (void)unused;
    int status =
        stream->empty ? ARCHIVE_EOF : archive_read_data_block(stream->reader, data, &size, &offset);
    if (status == ARCHIVE_EOF) {
        /* "umoci insert" does not pad its last file. Padding a layer is safe, because its digest
         * shows that nothing is missing. */
        static const char padding[TAR_BLOCK];
        size = stream->digest && !stream->empty ? -stream->size % TAR_BLOCK : 0;
        stream->empty = true;
        *data = padding;
        return (la_ssize_t)size;
    }
    stream->size += size;
    /* Headers and padding take no room in the image, but reading them takes time, so they are
     * bounded too. */
    if (status != ARCHIVE_OK)
        stream->failed = !unreadable(stream->reader, &stream->error);
    else if (stream->size / 2 > job->max_size + MIB)
        stream->failed = !bad_image(&stream->error, "it unpacks to more than %s: raise --max-size",
                                    SIZE_TEXT(job->max_size));
    if (stream->failed)
        return -1;
    if (stream->digest)
        digest_add(stream->digest, *data, size);
    uint64_t done = stream->packed_size ? (uint64_t)gzoffset(stream->file) : stream->size;
    progress_count(&job->progress, done, stream->packed_size);
    return (la_ssize_t)size;
}

static bool open_stream(struct stream *stream, int fd, struct error *error)
{
    static int (*const filters[])(struct archive *) = {archive_read_support_filter_zstd,
                                                       archive_read_support_filter_xz,
                                                       archive_read_support_filter_bzip2};
    struct archive_entry *header;
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        stream->packed_size = (uint64_t)status.st_size;
    for (size_t i = 0; i < COUNT(filters); i++)
        filters[i](stream->reader);
    archive_read_support_format_raw(stream->reader);
    archive_read_support_format_empty(stream->reader);
    stream->file = gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r");
    if (!stream->file)
        return fail_errno(error, "cannot read the archive");
    gzbuffer(stream->file, CHUNK / 2);
    int opened = archive_read_open(stream->reader, stream, NULL, read_file, NULL);
    opened = opened == ARCHIVE_OK ? archive_read_next_header(stream->reader, &header) : opened;
    stream->empty = opened == ARCHIVE_EOF;
    return stream->empty || opened == ARCHIVE_OK || unreadable(stream->reader, error);
}

static bool read_entries(struct rootfs *rootfs, struct stream *stream, bool is_layer,
                         struct error *error)
{
    autoreader struct archive *reader = must(archive_read_new());
    archive_read_support_format_tar(reader);
    archive_read_support_format_empty(reader);
    if (archive_read_open(reader, stream, NULL, read_stream, NULL) != ARCHIVE_OK)
        return unreadable(reader, error);

    struct archive_entry *header;
    for (int status; (status = archive_read_next_header(reader, &header)) != ARCHIVE_EOF;) {
        /* Warnings are harmless: they concern a name that is not ASCII, or an attribute that is
         * dropped. */
        if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || !archive_entry_pathname(header))
            return unreadable(reader, error);
        if (!(is_layer ? add_or_hide : add)(rootfs, reader, header, error))
            return false;
    }
    /* libarchive accepts an archive that is cut off between entries, so its end is checked here. A
     * layer has its digest for that. */
    if (!is_layer && stream->size > 0 &&
        archive_filter_bytes(reader, 0) == archive_read_header_position(reader))
        return bad_image(error, "it is cut short: the mark at the end of a tar archive is missing");
    const void *rest;
    while (read_stream(NULL, stream, &rest) > 0)
        continue;
    return true;
}

static bool unpack(struct rootfs *rootfs, int fd, bool is_layer, struct digest *plain,
                   struct error *error)
{
    autoreader struct archive *reader = must(archive_read_new());
    autofree char *chunk = must(malloc(CHUNK));
    struct stream stream = {rootfs->job, reader, .chunk = chunk, .digest = plain};
    bool done = open_stream(&stream, fd, error) && read_entries(rootfs, &stream, is_layer, error);
    gzclose_r(stream.file);
    if (stream.failed)
        *error = stream.error;
    return done && !stream.failed;
}

bool tar_unpack(struct rootfs *rootfs, int fd, struct error *error)
{
    return unpack(rootfs, fd, false, NULL, error);
}

bool tar_apply_layer(struct rootfs *rootfs, int fd, struct digest *plain, struct error *error)
{
    rootfs->layer++;
    return unpack(rootfs, fd, true, plain, error);
}

static bool copy_entries(struct rootfs *rootfs, struct archive *reader, size_t prefix_size,
                         struct archive_entry_linkresolver *links, struct error *error)
{
    struct stat work = {0};
    stat(".", &work);
    struct archive_entry *header, *unused;
    for (int status; (status = archive_read_next_header(reader, &header)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK)
            return bad_image(error, "cannot read all of it: %s", archive_error_string(reader));
        if (archive_entry_dev(header) == work.st_dev &&
            (ino_t)archive_entry_ino64(header) == work.st_ino)
            return bad_image(error, "the store of images lies within it: move MVBOX_HOME");
        archive_read_disk_descend(reader);
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s", archive_entry_pathname(header) + prefix_size);
        archive_entry_copy_pathname(header, *path ? path : "/");
        archive_entry_linkify(links, &header, &unused);
        if (!add(rootfs, reader, header, error))
            return fail_as(error, error->code, "at '%.150s': %s", path, error->message);
        progress_count(&rootfs->job->progress, rootfs->size, 0);
    }
    return true;
}

bool tar_copy_folder(struct rootfs *rootfs, int folder, struct error *error)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d/.", folder);
    autoreader struct archive *reader = must(archive_read_disk_new());
    archive_read_disk_set_symlink_physical(reader);
    archive_read_disk_set_behavior(reader, ARCHIVE_READDISK_NO_TRAVERSE_MOUNTS |
                                               ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL |
                                               ARCHIVE_READDISK_NO_FFLAGS);
    if (archive_read_disk_open(reader, path) != ARCHIVE_OK)
        return bad_image(error, "cannot read it: %s", archive_error_string(reader));
    struct archive_entry_linkresolver *links = must(archive_entry_linkresolver_new());
    archive_entry_linkresolver_set_strategy(links, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);
    bool copied = copy_entries(rootfs, reader, strlen(path), links, error);
    archive_entry_linkresolver_free(links);
    return copied;
}
