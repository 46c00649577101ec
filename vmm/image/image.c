#include "image/image.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file/io.h"
#include "base/text.h"
#include "image/erofs.h"
#include "image/settings.h"
#include "image/store.h"
#include "proto/monitor.h"

#define READ (O_RDONLY | O_CLOEXEC | O_NONBLOCK)

static bool check_root(struct image *image, const char *name, struct error *error)
{
    struct erofs_superblock super;
    if (!io_size(image->fd, &image->size) ||
        !io_read_at(image->fd, &super, sizeof super, EROFS_SUPERBLOCK_OFFSET) ||
        super.magic != EROFS_SUPER_MAGIC_V1 || super.block_bits != EROFS_BLOCK_BITS)
        return bad_image(error, "'%s' is not an image: make one with 'mvbox image import'", name);
    if (image->size < super.blocks * EROFS_BLOCK)
        return bad_image(error, "the image '%s' is cut short: copy or build it again", name);
    if (image->size > MONITOR_MAX_IMAGE)
        return bad_image(error, "the image '%s' does not fit: it has %s, and the most is %s", name,
                         SIZE_TEXT(image->size), SIZE_TEXT(MONITOR_MAX_IMAGE));
    return true;
}

bool image_open_folder(struct image *image, int folder, const char *name, struct error *error)
{
    *image = (struct image){.fd = -1};
    autoclose int settings = openat(folder, IMAGE_SETTINGS, READ);
    if (settings < 0 && errno == ENOENT)
        return bad_image(error, "'%s' has no image.json: make an image with 'mvbox image import'",
                         name);
    if (!settings_read(image, settings, name, error))
        return false;
    image->fd = openat(folder, IMAGE_ROOT, READ);
    if (image->fd < 0)
        return fail_errno_as(error, ERROR_IMAGE, "cannot open root.erofs of '%s'", name);
    return check_root(image, name, error);
}

static int find(const char *name, const char *built_in, struct store *store)
{
    char path[PATH_MAX];
    if (!strchr(name, '/') && *name && *name != '.' &&
        snprintf(path, sizeof path, "%s/%s", built_in, name) < (int)sizeof path) {
        int fd = open(path, READ);
        if (fd < 0 && errno == ENOENT)
            fd = store_find(store, name);
        if (fd >= 0 || errno != ENOENT)
            return fd;
    }
    return open(name, READ);
}

bool image_open(struct image *image, const char *name, const char *built_in, struct error *error)
{
    autostore struct store store = STORE_CLOSED;
    autoclose int fd = find(name, built_in, &store);
    struct stat status;
    *image = (struct image){.fd = -1};
    if (fd < 0 && errno == ENOENT)
        return bad_image(error, "there is no image '%s': see 'mvbox image list', or import it",
                         name);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno_as(error, ERROR_IMAGE, "cannot open the image '%s'", name);
    if (S_ISDIR(status.st_mode))
        return image_open_folder(image, fd, name, error);
    image->fd = take_fd(&fd);
    image->settings = settings_new();
    return check_root(image, name, error);
}

void image_close(struct image *image)
{
    free(image->variables);
    free(image->entrypoint);
    free(image->command);
    free(image->preload);
    json_decref(image->settings);
    close_fd(&image->fd);
    *image = (struct image){.fd = -1};
}
