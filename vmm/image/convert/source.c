#include "image/convert/source.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>

#include "base/file/io.h"
#include "base/text.h"
#include "image/identity.h"

/* Registries put the same limit on a manifest. */
#define MAX_JSON (4 * MIB)

int source_open(const struct source *source, const char *path)
{
    if (source->folder < 0)
        return rootfs_read(source->unpacked, path);
    /* Opening a device can have side effects, so the file's type is checked through O_PATH
     * first. */
    autoclose int found = io_open_restricted(source->folder, path, O_PATH, RESOLVE_IN_ROOT);
    struct stat status;
    if (found < 0 || fstat(found, &status) < 0)
        return -1;
    char again[32];
    snprintf(again, sizeof again, "/proc/self/fd/%d", found);
    errno = EINVAL;
    return S_ISREG(status.st_mode) ? open(again, O_RDONLY | O_CLOEXEC) : -1;
}

bool source_has(const struct source *source, const char *path)
{
    autoclose int fd = source_open(source, path);
    return fd >= 0 || errno == EACCES;
}

static bool check_digest(int fd, const char *path, const char *expected, uint64_t max_size,
                         struct error *error)
{
    struct stat status;
    struct digest digest;
    char found[DIGEST_TEXT];
    digest_begin(&digest);
    if (fd >= 0 && fstat(fd, &status) == 0 && (uint64_t)status.st_size > max_size)
        return bad_image(error, "'%.100s' is larger than %s%s", path, SIZE_TEXT(max_size),
                         max_size == MAX_JSON ? "" : ": raise --max-size");
    if (fd < 0 || (expected && !digest_add_file(&digest, fd)))
        return fail_errno_as(error, ERROR_IMAGE, "cannot read '%.100s'", path);
    digest_text(&digest, found);
    const char *digits = identity_digits(expected);
    return !expected || (digits && strcmp(digits, found) == 0) ||
           bad_image(error, "'%.100s' does not match its digest: it is damaged or was altered",
                     path);
}

int source_open_checked(const struct source *source, const char *path, const char *digest,
                        struct job *job, struct error *error)
{
    autoclose int fd = source_open(source, path);
    if (check_digest(fd, path, digest, job->max_size, error))
        return take_fd(&fd);
    return -1;
}

json_t *source_json(const struct source *source, const char *path, const char *digest,
                    struct error *error)
{
    autoclose int fd = source_open(source, path);
    autobuffer struct buffer text = {0};
    if (!check_digest(fd, path, digest, MAX_JSON, error))
        return NULL;
    if (!buffer_read_file(&text, fd, MAX_JSON)) {
        error_set(error, ERROR_IMAGE, errno, "cannot read '%.100s'", path);
        return NULL;
    }
    json_error_t problem;
    json_t *value = json_loadb(buffer_data(&text), text.size, 0, &problem);
    if (!value)
        error_set(error, ERROR_IMAGE, 0, "'%.100s' is not JSON: line %d: %s", path, problem.line,
                  problem.text);
    return value;
}
