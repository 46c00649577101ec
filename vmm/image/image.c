#include "image/image.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/io.h"
#include "base/text.h"
#include "monitor/protocol.h"

#define SUPERBLOCK_OFFSET 1024
#define BLOCK_BITS 12
#define MAX_SETTINGS MIB

#define bad_image(error, ...) fail_as(error, ERROR_IMAGE, __VA_ARGS__)

/* The beginning of struct erofs_super_block, in Linux's fs/erofs/erofs_fs.h. */
struct superblock {
    uint32_t magic, checksum, compatible_features;
    uint8_t block_bits, extra_slots;
    uint16_t root;
    uint64_t inodes, build_time;
    uint32_t build_nanoseconds, blocks;
};

static bool check_root(struct image *image, const char *name, struct error *error)
{
    struct superblock super;
    if (!io_size(image->fd, &image->size) ||
        !io_read_at(image->fd, &super, sizeof super, SUPERBLOCK_OFFSET) ||
        super.magic != EROFS_SUPER_MAGIC_V1 || super.block_bits != BLOCK_BITS)
        return bad_image(error, "'%s' is not an image: make one with 'mkfs.erofs -E noinline_data'",
                         name);
    if (image->size < (uint64_t)super.blocks << BLOCK_BITS)
        return bad_image(error, "the image '%s' is cut short: copy or build it again", name);
    if (image->size > MONITOR_MAX_IMAGE)
        return bad_image(error, "the image '%s' does not fit: it has %s, and the most is %s", name,
                         SIZE_TEXT(image->size), SIZE_TEXT(MONITOR_MAX_IMAGE));
    return true;
}

static bool take_settings(struct image *image, json_t *settings, const char *name,
                          struct error *error)
{
    json_error_t problem;
    json_int_t format = 0, memory = 0;
    json_t *modules = NULL, *module;
    if (json_unpack(settings, "{s:I}", "format", &format) == 0 && format != IMAGE_FORMAT)
        return bad_image(error, "the image '%s' has format %lld, and this mvbox reads format %d",
                         name, format, IMAGE_FORMAT);
    if (json_unpack_ex(settings, &problem, JSON_STRICT, "{s:I, s?{s:o, s?I}}", "format", &format,
                       "preload", "modules", &modules, "min_memory", &memory) < 0)
        return bad_image(error, "image.json of '%s' is wrong: %s", name, problem.text);
    if (!modules)
        return true;

    size_t index;
    bool valid = json_array_size(modules) > 0 && memory >= 0;
    image->preload = must(calloc(json_array_size(modules) + 1, sizeof *image->preload));
    image->preload_memory = (uint64_t)memory;
    json_array_foreach (modules, index, module) {
        valid = valid && json_is_string(module);
        if (valid)
            image->preload[index] = must(strdup(json_string_value(module)));
    }
    return valid || bad_image(error,
                              "image.json of '%s' is wrong: \"modules\" must list names, and "
                              "\"min_memory\" be a number of bytes",
                              name);
}

static bool read_settings(struct image *image, int folder, const char *name, struct error *error)
{
    autoclose int fd = openat(folder, "image.json", O_RDONLY | O_CLOEXEC);
    autobuffer struct buffer text = {0};
    if (fd < 0 || !buffer_read_file(&text, fd, MAX_SETTINGS))
        return fail_errno_as(error, ERROR_IMAGE, "cannot read image.json of '%s'", name);
    text_skip_mark(&text);
    json_error_t problem;
    json_auto_t *settings =
        json_loadb(buffer_data(&text), text.size, JSON_REJECT_DUPLICATES, &problem);
    if (!settings)
        return bad_image(error, "image.json of '%s' is not JSON in UTF-8: line %d: %s", name,
                         problem.line, problem.text);
    return take_settings(image, settings, name, error);
}

static int find(const char *name, const char *built_in)
{
    char path[PATH_MAX];
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
    if (!strchr(name, '/') && *name && *name != '.' &&
        snprintf(path, sizeof path, "%s/%s", built_in, name) < (int)sizeof path) {
        int fd = open(path, flags);
        if (fd >= 0 || errno != ENOENT)
            return fd;
    }
    return open(name, flags);
}

bool image_open(struct image *image, const char *name, const char *built_in, struct error *error)
{
    *image = (struct image){.fd = find(name, built_in)};
    struct stat status;
    if (image->fd < 0 && errno == ENOENT)
        return bad_image(error, "there is no image '%s': use base, python, or the path of one",
                         name);
    if (image->fd < 0 || fstat(image->fd, &status) < 0)
        return fail_errno_as(error, ERROR_IMAGE, "cannot open the image '%s'", name);

    if (S_ISDIR(status.st_mode)) {
        autoclose int folder = take_fd(&image->fd);
        if (!read_settings(image, folder, name, error))
            return false;
        image->fd = openat(folder, "root.erofs", O_RDONLY | O_CLOEXEC);
        if (image->fd < 0)
            return fail_errno_as(error, ERROR_IMAGE, "cannot open root.erofs of '%s'", name);
    }
    return check_root(image, name, error);
}

void image_close(struct image *image)
{
    for (char **module = image->preload; module && *module; module++)
        free(*module);
    free(image->preload);
    image->preload = NULL;
    close_fd(&image->fd);
}
