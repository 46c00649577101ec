#include "audit/keys.h"

#include <fcntl.h>
#include <nettle/base16.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>

#include "base/base64.h"
#include "base/digest.h"
#include "base/file/io.h"
#include "base/file/staged.h"
#include "base/text.h"

#define SECRET_FILE "secret"
#define PUBLIC_FILE "public.pem"
#define PEM_BEGIN "-----BEGIN PUBLIC KEY-----"
#define PEM_END "-----END PUBLIC KEY-----"
#define MAX_PEM_BODY 256
#define MAX_KEYRING (16 * MIB)

/* What precedes an Ed25519 key in a SubjectPublicKeyInfo (RFC 8410, section 4). */
static const uint8_t der_prefix[] = {0x30, 0x2a, 0x30, 0x05, 0x06, 0x03,
                                     0x2b, 0x65, 0x70, 0x03, 0x21, 0x00};
#define DER_SIZE (sizeof der_prefix + ED25519_KEY_SIZE)

void key_sign(const struct key *key, const char *data, size_t size, char signature[SIGNATURE_TEXT])
{
    uint8_t bytes[ED25519_SIGNATURE_SIZE];
    ed25519_sha512_sign(key->public, key->secret, size, (const uint8_t *)data, bytes);
    text_hex(signature, bytes, sizeof bytes);
}

/* Accepts only lower case, so that no byte of a signed line can change and leave it valid. */
static bool decode_hex(uint8_t *bytes, size_t size, const char *digits)
{
    struct base16_decode_ctx decoder;
    for (size_t i = 0; i < 2 * size; i++)
        if (!digits[i] || !strchr("0123456789abcdef", digits[i]))
            return false;
    base16_decode_init(&decoder);
    return base16_decode_update(&decoder, &size, bytes, 2 * size, digits);
}

static bool verify(const void *public, const char *data, size_t size, const char *signature)
{
    uint8_t bytes[ED25519_SIGNATURE_SIZE];
    return decode_hex(bytes, sizeof bytes, signature) &&
           ed25519_sha512_verify(public, size, (const uint8_t *)data, bytes);
}

bool key_has_signed(const char *public, const char *data, size_t size, const char *signature)
{
    uint8_t bytes[ED25519_KEY_SIZE];
    return decode_hex(bytes, sizeof bytes, public) && verify(bytes, data, size, signature);
}

void key_forget(struct key *key)
{
    explicit_bzero(key, sizeof *key);
}

static bool write_pem(int fd, const void *public)
{
    uint8_t der[DER_SIZE];
    autobuffer struct buffer text = {0};
    memcpy(der, der_prefix, sizeof der_prefix);
    memcpy(der + sizeof der_prefix, public, ED25519_KEY_SIZE);
    base64_encode(&text, der, sizeof der);
    return dprintf(fd, PEM_BEGIN "\n%s\n" PEM_END "\n", buffer_data(&text)) > 0;
}

/* The public half reaches the disk first, so that a power cut cannot leave signatures that no
 * known key can check. */
