#include "base/digest.h"

#include <fcntl.h>
#include <nettle/hmac.h>
#include <nettle/version.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file/io.h"
#include "base/file/staged.h"
#include "base/text.h"

#define CHUNK (256 * KIB)

/* Before version 4, Nettle's *_digest functions also take the length of their result. No other
 * file calls them. */
#if NETTLE_VERSION_MAJOR < 4
#define RESULT(bytes) DIGEST_SIZE, bytes
#else
#define RESULT(bytes) bytes
#endif

void digest_begin(struct digest *digest)
{
    sha256_init(&digest->hash);
    digest->size = 0;
}

void digest_add(struct digest *digest, const void *data, size_t size)
{
    sha256_update(&digest->hash, size, data);
    digest->size += size;
}

bool digest_add_file(struct digest *digest, int fd)
{
    autofree char *chunk = must(malloc(CHUNK));
    ssize_t size;
    for (off_t offset = 0; (size = pread(fd, chunk, CHUNK, offset)) > 0; offset += size)
        digest_add(digest, chunk, (size_t)size);
    return size == 0;
}

void digest_bytes(const struct digest *digest, uint8_t bytes[DIGEST_SIZE])
{
    struct sha256_ctx hash = digest->hash;
    sha256_digest(&hash, RESULT(bytes));
}

void digest_text(const struct digest *digest, char text[DIGEST_TEXT])
{
    uint8_t bytes[DIGEST_SIZE];
    digest_bytes(digest, bytes);
    text_hex(text, bytes, sizeof bytes);
}

bool digest_is_text(const char text[DIGEST_TEXT])
{
    return !text[DIGEST_TEXT - 1] && strspn(text, "0123456789abcdef") == DIGEST_TEXT - 1;
}

static json_t *describe(uint64_t size, const char *text)
{
    return must(json_pack("{s:I, s:s}", "size", (json_int_t)size, "sha256", text));
}

json_t *digest_describe(const struct digest *digest)
{
    char text[DIGEST_TEXT];
    digest_text(digest, text);
    return describe(digest->size, text);
}

void digest_bytes_of(const void *data, size_t size, uint8_t bytes[DIGEST_SIZE])
{
    struct digest digest;
    digest_begin(&digest);
    digest_add(&digest, data, size);
    digest_bytes(&digest, bytes);
}

void digest_text_of(const char *data, size_t size, char text[DIGEST_TEXT])
{
    uint8_t bytes[DIGEST_SIZE];
    digest_bytes_of(data, size, bytes);
    text_hex(text, bytes, sizeof bytes);
}

json_t *digest_describe_bytes(const char *data, size_t size)
{
    char text[DIGEST_TEXT];
    digest_text_of(data, size, text);
    return describe(size, text);
}

void digest_keyed(const uint8_t key[DIGEST_SIZE], const void *data, size_t size,
                  uint8_t bytes[DIGEST_SIZE])
{
    struct hmac_sha256_ctx hash;
    hmac_sha256_set_key(&hash, DIGEST_SIZE, key);
    hmac_sha256_update(&hash, size, data);
    hmac_sha256_digest(&hash, RESULT(bytes));
}

/* A cache that cannot be written costs only time, so a failure is passed over. */
static void write_cache(int folder, const char *name, const char *version, const char *text)
{
    struct staged staged;
    if (staged_open(&staged, folder, O_WRONLY, 0600) &&
        dprintf(staged.fd, "%s%s", version, text) > 0)
        staged_commit(&staged, name, STAGED_SUPPLANT);
    staged_discard(&staged);
}

json_t *digest_describe_cached(const struct home *home, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return NULL;
    if (!S_ISREG(status.st_mode))
        return json_null();

    /* The ctime cannot be set back, and is taken before the file is read. So a later version of the
     * file cannot be mistaken for the one that was hashed. */
    char path[sizeof HOME_DIGESTS + 48], version[128], known[sizeof version + DIGEST_TEXT] = "",
                                                                              text[DIGEST_TEXT];
    snprintf(path, sizeof path, HOME_DIGESTS "/%lx-%lx", status.st_dev, status.st_ino);
    size_t size = (size_t)snprintf(version, sizeof version, "%ld %ld.%09ld %ld.%09ld ",
                                   status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                                   status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    if (io_read_text(home->folder, path, known, sizeof known) &&
        strncmp(known, version, size) == 0 && digest_is_text(known + size))
        return describe((uint64_t)status.st_size, known + size);

    struct digest digest;
    digest_begin(&digest);
    if (!digest_add_file(&digest, fd))
        return NULL;
    digest_text(&digest, text);
    autoclose int folder = folder_open(home->folder, HOME_DIGESTS, true);
    write_cache(folder, basename(path), version, text);
    return describe(digest.size, text);
}
