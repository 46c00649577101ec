#include "config/envfile.h"

#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "config/lookalike.h"

#define MAX_SIZE MIB
#define BLANKS " \t"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"

struct cursor {
    const char *at;
    const char *problem;
};

static bool reject(struct cursor *cursor, const char *problem)
{
    cursor->problem = problem;
    return false;
}

static void skip_blanks(struct cursor *cursor)
{
    cursor->at += strspn(cursor->at, BLANKS);
}

/* Skips the rest of the line if it is blank or a comment. Returns whether it was. */
static bool skip_line_end(struct cursor *cursor)
{
    skip_blanks(cursor);
    if (*cursor->at == '#')
        cursor->at += strcspn(cursor->at, "\n");
    if (*cursor->at != '\n' && *cursor->at != '\0')
        return false;
    cursor->at += *cursor->at == '\n';
    return true;
}

static bool read_quoted(struct cursor *cursor, struct buffer *out)
{
    static const char escapes[] = "nrt\"\\$", meanings[] = "\n\r\t\"\\$";
    const char quote = *cursor->at, *at = cursor->at + 1;
    for (; *at != quote; at++) {
        if (!*at)
            return reject(cursor, "a quote is never closed");
        const char *escape = quote == '"' && at[0] == '\\' && at[1] ? strchr(escapes, at[1]) : NULL;
        buffer_append(out, escape ? &meanings[escape - escapes] : at, 1);
        at += escape != NULL;
    }
    cursor->at = at + 1;
    return skip_line_end(cursor) || reject(cursor, "there is text after the closing quote");
}

/* A value without quotes ends with its line, or at a # that follows a blank. */
static bool read_bare(struct cursor *cursor, struct buffer *out)
{
    const char *end = cursor->at;
    for (const char *at = cursor->at; *at && *at != '\n'; at++) {
        if (*at == '#' && strchr(BLANKS, at[-1]))
            break;
        if (!strchr(BLANKS, *at))
            end = at + 1;
    }
    buffer_append(out, cursor->at, (size_t)(end - cursor->at));
    cursor->at = end;
    return skip_line_end(cursor);
}

static bool read_variable(struct cursor *cursor, struct buffer *variables)
{
    if (strncmp(cursor->at, "export", 6) == 0 && strspn(cursor->at + 6, BLANKS) > 0)
        cursor->at += 6 + strspn(cursor->at + 6, BLANKS);
    autobuffer struct buffer variable = {0};
    size_t size = strspn(cursor->at, NAME_CHARACTERS);
    buffer_append(&variable, cursor->at, size);
    cursor->at += size;
    skip_blanks(cursor);
    if (size == 0 || *cursor->at != '=')
        return reject(cursor, "expected NAME=VALUE, with letters, digits and _ in the name");
    buffer_append(&variable, cursor->at++, 1);

    skip_blanks(cursor);
    bool quoted = *cursor->at == '"' || *cursor->at == '\'';
    if (!(quoted ? read_quoted : read_bare)(cursor, &variable))
        return false;
    char *text = must(strndup(buffer_data(&variable), variable.size));
    buffer_append(variables, &text, sizeof text);
    return true;
}

/* Turns CRLF and CR into LF, and terminates the text. */
static void unify_line_ends(struct buffer *text)
{
    buffer_append(text, "", 1);
    char *to = buffer_data(text);
    for (const char *from = to; *from; from++)
        if (from[0] != '\r' || from[1] != '\n')
            *to++ = (char)(*from == '\r' ? '\n' : *from);
    *to = '\0';
}

bool envfile_parse(struct buffer *text, const char *path, struct buffer *variables,
                   struct error *error)
{
    autobuffer struct buffer repaired = {0};
    text_skip_mark(text);
    if (memchr(buffer_data(text), '\0', text->size) ||
        !text_repair(&repaired, buffer_data(text), text->size))
        return fail_as(error, ERROR_INPUT, "'%s' is not UTF-8 text: save it as UTF-8", path);
    unify_line_ends(text);

    struct cursor cursor = {buffer_data(text)};
    while (*cursor.at) {
        if (skip_line_end(&cursor) || read_variable(&cursor, variables))
            continue;
        unsigned line = 1;
        for (const char *at = buffer_data(text); at < cursor.at; at++)
            line += *at == '\n';
        const char *cause = lookalike_find(buffer_data(text), line);
        return fail_as(error, ERROR_INPUT, "'%s', line %u: %s%s%s", path, line, cursor.problem,
                       cause ? "; the line has " : "", cause ? cause : "");
    }
    return true;
}

bool envfile_read(const char *path, struct buffer *variables, struct error *error)
{
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    autobuffer struct buffer text = {0};
    if (fd < 0 || !buffer_read_file(&text, fd, MAX_SIZE))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the --env-file '%s'", path);
    return envfile_parse(&text, path, variables, error);
}