static bool create_key(struct key *key, int folder)
{
    if (getrandom(key->secret, sizeof key->secret, 0) != sizeof key->secret)
        return false;
    ed25519_sha512_public_key(key->public, key->secret);
    autoclose int public =
        openat(folder, PUBLIC_FILE, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (public < 0 || !write_pem(public, key->public) || fsync(public) < 0)
        return false;
    struct staged staged;
    bool created = staged_open(&staged, folder, O_WRONLY, 0600) &&
                   io_write_all(staged.fd, key, sizeof *key) && fsync(staged.fd) == 0 &&
                   staged_commit(&staged, SECRET_FILE, STAGED_SWAP) && fsync(folder) == 0;
    staged_discard(&staged);
    return created;
}

/* The file holds both halves, so a changed bit in either shows as a mismatch: EBADMSG. Deriving one
 * half from the other takes as long as signing, so the same bytes are checked only once. */
static bool read_key(struct key *key, const struct home *home)
{
    static uint8_t checked[DIGEST_SIZE];
    uint8_t digest[DIGEST_SIZE], derived[ED25519_KEY_SIZE];
    autoclose int fd = openat(home->folder, HOME_KEYS "/" SECRET_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !io_read_all(fd, key, sizeof *key))
        return false;
    digest_bytes_of(key, sizeof *key, digest);
    if (memcmp(digest, checked, sizeof digest) == 0)
        return true;
    ed25519_sha512_public_key(derived, key->secret);
    errno = EBADMSG;
    if (memcmp(derived, key->public, sizeof derived) != 0)
        return false;
    memcpy(checked, digest, sizeof digest);
    return true;
}

bool key_load(struct key *key, const struct home *home, struct error *error)
{
    if (read_key(key, home))
        return true;
    /* When several first runs race, one makes the key and the others find it. */
    autoclose int folder = errno == ENOENT ? folder_open(home->folder, HOME_KEYS, true) : -1;
    if (folder >= 0 && flock(folder, LOCK_EX) == 0 &&
        (read_key(key, home) || (errno == ENOENT && create_key(key, folder))))
        return true;
    /* Rotating destroys the key, so it is advised only when the key is known to be lost. */
    if (errno == EBADMSG || errno == ENODATA)
        return fail(error,
                    "the signing key is damaged: restore it, or make a new one with 'mvbox audit "
                    "key rotate'; cannot use %s/" HOME_KEYS "/" SECRET_FILE,
                    home->path);
    return fail_errno(error, "%s; cannot use %s/" HOME_KEYS "/" SECRET_FILE, home_remedy(errno),
                      home->path);
}

bool key_replace(struct key *key, const struct home *home, struct error *error)
{
    autoclose int folder = folder_open(home->folder, HOME_KEYS, true);
    return (folder >= 0 && flock(folder, LOCK_EX) == 0 && create_key(key, folder)) ||
           fail_errno(error, "cannot write a new key in %s/" HOME_KEYS, home->path);
}

static bool add_key(struct buffer *keyring, const char *text, size_t size)
{
    autobuffer struct buffer der = {0};
    if (size > MAX_PEM_BODY || !base64_decode(&der, text, size) || der.size != DER_SIZE ||
        memcmp(buffer_data(&der), der_prefix, sizeof der_prefix) != 0)
        return false;
    buffer_append(keyring, buffer_data(&der) + sizeof der_prefix, ED25519_KEY_SIZE);
    return true;
}

static bool parse_pem(struct buffer *keyring, const char *text)
{
    while ((text = strstr(text, PEM_BEGIN))) {
        text += strlen(PEM_BEGIN);
        const char *end = strstr(text, PEM_END);
        if (!end || !add_key(keyring, text, (size_t)(end - text)))
            return false;
    }
    return keyring->size > 0;
}

bool keyring_load(struct buffer *keyring, const struct home *home, const char *path,
                  struct error *error)
{
    const char *name = path ? path : HOME_KEYS "/" PUBLIC_FILE;
    autoclose int fd = openat(path ? AT_FDCWD : home->folder, name, O_RDONLY | O_CLOEXEC);
    if (!path && fd < 0 && (errno == ENOENT || home->folder < 0))
        return true;
    autobuffer struct buffer text = {0};
    if (fd < 0 || !buffer_read_file(&text, fd, MAX_KEYRING))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the public keys in '%s'", name);
    buffer_append(&text, "", 1);
    return parse_pem(keyring, buffer_data(&text)) ||
           fail_as(error, ERROR_INPUT,
                   "'%s' is not a file of Ed25519 public keys: 'mvbox audit key export' writes one",
                   name);
}

bool keyring_has(const struct buffer *keyring, const char *public)
{
    uint8_t bytes[ED25519_KEY_SIZE];
    if (!decode_hex(bytes, sizeof bytes, public))
        return false;
    for (size_t at = 0; at < keyring->size; at += ED25519_KEY_SIZE)
        if (memcmp(buffer_data(keyring) + at, bytes, sizeof bytes) == 0)
            return true;
    return false;
}

bool keyring_has_signed(const struct buffer *keyring, const char *data, size_t size,
                        const char *signature)
{
    for (size_t at = 0; at < keyring->size; at += ED25519_KEY_SIZE)
        if (verify(buffer_data(keyring) + at, data, size, signature))
            return true;
    return false;
}

bool keyring_write(const struct buffer *keyring, int fd)
{
    for (size_t at = 0; at < keyring->size; at += ED25519_KEY_SIZE)
        if (!write_pem(fd, buffer_data(keyring) + at))
            return false;
    return true;
}
