/* Feeds what the servers parse and cut by themselves: uploads and long output.
 * Covers: vmm/e2b/http/multipart.c vmm/mcp/excerpt.c */
#include "base/text.h"
#include "e2b/http/multipart.h"
#include "mcp/excerpt.h"
#include "tests/fuzz/support/fuzz.h"

#define TYPE "multipart/form-data; boundary=b"
#define OPENING "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a%22\"\r\n\r\n"
#define CLOSING "\r\n--b--\r\n"
#define MAX_NOTE 80

/* Feeds the body in pieces. Returns how many files ended, and gathers their bytes. */
static size_t read_form(const char *type, const char *body, size_t size, size_t step,
                        struct buffer *data)
{
    __attribute__((cleanup(multipart_free))) struct multipart form;
    enum multipart_step found = multipart_begin(&form, type) ? MULTIPART_WAITS : MULTIPART_INVALID;
    size_t files = 0;
    for (size_t at = 0; at < size && found != MULTIPART_INVALID; at += step) {
        buffer_append(&form.in, body + at, MIN(step, size - at));
        while ((found = multipart_read(&form, data)) == MULTIPART_FILE_BEGINS ||
               found == MULTIPART_FILE_ENDS)
            files += found == MULTIPART_FILE_ENDS;
    }
    return files;
}

/* How a body was cut into pieces changes nothing. */
static void check_any_upload(const char *data, size_t size, size_t step)
{
    autofree char *type = text_copy(data, size);
    autobuffer struct buffer whole = {0};
    autobuffer struct buffer pieces = {0};
    require(read_form(TYPE, data, size, size, &whole) ==
            read_form(TYPE, data, size, step, &pieces));
    require(whole.size == pieces.size &&
            memcmp(buffer_data(&whole), buffer_data(&pieces), whole.size) == 0);
    read_form(type, data, size, size, &whole);
}

/* Whatever a file holds, short of the delimiter, it comes out as it went in. */
static void check_round_trip(const char *data, size_t size, size_t step)
{
    autobuffer struct buffer body = {0};
    autobuffer struct buffer file = {0};
    buffer_append(&body, OPENING, strlen(OPENING));
    buffer_append(&body, data, size);
    if (memmem(buffer_data(&body), body.size, "\r\n--b", strlen("\r\n--b")))
        return;
    buffer_append(&body, CLOSING, strlen(CLOSING));
    require(read_form(TYPE, buffer_data(&body), body.size, step, &file) == 1);
    require(file.size == size && memcmp(buffer_data(&file), data, size) == 0);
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
    check_any_upload(data, input.size, input.data[0] + 1U);
    check_round_trip(data, input.size, input.data[0] + 1U);
    check_excerpt(data, input.size, input.data[0] + 1U);
}

void fuzz_seeds(void)
{
    static const char upload[] = OPENING "\xf0\x9f\x98\x80" CLOSING TYPE;
    struct buffer seed = {0};
    buffer_append(&seed, upload, strlen(upload));
    fuzz_save(&seed);
}
