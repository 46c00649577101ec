#include "audit/chain.h"

#include <string.h>

#include "base/file/io.h"
#include "base/text.h"

/* A signed line is BODY KEY_OPENING key SIGNATURE_OPENING signature CLOSING, and the signature
 * covers all that precedes SIGNATURE_OPENING. Signing the bytes, and not the JSON value, means that
 * checking needs no canonical form. */
#define KEY_OPENING ",\"key\":\""
#define SIGNATURE_OPENING "\",\"signature\":\""
#define CLOSING "\"}"
#define LENGTH(literal) (sizeof(literal) - 1)
#define KEY_DIGITS ((size_t)2 * ED25519_KEY_SIZE)
#define SIGNATURE_DIGITS ((size_t)2 * ED25519_SIGNATURE_SIZE)

static int collect(const char *data, size_t size, void *line)
{
    buffer_append(line, data, size);
    return 0;
}

static void append_text(struct buffer *line, const char *text)
{
    buffer_append(line, text, strlen(text));
}

static void sign(struct buffer *line, const struct key *key)
{
    char public[KEY_TEXT], signature[SIGNATURE_TEXT];
    text_hex(public, key->public, sizeof key->public);
    line->size--; /* the closing brace */
    append_text(line, KEY_OPENING);
    append_text(line, public);
    key_sign(key, buffer_data(line), line->size, signature);
    append_text(line, SIGNATURE_OPENING);
    append_text(line, signature);
    append_text(line, CLOSING);
}

void chain_append(void *owner, json_t *event)
{
    struct chain *chain = owner;
    if (chain->failure)
        return;
    json_auto_t *linked = must(json_copy(event));
    json_put(linked, "prev", *chain->head ? json_string(chain->head) : json_null());
    autobuffer struct buffer line = {0};
    if (json_dump_callback(linked, collect, &line, JSON_COMPACT) < 0) {
        chain->failure = EILSEQ;
        return;
    }
    if (chain->signer)
        sign(&line, chain->signer);
    digest_text_of(buffer_data(&line), line.size, chain->head);
    append_text(&line, "\n");
    if (line.size > LINES_MAX_SIZE)
        chain->failure = EMSGSIZE;
    else if (!io_write_all(chain->fd, buffer_data(&line), line.size))
        chain->failure = errno;
}

bool chain_follows(char head[DIGEST_TEXT], const struct lines *lines)
{
    bool follows = lines->event && field_count(lines->event, "seq") == lines->number &&
                   field_is(lines->event, "prev", head);
    digest_text_of(lines->text, lines->size, head);
    return follows;
}

const char *chain_check_signature(const char *line, size_t size, const struct buffer *keyring)
{
    const size_t trailer = LENGTH(SIGNATURE_OPENING) + SIGNATURE_DIGITS + LENGTH(CLOSING);
    if (size < KEY_DIGITS + trailer)
        return "is not signed";
    const char *end = line + size - trailer;
    const char *public = end - KEY_DIGITS, *signature = end + LENGTH(SIGNATURE_OPENING);
    if (memcmp(end, SIGNATURE_OPENING, LENGTH(SIGNATURE_OPENING)) != 0 ||
        memcmp(line + size - LENGTH(CLOSING), CLOSING, LENGTH(CLOSING)) != 0 ||
        !key_has_signed(public, line, size - trailer, signature))
        return "does not match its signature";
    return keyring_has(keyring, public) ? NULL
                                        : "is signed with an unknown key: pass --key what 'mvbox "
                                          "audit key export' now prints on its host";
}
