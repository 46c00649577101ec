#include "e2b/keys.h"

#include <fcntl.h>
#include <nettle/memops.h>
#include <string.h>
#include <sys/random.h>

#include "base/file/io.h"
#include "base/file/staged.h"
#include "base/text.h"

#define KEY_BYTES 24

static void randomize(uint8_t *bytes, size_t size)
{
    if (getrandom(bytes, size, 0) != (ssize_t)size)
        abort();
}

void keys_print_new(void)
{
    uint8_t bytes[KEY_BYTES];
    char key[sizeof "e2b_" + 2 * sizeof bytes] = "e2b_", hash[KEY_HASH_TEXT];
    randomize(bytes, sizeof bytes);
    text_hex(key + strlen(key), bytes, sizeof bytes);
    keys_hash(key, hash);
    printf("%s\n%s\n", key, hash);
}

void keys_hash(const char *key, char hash[KEY_HASH_TEXT])
{
    digest_text_of(key, strlen(key), stpcpy(hash, KEY_HASH_PREFIX));
}

bool keys_include(const json_t *hashes, const char hash[KEY_HASH_TEXT])
{
    int found = 0;
    for (size_t i = 0; i < json_array_size(hashes); i++)
        found |= memeql_sec(json_string_value(json_array_get(hashes, i)), hash, KEY_HASH_TEXT);
    return found;
}

static uint8_t secret[DIGEST_SIZE];

/* Of two servers that make the file at once, both read the first one's. */
bool keys_load_secret(const struct home *home, struct error *error)
{
    struct staged file = {.fd = -1};
    randomize(secret, sizeof secret);
    if (faccessat(home->folder, HOME_TOKEN_KEY, F_OK, 0) < 0 &&
        staged_open(&file, home->folder, O_WRONLY, 0600) &&
        io_write_all(file.fd, secret, sizeof secret) && fsync(file.fd) == 0)
        staged_commit(&file, HOME_TOKEN_KEY, STAGED_KEEP);
    staged_discard(&file);
    autoclose int fd = folder_read(home->folder, HOME_TOKEN_KEY);
    return (fd >= 0 && io_read_all(fd, secret, sizeof secret)) ||
           fail_errno(error, "%s; cannot use %s/" HOME_TOKEN_KEY, home_remedy(errno), home->path);
}

void keys_make_token(const char *hash, const char *sandbox, char token[TOKEN_TEXT])
{
    autobuffer struct buffer message = {0};
    uint8_t bytes[DIGEST_SIZE];
    buffer_append(&message, hash, KEY_HASH_TEXT);
    buffer_append(&message, sandbox, strlen(sandbox));
    digest_keyed(secret, buffer_data(&message), message.size, bytes);
    text_hex(token, bytes, sizeof bytes);
}

const char *keys_trace_token(const json_t *hashes, const char *sandbox, const char *token)
{
    const char *found = NULL;
    for (size_t i = 0; i < json_array_size(hashes) && strlen(token) == TOKEN_TEXT - 1; i++) {
        const char *hash = json_string_value(json_array_get(hashes, i));
        char expected[TOKEN_TEXT];
        keys_make_token(hash, sandbox, expected);
        found = memeql_sec(expected, token, sizeof expected) ? hash : found;
    }
    return found;
}
