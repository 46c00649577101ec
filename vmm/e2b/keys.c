#include "e2b/keys.h"

#include <nettle/memops.h>
#include <string.h>
#include <sys/random.h>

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

void keys_make_token(const char *hash, const char *sandbox, char token[TOKEN_TEXT])
{
    static uint8_t secret[DIGEST_SIZE];
    static bool has_secret;
    if (!has_secret)
        randomize(secret, sizeof secret);
    has_secret = true;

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
