#include "origin/scan.h"

#include <ctype.h>
#include <string.h>

#include "base/base64.h"
#include "base/utf8.h"

#define MAX_DEPTH 2
#define MIN_WRAPPED_LINE 40 /* base64 is wrapped at 60, 64 or 76 letters */

/* An input says "~/.ssh/id_rsa" or "/run/secrets" where the task has used a longer path. */
static const char *shorten(const char *subject)
{
    static const struct {
        const char *start;
        size_t dropped;
    } starts[] = {{"/home/task/.", 11}, {"/home/user/.", 11}, {"/root/.", 6}, {"/var/run/", 4}};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (strncmp(subject, starts[i].start, strlen(starts[i].start)) == 0)
            return subject + starts[i].dropped;
    return subject;
}

static void fold_case(char *out, struct span text)
{
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        out[i] = (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
    }
}

void scan_add_subject(struct scanner *scanner, const char *subject)
{
    subject = shorten(subject);
    size_t size = strlen(subject);
    scanner->shortest = scanner->count ? MIN(scanner->shortest, size) : size;
    size_t ascii = 0;
    while (isprint((unsigned char)subject[ascii]))
        ascii++;
    scanner->least_ascii = scanner->count ? MIN(scanner->least_ascii, ascii) : ascii;
    fold_case(scanner->needles[scanner->count++], (struct span){subject, size + 1});
}

json_t *scan_excerpt(struct span text, size_t position)
{
    char excerpt[ORIGIN_MAX_EXCERPT];
    size_t end = MIN(text.size, MAX(position, sizeof excerpt / 2) + sizeof excerpt / 2);
    size_t start = end - MIN(end, sizeof excerpt), size = 0;
    while (start < end && utf8_continues(text.data[start]))
        start++;
    for (; start < end; start++)
        excerpt[size++] = (char)(strchr("\r\n\t", text.data[start]) ? ' ' : text.data[start]);
    return json_bytes(excerpt, utf8_whole(excerpt, size));
}

static bool is_in_name(struct span text, size_t at)
{
    return at < text.size &&
           (isalnum((unsigned char)text.data[at]) || text.data[at] == '-' || text.data[at] == '_');
}

/* "evil.example" does not stand in "devil.example" or "evil.example.org". The letter of an escape
 * such as \n is no part of a name. */
static bool is_whole_name(struct span text, size_t start, size_t end)
{
    bool begins = start == 0 || text.data[start] == '/' || !is_in_name(text, start - 1) ||
                  (start > 1 && text.data[start - 2] == '\\');
    return begins && !is_in_name(text, end) &&
           !(is_in_name(text, end + 1) && text.data[end] == '.');
}

static void find_plain(const struct scanner *scanner, struct span text, struct hit *hits)
{
    autofree char *folded = must(malloc(text.size + 1));
    fold_case(folded, text);
    for (size_t i = 0; i < scanner->count; i++) {
        const char *needle = scanner->needles[i], *at = folded, *end = folded + text.size;
        size_t size = strlen(needle);
        for (; size > 0 && !hits[i].found && !*scanner->is_late &&
               (at = memmem(at, (size_t)(end - at), needle, size));
             at++) {
            size_t start = (size_t)(at - folded);
            if (is_whole_name(text, start, start + size))
                hits[i] = (struct hit){true, start};
        }
    }
}

/* Each of the next three gives the size of the run with which `text` begins, or 0. */

static size_t measure_percent(struct span text)
{
    size_t size = 0;
    while (size < text.size && isgraph((unsigned char)text.data[size]) && text.data[size] != ',' &&
           text.data[size] != ';' && text.data[size] != '"')
        size++;
    return size;
}

static size_t measure_base64(struct span text)
{
    size_t size = 0;
    for (size_t line = 0; size < text.size; size++) {
        char byte = text.data[size];
        bool wraps = (byte == '\r' || byte == '\n') && line >= MIN_WRAPPED_LINE;
        if (!wraps && !is_in_name(text, size) && byte != '+' && byte != '/')
            break;
        line = byte == '\n' ? 0 : line + 1;
    }
    return size;
}

/* ASCII in UTF-16 of either byte order is letters with a NUL between each two. */
static size_t measure_wide(struct span text)
{
    size_t size = 0;
    while (size + 1 < text.size && text.data[size] && !text.data[size + 1])
        size += 2;
    return size > 0 && size < text.size && text.data[size] ? size + 1 : size;
}

