/* The size and the SHA-256 of some bytes. A record identifies by these the data that it does not
 * keep. */
#pragma once

#include <nettle/sha2.h>

#include "base/file/home.h"

#define DIGEST_SIZE SHA256_DIGEST_SIZE
#define DIGEST_TEXT (2 * DIGEST_SIZE + 1)

struct digest {
    struct sha256_ctx hash;
    uint64_t size;
};

void digest_begin(struct digest *digest);
void digest_add(struct digest *digest, const void *data, size_t size);

/* Adds all of a file, and leaves its offset alone. False with errno. */
bool digest_add_file(struct digest *digest, int fd);

/* These give the digest of what has been added so far. The object is {"size", "sha256"}. */
void digest_bytes(const struct digest *digest, uint8_t bytes[DIGEST_SIZE]);
void digest_text(const struct digest *digest, char text[DIGEST_TEXT]);
json_t *digest_describe(const struct digest *digest);

/* Whether these bytes are a digest as digest_text() writes it. */
bool digest_is_text(const char text[DIGEST_TEXT]);

/* These hash bytes that are all in memory. */
void digest_bytes_of(const void *data, size_t size, uint8_t bytes[DIGEST_SIZE]);
void digest_text_of(const char *data, size_t size, char text[DIGEST_TEXT]);
json_t *digest_describe_bytes(const char *data, size_t size);

/* HMAC-SHA-256. */
void digest_keyed(const uint8_t key[DIGEST_SIZE], const void *data, size_t size,
                  uint8_t bytes[DIGEST_SIZE]);

/* Describes a large file, and caches the result in the home until the file changes. Returns JSON's
 * null for a device, since its changes cannot be detected; NULL with errno. */
json_t *digest_describe_cached(const struct home *home, int fd);
