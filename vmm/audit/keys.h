/* The host's Ed25519 keys: one secret key, which signs, and the public half of every key
 * that the host has had. */
#pragma once

#include <nettle/eddsa.h>

#include "base/buffer.h"
#include "base/file/home.h"

/* The sizes of a public key and of a signature in hex, with a terminator. */
#define KEY_TEXT (2 * ED25519_KEY_SIZE + 1)
#define SIGNATURE_TEXT (2 * ED25519_SIGNATURE_SIZE + 1)

struct key {
    uint8_t secret[ED25519_KEY_SIZE], public[ED25519_KEY_SIZE];
};

/* Reads the secret key, and fails if it is damaged. A host that has none gets one. */
bool key_load(struct key *key, const struct home *home, struct error *error);

/* Replaces the host's key with a new one, and destroys the secret half of the old one. */
bool key_replace(struct key *key, const struct home *home, struct error *error);

void key_sign(const struct key *key, const char *data, size_t size, char signature[SIGNATURE_TEXT]);

/* Whether the public key has signed `data`. Both it and the signature are in lower-case hex, and
 * need no terminator. */
bool key_has_signed(const char *public, const char *data, size_t size, const char *signature);

/* Wipes the secret from memory. */
void key_forget(struct key *key);
#define autokey __attribute__((cleanup(key_forget)))

/* A keyring is a buffer of public keys. This reads one from the PEM file at `path`. If `path` is
 * NULL it reads the home's keys, of which there may be none. */
bool keyring_load(struct buffer *keyring, const struct home *home, const char *path,
                  struct error *error);

/* Both take hex as key_has_signed() does. The second asks whether any of the keys has signed. */
bool keyring_has(const struct buffer *keyring, const char *public);
bool keyring_has_signed(const struct buffer *keyring, const char *data, size_t size,
                        const char *signature);

/* Writes the keys in PEM. False with errno. */
bool keyring_write(const struct buffer *keyring, int fd);