static void decode_percent(struct buffer *out, struct span run)
{
    if (!memchr(run.data, '%', run.size))
        return;
    char *decoded = buffer_reserve(out, run.size);
    for (const char *at = run.data, *end = at + run.size; at < end; at++) {
        bool is_escape = *at == '%' && end - at > 2 && isxdigit((unsigned char)at[1]) &&
                         isxdigit((unsigned char)at[2]);
        decoded[out->size++] =
            (char)(is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
}

/* Both alphabets count. The run has no padding, so its last group is filled up with zeros. */
static void decode_base64(struct buffer *out, struct span run)
{
    autofree char *letters = must(malloc(run.size + 4));
    size_t count = 0;
    for (const char *at = run.data; at < run.data + run.size; at++)
        if (*at != '\r' && *at != '\n')
            letters[count++] = (char)(*at == '-' ? '+' : *at == '_' ? '/' : *at);
    memset(letters + count, 'A', 4);
    if (base64_decode(out, letters, align_up(count, 4)))
        out->size = count * 3 / 4;
}

static void decode_wide(struct buffer *out, struct span run)
{
    char *decoded = buffer_reserve(out, run.size);
    for (size_t i = 0; i < run.size; i += 2)
        decoded[out->size++] = run.data[i];
}

static const struct encoding {
    const char *name;
    size_t (*measure)(struct span text);
    void (*decode)(struct buffer *out, struct span run); /* into an empty buffer */
    size_t shifts; /* other text may precede it in the run, so it is tried from so many starts */
} encodings[] = {
    {"percent", measure_percent, decode_percent, 1},
    {"base64", measure_base64, decode_base64, 4},
    {"utf-16", measure_wide, decode_wide, 1},
};

static void scan(const struct scanner *scanner, struct span text, struct hit *hits, unsigned depth);

/* Most words are valid base64, but decode to noise. Counts the printable letters of ASCII in a row,
 * and the NULs of UTF-16 between them. */
static bool has_stretch_of_text(struct span bytes, size_t wanted)
{
    size_t size = 0;
    for (size_t i = 0; i < bytes.size && size < wanted; i++)
        size = isprint((unsigned char)bytes.data[i]) || !bytes.data[i] ? size + 1 : 0;
    return size == wanted;
}

static bool has_all(const struct scanner *scanner, const struct hit *hits)
{
    size_t count = 0;
    while (count < scanner->count && hits[count].found)
        count++;
    return count == scanner->count;
}

/* `start` is where `run` lies in the text that `hits` are about. */
static void scan_run(const struct scanner *scanner, const struct encoding *encoding,
                     struct span run, size_t start, struct hit *hits, unsigned depth)
{
    autobuffer struct buffer decoded = {0};
    encoding->decode(&decoded, run);
    if (decoded.size == 0 || !has_stretch_of_text(span_of(&decoded), scanner->least_ascii))
        return;
    struct hit inner[ORIGIN_MAX_SUBJECTS];
    for (size_t i = 0; i < scanner->count; i++)
        inner[i] = (struct hit){hits[i].found};
    scan(scanner, span_of(&decoded), inner, depth + 1);
    for (size_t i = 0; i < scanner->count; i++)
        if (inner[i].found && !hits[i].found)
            hits[i] = (struct hit){
                true, start + inner[i].position * run.size / decoded.size, encoding->name,
                inner[i].excerpt ?: scan_excerpt(span_of(&decoded), inner[i].position)};
}

static void scan(const struct scanner *scanner, struct span text, struct hit *hits, unsigned depth)
{
    find_plain(scanner, text, hits);
    for (size_t i = 0; depth < MAX_DEPTH && i < COUNT(encodings) && !has_all(scanner, hits); i++) {
        const struct encoding *encoding = &encodings[i];
        for (size_t at = 0, size; at < text.size && !*scanner->is_late; at += MAX(size, 1)) {
            size = encoding->measure(span_between(text, at, text.size));
            for (size_t shift = 0; shift < encoding->shifts && shift + scanner->shortest < size;
                 shift++)
                scan_run(scanner, encoding, span_between(text, at + shift, at + size), at + shift,
                         hits, depth);
        }
    }
}

void scan_text(const struct scanner *scanner, struct span text, struct hit *hits)
{
    scan(scanner, text, hits, 0);
}
