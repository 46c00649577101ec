/* The structures are those of RFC 8446, sections 4.1.2 and 5.1, and RFC 6066, section 3. */
#include "gateway/client_hello.h"

#include "base/buffer.h"

#define MAX_RECORD (16 * KIB)
#define MAJOR_VERSION 3
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM 34
#define SERVER_NAME 0
#define NAME_IS_HOST 0

/* Every byte is read through take(), which cannot pass the end. */
struct cursor {
    const uint8_t *data;
    size_t size;
};

static bool take(struct cursor *from, size_t size, struct cursor *taken)
{
    if (size > from->size)
        return false;
    *taken = (struct cursor){from->data, size};
    from->data += size;
    from->size -= size;
    return true;
}

static bool take_number(struct cursor *from, size_t width, size_t *number)
{
    struct cursor bytes;
    if (!take(from, width, &bytes))
        return false;
    *number = 0;
    for (size_t i = 0; i < width; i++)
        *number = *number << 8 | bytes.data[i];
    return true;
}

/* In TLS, a vector is a length of `width` bytes, followed by that many bytes. */
static bool take_vector(struct cursor *from, size_t width, struct cursor *vector)
{
    size_t size;
    return take_number(from, width, &size) && take(from, size, vector);
}

static bool parse_name(struct cursor extension, struct host *name)
{
    struct cursor list, text;
    size_t type;
    return take_vector(&extension, 2, &list) && extension.size == 0 &&
           take_number(&list, 1, &type) && type == NAME_IS_HOST && take_vector(&list, 2, &text) &&
           list.size == 0 && host_parse((const char *)text.data, text.size, name);
}

static enum hello_result parse_body(struct cursor body, struct host *name)
{
    struct cursor fixed, session, ciphers, compressions, extensions = {0};
    if (!take(&body, VERSION_AND_RANDOM, &fixed) || !take_vector(&body, 1, &session) ||
        !take_vector(&body, 2, &ciphers) || !take_vector(&body, 1, &compressions))
        return HELLO_MALFORMED;
    if (body.size > 0 && (!take_vector(&body, 2, &extensions) || body.size > 0))
        return HELLO_MALFORMED;

    enum hello_result result = HELLO_NAMELESS;
    while (extensions.size > 0) {
        struct cursor extension;
        size_t type;
        if (!take_number(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension))
            return HELLO_MALFORMED;
        if (type != SERVER_NAME)
            continue;
        if (result == HELLO_NAMED || !parse_name(extension, name))
            return HELLO_MALFORMED;
        result = HELLO_NAMED;
    }
    return result;
}

enum hello_result client_hello_parse(const void *data, size_t size, struct host *name)
{
    struct cursor wire = {data, MIN(size, HELLO_MAX_SIZE)}, fragment;
    autobuffer struct buffer joined = {0};
    size_t type, version, length;
    while (take_number(&wire, 1, &type) && take_number(&wire, 2, &version) &&
           take_number(&wire, 2, &length)) {
        if (type != HELLO_RECORD_TYPE || version >> 8 != MAJOR_VERSION || length == 0 ||
            length > MAX_RECORD)
            return HELLO_MALFORMED;
        if (!take(&wire, length, &fragment))
            break;
        buffer_append(&joined, fragment.data, fragment.size);

        struct cursor message = {(const uint8_t *)buffer_data(&joined), joined.size}, body;
        if (!take_number(&message, 1, &type) || type != CLIENT_HELLO)
            return HELLO_MALFORMED;
        if (take_vector(&message, 3, &body))
            return message.size == 0 ? parse_body(body, name) : HELLO_MALFORMED;
    }
    return size < HELLO_MAX_SIZE ? HELLO_INCOMPLETE : HELLO_MALFORMED;
}
