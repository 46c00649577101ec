#include "workspace/patch.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/file/io.h"
#include "base/text.h"
#include "workspace/git.h"
#include "workspace/paths.h"

/* Git takes a file for binary if it has a NUL this near its start. */
#define BINARY_SNIFF_SIZE 8000

/* Escapes all that a terminal would obey, but for tabs and the ends of lines. */
static void append_safely(struct buffer *out, const char *data, size_t size)
{
    size_t start = 0;
    for (size_t at = 0; at < size; at++) {
        /* In a patch, git ends a file's last line itself, so a last CR is an end of line too. */
        bool ends_line = data[at] == '\r' && (at + 1 == size || data[at + 1] == '\n');
        if (data[at] == '\n' || data[at] == '\t' || ends_line) {
            text_escape(out, data + start, at - start);
            buffer_append(out, data + at, 1);
            start = at + 1;
        }
    }
    text_escape(out, data + start, size - start);
}

static bool needs_escapes(const struct changeset *set, const struct version *version)
{
    const char *data = set->contents + version->offset;
    autobuffer struct buffer safe = {0};
    if (memchr(data, '\0', MIN(version->size, BINARY_SNIFF_SIZE)))
        return false;
    append_safely(&safe, data, version->size);
    return safe.size != version->size;
}

/* Writes the path in git's quotes. As a pattern, it matches that path alone. */
static void put_path(FILE *stream, const char *path, bool as_pattern)
{
    fputs(as_pattern ? "\"/" : "\"", stream);
    for (; *path; path++) {
        if (as_pattern && strchr("*?[\\", *path))
            fputs("\\\\", stream);
        fprintf(stream, isalnum((uint8_t)*path) ? "%c" : "\\%03o", (uint8_t)*path);
    }
    fputc('"', stream);
}

static bool mark_as_binary(const struct git *git, const struct changeset *set, struct error *error)
{
    char path[PATH_MAX + sizeof "/info/attributes"];
    snprintf(path, sizeof path, "%s/info/attributes", git->repository);
    FILE *stream = fopen(path, "we");
    EACH_CHANGE (change, set) {
        if (stream && (needs_escapes(set, &change->before) || needs_escapes(set, &change->after))) {
            put_path(stream, change->path, true);
            fputs(" -diff\n", stream);
        }
    }
    return (stream && fclose(stream) == 0) || fail_errno(error, "cannot write '%s'", path);
}

/* git-fast-import(1) gives the format. */
static void put_commit(FILE *stream, const struct changeset *set, bool after)
{
    fprintf(stream, "commit refs/heads/%s\ncommitter mvbox <> 0 +0000\ndata 0\n",
            after ? "after" : "before");
    EACH_CHANGE (change, set) {
        const struct version *version = after ? &change->after : &change->before;
        if (!version->mode || path_is_gits(change->path))
            continue;
        fprintf(stream, "M %o inline ", version->mode);
        put_path(stream, change->path, false);
        fprintf(stream, "\ndata %" PRIu64 "\n", version->size);
        fwrite(set->contents + version->offset, 1, version->size, stream);
        fputc('\n', stream);
    }
}

static bool import(const struct git *git, const struct changeset *set, struct error *error)
{
    static const char *const words[] = {"-c", "core.protectNTFS=false", "fast-import", "--quiet",
                                        NULL};
    autobuffer struct buffer unused = {0};
    FILE *stream = fdopen(io_memory_file("", 0), "w");
    if (!stream)
        return fail_errno(error, "cannot prepare to start git");
    put_commit(stream, set, false);
    put_commit(stream, set, true);
    bool imported = fseek(stream, 0, SEEK_SET) == 0 && !ferror(stream)
                        ? git_run(git, words, fileno(stream), &unused, error)
                        : fail_errno(error, "cannot prepare to start git");
    fclose(stream);
    return imported;
}

/* "git apply" refuses a whole patch that touches ".git", so such a file is shown as a comment. */
static void append_comment(struct buffer *out, const struct changeset *set,
                           const struct change *change)
{
    const char *line = set->contents + change->after.offset, *end = line + change->after.size;
    const char *verb = change->after.mode == MODE_LINK ? " becomes a link to:\n" : " becomes:\n";
    buffer_append(out, "# ", 2);
    text_escape(out, change->path, strlen(change->path));
    buffer_append(out, verb, strlen(verb));
    for (const char *stop; line < end; line = stop + 1) {
        stop = memchr(line, '\n', (size_t)(end - line)) ?: end;
        buffer_append(out, "#   ", 4);
        append_safely(out, line, (size_t)(stop - line));
        buffer_append(out, "\n", 1);
    }
}

bool patch_make(const struct changeset *set, enum patch_form form, struct buffer *patch,
                struct error *error)
{
    static const char *const flags[] = {
        [PATCH_EXACT] = "--binary", [PATCH_READABLE] = "--patch", [PATCH_STAT] = "--stat"};
    const char *const words[] = {"diff", "--find-renames", flags[form], "before", "after", "--",
                                 NULL};
    __attribute__((cleanup(git_remove_scratch))) struct git git = {0};
    autobuffer struct buffer text = {0};
    if (!git_make_scratch(&git, error) || !import(&git, set, error) ||
        (form == PATCH_EXACT && !mark_as_binary(&git, set, error)) ||
        !git_run(&git, words, -1, &text, error))
        return false;
    EACH_CHANGE (change, set)
        if (form != PATCH_STAT && path_is_gits(change->path))
            append_comment(patch, set, change);
    append_safely(patch, buffer_data(&text), text.size);
    return true;
}
