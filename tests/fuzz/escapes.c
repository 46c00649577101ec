/* Feeds the filter of a terminal's output. What it passes must not depend on how the output was
 * cut up, and must match a regular expression for all that is harmless.
 * Covers: vmm/worker/escape_filter.c */
#include <regex.h>
#include <unistr.h>

#include "tests/fuzz/support/fuzz.h"
#include "worker/escape_filter.h"

#define MODE "0*(1|7|12|25|47|104[789]|100[0236]|2004)"
#define SEQUENCE                                                                                   \
    "^([78=>DEM]|\\([0B]|\\[([0-9;]*[@A-IK-MPSTXZ`abdefrsu]|0*[012]?J|[0-9;:]*m|0*4[hl]|"          \
    "\\?" MODE "(;" MODE ")*[hl]|[0-9]* q|!p))"

static void check(struct buffer *out)
{
    static regex_t sequence;
    static bool is_compiled;
    is_compiled = is_compiled || regcomp(&sequence, SEQUENCE, REG_EXTENDED | REG_NOSUB) == 0;
    size_t size = out->size;
    buffer_append(out, "", 1);
    const uint8_t *text = (const uint8_t *)buffer_data(out);
    require(is_compiled && !u8_check(text, size));
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\033')
            require(regexec(&sequence, (const char *)text + i + 1, 0, NULL, 0) == 0);
        else
            require((text[i] >= ' ' && text[i] != 0x7f) || (text[i] >= '\a' && text[i] <= '\r'));
        require(text[i] != 0xc2 || text[i + 1] >= 0xa0);
    }
}

void fuzz_one(struct input input)
{
    uint8_t step;
    input_copy(&input, &step, sizeof step);
    autobuffer struct buffer whole = {0}, pieces = {0}, again = {0};
    escape_filter_pass(&(struct escape_filter){0}, (const char *)input.data, input.size, &whole);
    require(whole.size <= input.size);
    for (struct escape_filter filter = {0}; input.size > 0;) {
        struct input piece = input_take(&input, step + 1u);
        escape_filter_pass(&filter, (const char *)piece.data, piece.size, &pieces);
    }
    escape_filter_pass(&(struct escape_filter){0}, buffer_data(&whole), whole.size, &again);
    require(pieces.size == whole.size && again.size == whole.size);
    require(memcmp(buffer_data(&pieces), buffer_data(&whole), whole.size) == 0);
    require(memcmp(buffer_data(&again), buffer_data(&whole), whole.size) == 0);
    check(&whole);
}

void fuzz_seeds(void)
{
    static const char *const seeds[] = {
        "\1\033[?1049;1h\033=\033[1;24r\033[38;5;11;48;2;1;2;3m\xe2\x82\xac\033(0q\033(B\r\n",
        "\2\033]52;c;YQ==\a\033P$qm\033\\\033[6n\xc2\x9b"
        "c\033[2 q\033[!p\033[3J\033[4h\033[11m\033[1\n0\030A\xff",
    };
    struct buffer seed = {0};
    for (size_t i = 0; i < COUNT(seeds); i++) {
        buffer_append(&seed, seeds[i], strlen(seeds[i]));
        fuzz_save(&seed);
    }
}
