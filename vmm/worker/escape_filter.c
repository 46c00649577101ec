#include "worker/escape_filter.h"

#include <string.h>
#include <unistr.h>

#include "base/utf8.h"

#define ESC '\033'
#define CAN '\030'
#define SUB '\032'
#define DEL 0x7f
#define FIRST_AFTER_C1 0xa0
#define MAX_PARAMETER 9999 /* some terminals take very long over a larger count */

/* ENQ is a query, and ZMODEM begins with CAN. After SO, Linux's console stops decoding UTF-8, and
 * would take a byte of a character for a control. */
static const char controls[] = "\a\b\t\n\v\f\r";

/* What follows ESC: saving and restoring the cursor, the keypad, scrolling, and line drawing. */
static const char *const escapes[] = {"7", "8", "=", ">", "D", "E", "M", "(0", "(B"};

/* After ESC, these begin a string: DCS, SOS, OSC, PM, APC, and the title of screen and tmux. */
static const char string_openers[] = "PX]^_k";

static bool is_part_of_display(unsigned part)
{
    return part <= 2; /* 3 would erase the user's scrollback */
}

static bool is_insert_mode(unsigned mode)
{
    return mode == 4;
}

/* broker/terminal.c resets each of these when the job has ended. */
static bool is_harmless_private_mode(unsigned mode)
{
    static const uint16_t modes[] = {
        1,                      /* cursor keys */
        7,                      /* wrapping */
        12,   25,               /* the cursor's look */
        47,   1047, 1048, 1049, /* the alternate screen */
        1000, 1002, 1003, 1006, /* the mouse */
        2004,                   /* bracketed paste */
    };
    for (size_t i = 0; i < COUNT(modes); i++)
        if (modes[i] == mode)
            return true;
    return false;
}

/* A control sequence is ESC, [, a prefix, numbers, intermediate bytes and a final byte. */
static const struct form {
    const char *prefix, *intermediates, *finals;
    size_t most;               /* numbers */
    bool (*accepts)(unsigned); /* each of them; NULL for any */
} forms[] = {
    {"", "", "ABCDEFGIZ`ade", 1}, /* moving the cursor */
    {"", "", "Hfr", 2},           /* its position, and the region that scrolls */
    {"", "", "su", 0},            /* saving and restoring it */
    {"", "", "@KLMPSTXb", 1},     /* inserting, erasing, scrolling and repeating */
    {"", "", "J", 1, is_part_of_display},
    {"", "", "m", 32}, /* colours and styles */
    {"", "", "hl", 1, is_insert_mode},
    {"?", "", "hl", 8, is_harmless_private_mode},
    {"", " ", "q", 1}, /* the cursor's shape */
    {"", "!", "p", 0}, /* a soft reset */
};

/* Linux's console takes the fonts 11 and 12 as it takes SO. It knows the colours 38 and 48 in the
 * forms 38;5;N and 38;2;R;G;B, and would take the numbers of any other form for styles. */
static bool selects_font(const unsigned *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t operands = i + 1 == count ? 0 : numbers[i + 1] == 5 ? 2 : 4;
        if ((numbers[i] == 38 || numbers[i] == 48) && i + operands < count &&
            (operands == 2 || (operands == 4 && numbers[i + 1] == 2)))
            i += operands;
        else if (numbers[i] == 11 || numbers[i] == 12)
            return true;
    }
    return false;
}

/* `text` is what follows ESC and [. */
static bool has_form(const char *text, const struct form *form)
{
    char final = text[strlen(text) - 1];
    if (!strchr(form->finals, final) || strncmp(text, form->prefix, strlen(form->prefix)) != 0)
        return false;
    text += strlen(form->prefix);

    unsigned numbers[MAX_SEQUENCE] = {0};
    size_t last = 0, size = strspn(text, final == 'm' ? "0123456789;:" : "0123456789;");
    for (size_t i = 0; i < size; i++) {
        if (text[i] > '9')
            last++;
        else if ((numbers[last] = numbers[last] * 10 + (unsigned)(text[i] - '0')) > MAX_PARAMETER)
            return false;
    }
    size_t count = size > 0 ? last + 1 : 0, rest = strlen(form->intermediates);
    for (size_t i = 0; form->accepts && i <= last; i++)
        if (!form->accepts(numbers[i]))
            return false;
    return count <= form->most && strlen(text + size) == rest + 1 &&
           strncmp(text + size, form->intermediates, rest) == 0 &&
           (final != 'm' || !selects_font(numbers, count));
}

