/* Feeds the scrubber. What it masks must not depend on how the reply was cut up, and what it
 * holds back must not depend on the secret.
 * Covers: vmm/gateway/http/scrub.c vmm/gateway/http/pattern.c vmm/gateway/http/escape.c */
#include "gateway/http/scrub.h"
#include "tests/fuzz/support/fuzz.h"

#define SECRET "k/%41\\ \xf0\x9f\x98\x80"
#define OTHER "0123456789a"
_Static_assert(sizeof SECRET == sizeof OTHER, "only a secret's length may show");

static void pass(struct scrubber *scrubber, struct input input, bool last, struct buffer *out)
{
    autobuffer struct buffer piece = {0};
    buffer_append(&piece, input.data, input.size);
    scrub_pass(scrubber, &piece, last, out);
}

void fuzz_one(struct input input)
{
    uint8_t step;
    input_copy(&input, &step, sizeof step);
    struct scrubber scrubber = {0}, other = {0};
    scrub_add_secret(&scrubber, SECRET);
    scrub_add_secret(&other, OTHER);

    autobuffer struct buffer whole = {0}, pieces = {0}, others = {0};
    pass(&scrubber, input, true, &whole);
    require(whole.size == input.size);
    require(!memmem(buffer_data(&whole), whole.size, SECRET, strlen(SECRET)));
    while (input.size > 0) {
        struct input piece = input_take(&input, step + 1u);
        pass(&scrubber, piece, input.size == 0, &pieces);
        pass(&other, piece, input.size == 0, &others);
        require(pieces.size == others.size && scrubber.held.size < 2 * scrubber.span);
    }
    require(pieces.size == whole.size);
    require(memcmp(buffer_data(&pieces), buffer_data(&whole), whole.size) == 0);
    scrub_free(&scrubber);
    scrub_free(&other);
}

void fuzz_seeds(void)
{
    static const char forms[] = "\3" SECRET " k%2f%2541%5C+%F0%9F%98%80 ay8lNDFcIPCfmIA= "
                                "\\u006b\\/%41\\\\ \\ud83d\\uDE00";
    struct buffer seed = {0};
    for (int i = 0; i < 4; i++)
        buffer_append(&seed, forms, sizeof forms - 1);
    fuzz_save(&seed);
}
