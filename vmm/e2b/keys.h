/* API keys, and the tokens with which a client reaches one sandbox. A key is random and long, so
 * one SHA-256 is enough to store it. A token is derived from the key that asked for it, and is
 * worthless once that key is revoked. Comparisons take constant time. */
#pragma once

#include "base/digest.h"

#define KEY_HASH_PREFIX "sha256:"
#define KEY_HASH_TEXT (sizeof KEY_HASH_PREFIX - 1 + DIGEST_TEXT)
#define KEY_MIN_LENGTH 20
#define TOKEN_TEXT DIGEST_TEXT

/* Prints a new key in the form that the SDKs insist on, and its hash. */
void keys_print_new(void);

void keys_hash(const char *key, char hash[KEY_HASH_TEXT]);

/* Whether an array of hashes, or NULL, has this one. */
bool keys_include(const json_t *hashes, const char hash[KEY_HASH_TEXT]);

void keys_make_token(const char *hash, const char *sandbox, char token[TOKEN_TEXT]);

/* The one of `hashes` from which the token was derived, or NULL. */
const char *keys_trace_token(const json_t *hashes, const char *sandbox, const char *token);

/* Reads the secret from which tokens are derived, or first makes it. It is kept in the home, so
 * that the tokens of paused sandboxes outlast the server. */
bool keys_load_secret(const struct home *home, struct error *error);
