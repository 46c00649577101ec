/* Feeds the ClientHello reader. Its verdict must not depend on how the bytes were cut up.
 * Covers: vmm/gateway/client_hello.c */
#include <string.h>

#include "base/buffer.h"
#include "gateway/client_hello.h"
#include "tests/fuzz/support/fuzz.h"

#define MAX_SAMPLE (8 * KIB) /* so that records of one byte stay within HELLO_MAX_SIZE */

static void put_number(struct buffer *out, size_t width, size_t number)
{
    while (width-- > 0)
        buffer_append(out, &(uint8_t){(uint8_t)(number >> 8 * width)}, 1);
}

static void put_vector(struct buffer *out, size_t width, const void *data, size_t size)
{
    put_number(out, width, size);
    buffer_append(out, data, size);
}

/* Reads from a copy of the exact size, so that the sanitizer sees a step past the end. */
static enum hello_result parse(const void *data, size_t size, struct host *name)
{
    void *copy = memcpy(must(malloc(MAX(size, 1))), data, size);
    enum hello_result result = client_hello_parse(copy, size, name);
    free(copy);
    return result;
}

static void check_prefix(const uint8_t *data, size_t size, size_t cut)
{
    struct host whole, part;
    enum hello_result late = parse(data, size, &whole), early = parse(data, cut, &part);
    require(early == HELLO_INCOMPLETE || early == late);
    require(early != HELLO_NAMED || !strcmp(whole.name, part.name));
}

/* Gives `extensions` a well-formed hello around them, in records of `step` bytes. */
static enum hello_result parse_wrapped(const void *extensions, size_t size, size_t step,
                                       struct host *name)
{
    static const uint8_t start[] = {3, 3, [35] = 0, 2, 0x13, 1, 1, 0};
    autobuffer struct buffer message = {0}, wire = {0};
    put_number(&message, 1, 1);
    put_number(&message, 3, sizeof start + 2 + size);
    buffer_append(&message, start, sizeof start);
    put_vector(&message, 2, extensions, size);
    for (size_t at = 0; at < message.size; at += step) {
        put_number(&wire, 3, HELLO_RECORD_TYPE << 16 | 0x0301);
        put_vector(&wire, 2, buffer_data(&message) + at, MIN(step, message.size - at));
    }
    require(parse(buffer_data(&wire), wire.size - 1, name) == HELLO_INCOMPLETE);
    return parse(buffer_data(&wire), wire.size, name);
}

static void check_records(const uint8_t *extensions, size_t size, size_t step)
{
    struct host whole, split;
    enum hello_result result = parse_wrapped(extensions, size, 2 * MAX_SAMPLE, &whole);
    require(result != HELLO_INCOMPLETE && result == parse_wrapped(extensions, size, step, &split));
    require(result != HELLO_NAMED || !strcmp(whole.name, split.name));
}

/* A name that is there is found or refused, never overlooked; and two are refused. */
static void check_name(const uint8_t *text, size_t size, size_t step)
{
    autobuffer struct buffer extensions = {0};
    struct host expected, found;
    bool valid = host_parse((const char *)text, size, &expected);
    for (int copies = 1; copies <= 2; copies++) {
        put_number(&extensions, 2, 0);
        put_number(&extensions, 2, size + 5);
        put_number(&extensions, 2, size + 3);
        put_number(&extensions, 1, 0);
        put_vector(&extensions, 2, text, size);
        enum hello_result result =
            parse_wrapped(buffer_data(&extensions), extensions.size, step, &found);
        require(result == (valid && copies == 1 ? HELLO_NAMED : HELLO_MALFORMED));
        require(result != HELLO_NAMED || !strcmp(found.name, expected.name));
    }
}

void fuzz_one(struct input input)
{
    if (input.size == 0 || input.size > MAX_SAMPLE)
        return;
    size_t size = input.size - 1, choice = input.data[size];
    check_prefix(input.data, size, size * choice / UINT8_MAX);
    check_records(input.data, size, choice + 1);
    check_name(input.data, size, choice + 1);
}

void fuzz_seeds(void)
{
    static const char name[] = "api.example.com\7";
    static const char extensions[] = "\0\x2b\0\3\2\3\4\0\0\0\6\0\4\0\0\1a\7";
    struct buffer seed = {0};
    buffer_append(&seed, name, sizeof name - 1);
    fuzz_save(&seed);
    buffer_append(&seed, extensions, sizeof extensions - 1);
    fuzz_save(&seed);
}
