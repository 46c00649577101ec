#include "audit/view/page.h"

#include <string.h>

#include "base/base64.h"
#include "base/digest.h"
#include "base/text.h"

__asm__(".pushsection .rodata\n"
        "page_style: .incbin \"vmm/audit/view/page.css\"\n"
        ".byte 0\n"
        ".popsection");
extern const char page_style[] __attribute__((visibility("hidden")));

/* The Content Security Policy allows only the one style sheet, by its hash. So even a mistake in
 * escaping cannot run a script, or make the browser send a request. */
void page_begin(FILE *out, const char *kind, const char *name)
{
    uint8_t digest[DIGEST_SIZE];
    autobuffer struct buffer text = {0};
    digest_bytes_of(page_style, strlen(page_style), digest);
    base64_encode(&text, digest, sizeof digest);
    fprintf(out,
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "style-src 'sha256-%s'; base-uri 'none'; form-action 'none'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
            buffer_data(&text));
    page_wrap(out, "<title>mvbox ", kind, " ");
    page_wrap(out, "", name, "</title>\n");
    fprintf(out, "<style>%s</style>\n</head>\n<body>\n<main>\n", page_style);
}

void page_end(FILE *out)
{
    fputs("</main>\n</body>\n</html>\n", out);
}

void page_bytes(FILE *out, const char *data, size_t size)
{
    autobuffer struct buffer text = {0};
    text_escape(&text, data, size);
    for (size_t i = 0; i < text.size; i++) {
        char character = buffer_data(&text)[i];
        if (strchr("&<>\"'", character))
            fprintf(out, "&#%d;", character);
        else
            fputc(character, out);
    }
}

void page_text(FILE *out, const char *text)
{
    page_bytes(out, text, strlen(text));
}

void page_wrap(FILE *out, const char *before, const char *text, const char *after)
{
    fputs(before, out);
    page_text(out, text);
    fputs(after, out);
}

void page_format(FILE *out, const char *before, const char *pattern, const json_t *object,
                 const char *after)
{
    autobuffer struct buffer text = {0};
    format_pattern(&text, pattern, object);
    if (text.size == 0)
        return;
    fputs(before, out);
    page_bytes(out, buffer_data(&text), text.size);
    fputs(after, out);
}

/* In source code, a tab and a carriage return before the newline are layout, and are not escaped.
 */
static void put_line(FILE *out, const char *line, size_t size)
{
    size -= size > 0 && line[size - 1] == '\r';
    fputs("<span>", out);
    for (const char *tab; (tab = memchr(line, '\t', size)); line = tab + 1) {
        page_bytes(out, line, (size_t)(tab - line));
        fputc('\t', out);
        size -= (size_t)(tab + 1 - line);
    }
    page_bytes(out, line, size);
    fputs("\n</span>", out);
}

void page_code(FILE *out, const char *data, size_t size)
{
    fputs("<pre class=\"code\">", out);
    for (size_t at = 0, length; at < size; at += length + 1) {
        const char *end = memchr(data + at, '\n', size - at);
        length = end ? (size_t)(end - data) - at : size - at;
        put_line(out, data + at, length);
    }
    fputs("</pre>\n", out);
}
