#include "e2b/signature.h"

#include <nettle/memops.h>
#include <string.h>

#include "base/base64.h"
#include "base/timestamp.h"
#include "base/units.h"

#define VERSION "v1_"

struct signature {
    struct digest opening; /* of all that comes before the token */
    const char *expiry;
    struct buffer given;
};

static bool is_signed_by(const struct signature *signature, const char *key_hash,
                         const struct sandbox *sandbox)
{
    struct digest digest = signature->opening;
    char token[TOKEN_TEXT];
    uint8_t expected[DIGEST_SIZE];
    keys_make_token(key_hash, sandbox_id(sandbox), token);
    digest_add(&digest, token, strlen(token));
    digest_add(&digest, ":", *signature->expiry != '\0');
    digest_add(&digest, signature->expiry, strlen(signature->expiry));
    digest_bytes(&digest, expected);
    return memeql_sec(expected, buffer_data(&signature->given), sizeof expected);
}

/* The URL does not name its sandbox, so the tokens of all are tried. */
static struct sandbox *find_signer(struct request *request, const struct signature *signature)
{
    for (struct sandbox *sandbox = request->server->sandboxes.newest; sandbox;
         sandbox = sandbox->next) {
        const json_t *keys = sandbox_exists(sandbox) ? sandbox->tenant->limits.keys : NULL;
        for (size_t i = 0; i < json_array_size(keys); i++) {
            const char *hash = json_string_value(json_array_get(keys, i));
            if (is_signed_by(signature, hash, sandbox)) {
                memcpy(request->key_hash, hash, sizeof request->key_hash);
                return sandbox;
            }
        }
    }
    return NULL;
}

struct sandbox *signature_check(struct request *request, const char *operation)
{
    const char *text = request_query(request, "signature");
    const char *fields[] = {request_query(request, "path"), operation,
                            request_query(request, "username")};
    struct signature signature = {.expiry = request_query(request, "signature_expiration")};
    digest_begin(&signature.opening);
    for (size_t i = 0; i < COUNT(fields); i++) {
        digest_add(&signature.opening, fields[i], strlen(fields[i]));
        digest_add(&signature.opening, ":", 1);
    }
    uint64_t expiry = UINT64_MAX;
    bool is_whole =
        strncmp(text, VERSION, strlen(VERSION)) == 0 &&
        base64_decode(&signature.given, text + strlen(VERSION), strlen(text) - strlen(VERSION)) &&
        signature.given.size == DIGEST_SIZE &&
        (!*signature.expiry || units_parse_count(signature.expiry, &expiry));
    struct sandbox *sandbox = is_whole ? find_signer(request, &signature) : NULL;
    buffer_free(&signature.given);
    if (!sandbox)
        reply_problem(request, PROBLEM_UNAUTHENTICATED,
                      "the signature is missing or wrong, or its sandbox has ended: get a new URL");
    else if (expiry < (uint64_t)timestamp_now() / 1000000)
        reply_problem(request, PROBLEM_UNAUTHENTICATED,
                      "signature is already expired"); /* as E2B */
    return request->status ? NULL : sandbox;
}