static bool is_harmless(const struct escape_filter *filter)
{
    if (filter->size == MAX_SEQUENCE)
        return false;
    for (size_t i = 0; filter->state == IN_ESCAPE && i < COUNT(escapes); i++)
        if (strcmp(filter->held + 1, escapes[i]) == 0)
            return true;
    for (size_t i = 0; filter->state == IN_CONTROL_SEQUENCE && i < COUNT(forms); i++)
        if (has_form(filter->held + 2, &forms[i]))
            return true;
    return false;
}

static void hold(struct escape_filter *filter, uint8_t byte)
{
    if (filter->size < MAX_SEQUENCE)
        filter->held[filter->size++] = (char)byte;
    filter->held[filter->size] = '\0';
}

static void begin(struct escape_filter *filter, enum escape_state state, uint8_t byte)
{
    filter->state = state;
    filter->size = 0;
    hold(filter, byte);
}

static void continue_sequence(struct escape_filter *filter, uint8_t byte, struct buffer *out)
{
    bool is_first = filter->size == 1;
    hold(filter, byte);
    if (is_first && byte == '[') {
        filter->state = IN_CONTROL_SEQUENCE;
    } else if (is_first && strchr(string_openers, byte)) {
        filter->state = IN_STRING;
    } else if (byte >= (filter->state == IN_ESCAPE ? '0' : '@')) {
        if (is_harmless(filter))
            buffer_append(out, filter->held, filter->size);
        filter->state = IN_TEXT;
    }
}

/* Call it after each byte of a character. A terminal may obey the C1 controls in UTF-8 too. */
static void check_character(struct escape_filter *filter, struct buffer *out)
{
    const int incomplete = -2;
    ucs4_t character;
    int size = u8_mbtoucr(&character, (const uint8_t *)filter->held, filter->size);
    if (size == incomplete)
        return;
    if (size < 0)
        buffer_append(out, "?", 1);
    else if (character >= FIRST_AFTER_C1)
        buffer_append(out, filter->held, filter->size);
    filter->state = IN_TEXT;
}

static void take_byte(struct escape_filter *filter, uint8_t byte, struct buffer *out)
{
    if (filter->state == IN_CHARACTER && !utf8_continues((char)byte)) {
        buffer_append(out, "?", 1);
        filter->state = IN_TEXT;
    }
    if (byte == ESC) { /* this ends a string too, as the first byte of its terminator */
        begin(filter, IN_ESCAPE, byte);
    } else if (byte == CAN || byte == SUB || (filter->state == IN_STRING && byte == '\a')) {
        filter->state = IN_TEXT;
    } else if (filter->state == IN_STRING) {
        return;
    } else if (byte < ' ' || byte == DEL) { /* a control takes effect within a sequence too */
        if (byte && strchr(controls, byte))
            buffer_append(out, &byte, 1);
    } else if (filter->state == IN_CHARACTER) {
        hold(filter, byte);
        check_character(filter, out);
    } else if (byte > DEL) {
        begin(filter, IN_CHARACTER, byte);
        check_character(filter, out);
    } else if (filter->state == IN_TEXT) {
        buffer_append(out, &byte, 1);
    } else {
        continue_sequence(filter, byte, out);
    }
}

void escape_filter_pass(struct escape_filter *filter, const char *data, size_t size,
                        struct buffer *out)
{
    for (size_t i = 0; i < size; i++)
        take_byte(filter, (uint8_t)data[i], out);
}
