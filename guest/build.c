#include "guest/build.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/xattr.h>
#include <tar.h>

#include "base/file/io.h"
#include "guest/system/root.h"
#include "proto/tree/walk.h"

#define CHANGES "/.mvbox/changes"
#define WHITEOUT ".wh."
#define BLOCK 512
#define LONG_NAME 'L' /* GNU's entries that hold the next one's path, */
#define LONG_LINK 'K' /* and its target */

bool build_begin(const struct system *system, struct error *error)
{
    autoclose int upper = open_tree(system->writable, "upper", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (upper < 0 || !root_set_writable("/", true) || !root_set_writable(OWN_FOLDER, true) ||
        mkdir(CHANGES, 0700) < 0 ||
        move_mount(upper, "", AT_FDCWD, CHANGES, MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        link("/.mvbox/bin/mvbox-call", BUILD_PACKER) < 0)
        return fail_errno(error, "cannot make the root writable");
    /* The agent's link is not part of the image, and would break "useradd -m user". */
    if (faccessat(upper, "." USER_FOLDER, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        unlink(USER_FOLDER);
    return true;
}

struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8], type, target[100];
    char magic[8], rest[247];
};

/* The functions below ignore write errors, which ferror() finds at the end. */
static void pad(uint64_t size)
{
    static const char zeros[BLOCK];
    fwrite(zeros, 1, -size % BLOCK, stdout);
}

static void put_octal(char *field, size_t digits, uint64_t number)
{
    for (; digits > 0; number >>= 3)
        field[--digits] = (char)('0' + (number & 7));
}

static void put_header(char type, const char *path, const char *target, const struct stat *status,
                       uint64_t size);

static void put_text(char *field, size_t room, const char *text, char type)
{
    size_t size = strlen(text) + 1;
    memcpy(field, text, MIN(size, room));
    if (size <= room)
        return;
    put_header(type, "././@LongLink", "", &(struct stat){0}, size);
    fwrite(text, 1, size, stdout);
    pad(size);
}

static void put_header(char type, const char *path, const char *target, const struct stat *status,
                       uint64_t size)
{
    struct header header = {.type = type, .magic = "ustar  "};
    memset(header.checksum, ' ', sizeof header.checksum);
    put_text(header.target, sizeof header.target, target, LONG_LINK);
    put_text(header.name, sizeof header.name, path, LONG_NAME);
    put_octal(header.mode, sizeof header.mode - 1, status->st_mode & 07777);
    put_octal(header.size, sizeof header.size, size);
    put_octal(header.time, sizeof header.time - 1, (uint64_t)MAX(status->st_mtime, 0));
    uint64_t sum = 0;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    put_octal(header.checksum, sizeof header.checksum - 1, sum);
    fwrite(&header, sizeof header, 1, stdout);
}

struct first_name {
    ino_t inode;
    char path[];
};

static int compare_inodes(const void *a, const void *b)
{
    ino_t one = ((const struct first_name *)a)->inode,
          other = ((const struct first_name *)b)->inode;
    return (one > other) - (one < other);
}

/* Returns the path under which a hard link to this file was already written, or NULL. */
static const char *earlier_name(void **names, const struct walk *walk)
{
    size_t size = strlen(walk->path) + 1;
    struct first_name *name = must(malloc(sizeof *name + size));
    name->inode = walk->status.st_ino;
    memcpy(name->path, walk->path, size);
    const struct first_name *first = *(void **)must(tsearch(name, names, compare_inodes));
    if (first == name)
        return NULL;
    free(name);
    return first->path;
}

static bool put_file(const struct walk *walk, void **names)
{
    static char chunk[64 * KIB];
    const char *earlier = walk->status.st_nlink > 1 ? earlier_name(names, walk) : NULL;
    uint64_t size = earlier ? 0 : (uint64_t)walk->status.st_size;
    put_header(earlier ? LNKTYPE : REGTYPE, walk->path, earlier ? earlier : "", &walk->status,
               size);
    autoclose int fd = walk_open(walk);
    for (uint64_t left = size, piece; left > 0; left -= piece) {
        piece = MIN(left, sizeof chunk);
        if (!io_read_all(fd, chunk, piece))
            return false;
        fwrite(chunk, 1, piece, stdout);
    }
    pad(size);
    return true;
}

/* overlayfs marks a removed name with a device, and a folder that was made anew with an attribute.
 * No other device, pipe or socket belongs in an image, so each counts as removed. */
static bool put_entry(const struct walk *walk, void **names)
{
    const struct stat *status = &walk->status;
    char text[2 * PATH_MAX] = "";
    if (S_ISREG(status->st_mode))
        return put_file(walk, names);
    if (S_ISLNK(status->st_mode)) {
        if (readlinkat(walk->parent, walk->name, text, PATH_MAX) < 0)
            return false;
        put_header(SYMTYPE, walk->path, text, status, 0);
    } else if (S_ISDIR(status->st_mode)) {
        char opaque = 0;
        put_header(DIRTYPE, walk->path, "", status, 0);
        snprintf(text, sizeof text, CHANGES "/%s", walk->path);
        getxattr(text, "trusted.overlay.opaque", &opaque, 1);
        snprintf(text, sizeof text, "%s/" WHITEOUT WHITEOUT ".opq", walk->path);
        if (opaque == 'y')
            put_header(REGTYPE, text, "", status, 0);
    } else {
        const char *name = basename(walk->path);
        snprintf(text, sizeof text, "%.*s" WHITEOUT "%s", (int)(name - walk->path), walk->path,
                 name);
        put_header(REGTYPE, text, "", status, 0);
    }
    return true;
}

static bool pack(struct error *error)
{
    static struct walk walk;
    static void *names;
    bool done = false;
    if (!walk_begin(&walk, CHANGES, "", error))
        return false;
    while (walk_next(&walk, &done, error)) {
        if (done)
            return (fflush(stdout) == 0 && !ferror(stdout)) || fail_errno(error, "cannot write");
        if (walk.cut_off)
            return fail(error, "'/%.200s' is nested too deeply", walk.path);
        if (strncmp(basename(walk.path), WHITEOUT, strlen(WHITEOUT)) == 0)
            return fail(error, "no name in an image can begin with " WHITEOUT ": rename '/%.200s'",
                        walk.path);
        if (!put_entry(&walk, &names))
            return fail_errno(error, "cannot read '/%.200s'", walk.path);
    }
    return false;
}

int build_pack_main(void)
{
    static char room[64 * KIB];
    struct error error;
    setvbuf(stdout, room, _IOFBF, sizeof room);
    if (pack(&error))
        return EXIT_SUCCESS;
    fputs(error.message, stderr);
    return EXIT_FAILURE;
}
