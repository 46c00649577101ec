/* Feeds what the servers parse and cut by themselves: uploads and long output.
 * Covers: vmm/e2b/multipart.c vmm/mcp/excerpt.c */
#include "base/text.h"
#include "e2b/multipart.h"
#include "mcp/excerpt.h"
#include "tests/fuzz/support/fuzz.h"

#define TYPE "multipart/form-data; boundary=b"
#define OPENING "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a%22\"\r\n\r\n"
#define CLOSING "\r\n--b--\r\n"
#define MAX_NOTE 80

static size_t number_at(const json_t *list, size_t index, const char *key)
{
    return (size_t)json_integer_value(json_object_get(json_array_get(list, index), key));
}

static void check_any_upload(const char *data, size_t size)
{
    autofree char *type = text_copy(data, size);
    struct error error;
    json_decref(multipart_split(type, data, size, &error));
    json_auto_t *files = multipart_split(TYPE, data, size, &error);
    for (size_t i = 0; i < json_array_size(files); i++)
        require(range_within(number_at(files, i, "offset"), number_at(files, i, "size"), size));
}

/* Whatever a file holds, short of the delimiter, it comes out as it went in. */
static void check_round_trip(const char *data, size_t size)
{
    autobuffer struct buffer body = {0};
    struct error error;
    buffer_append(&body, OPENING, strlen(OPENING));
    buffer_append(&body, data, size);
    if (memmem(buffer_data(&body), body.size, "\r\n--b", strlen("\r\n--b")))
        return;
    buffer_append(&body, CLOSING, strlen(CLOSING));
    json_auto_t *files = multipart_split(TYPE, buffer_data(&body), body.size, &error);
    require(json_array_size(files) == 1 && number_at(files, 0, "offset") == strlen(OPENING) &&
            number_at(files, 0, "size") == size);
}

/* Text stays text, within its budget, however it was cut into pieces. */
static void check_excerpt(const char *data, size_t size, size_t step)
{
    autobuffer struct buffer text = {0};
    autobuffer struct buffer shown = {0};
    autobuffer struct buffer repaired = {0};
    struct excerpt excerpt = {.limit = 2 * step};
    text_repair(&text, data, size);
    for (size_t at = 0; at < text.size; at += step)
        excerpt_add(&excerpt, buffer_data(&text) + at, MIN(step, text.size - at));
    require(excerpt_write(&excerpt, step, &shown) == (text.size > step));
    require(shown.size <= step + MAX_NOTE &&
            text_repair(&repaired, buffer_data(&shown), shown.size));
    require(text.size > step || memcmp(buffer_data(&shown), buffer_data(&text), text.size) == 0);
    excerpt_free(&excerpt);
}

void fuzz_one(struct input input)
{
    const char *data = (const char *)input.data;
    if (input.size == 0)
        return;
    check_any_upload(data, input.size);
    check_round_trip(data, input.size);
    check_excerpt(data, input.size, input.data[0] + 1U);
}

void fuzz_seeds(void)
{
    static const char upload[] = OPENING "\xf0\x9f\x98\x80" CLOSING TYPE;
    struct buffer seed = {0};
    buffer_append(&seed, upload, strlen(upload));
    fuzz_save(&seed);
}
