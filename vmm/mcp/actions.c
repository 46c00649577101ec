#include "mcp/actions.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/file/home.h"
#include "base/file/io.h"
#include "base/text.h"
#include "base/utf8.h"
#include "mcp/sandboxes.h"
#include "mcp/tool_result.h"

#define MAX_IMPORT (256 * MIB)
#define MAX_PICTURE (3 * MIB)
#define MAX_SECONDS 1e9

static const char *argument(const struct tool_call *call, const char *name)
{
    return field_text(call->arguments, name);
}

static size_t size_of(const struct tool_call *call, const char *name)
{
    return json_string_length(json_object_get(call->arguments, name));
}

/* Returns 0 if the call sets no timeout. The operator's limit holds in any case. */
static json_int_t timeout_ms(const struct tool_call *call)
{
    double seconds =
        MIN(json_number_value(json_object_get(call->arguments, "timeout")), MAX_SECONDS);
    return seconds > 0 ? MAX((json_int_t)(seconds * 1000), 1) : 0;
}

/* Any call to the broker is answered once the sandbox has started. */
void begin_create(struct tool_call *call)
{
    if (sandboxes_create(call))
        tool_call_forward(call, json_pack("{s:s}", "do", "commands"), NULL, 0);
}

void end_create(struct tool_call *call, const json_t *end)
{
    (void)end;
    tool_result_note(call, "the sandbox's handle is %s. Its lifetime is %g s.",
                     call->sandbox->handle, (double)call->mcp->settings->lifetime_ms / 1000);
}

void begin_close(struct tool_call *call)
{
    sandboxes_end(call->mcp, call->sandbox, ENDED_BY_CLIENT "closed it");
    const json_t *ending = call->sandbox->client.ending;
    tool_result_note(call, "the sandbox has ended, with the verdict '%s'.",
                     ending ? field_text(ending, "verdict") : "incomplete");
    tool_result_send(call, ending);
}

void begin_python(struct tool_call *call)
{
    tool_call_forward(call, json_pack("{s:s, s:I}", "do", "cell", "timeout_ms", timeout_ms(call)),
                      argument(call, "code"), size_of(call, "code"));
}

void end_python(struct tool_call *call, const json_t *end)
{
    call->failed = *field_text(end, "detail") || field_count(end, "exit_code");
    if (call->has_unseen_result)
        tool_result_note(call, "a result needs a browser, and cannot be shown here: print it, draw "
                               "it with Matplotlib, or write it to a file.");
    if (*field_text(end, "detail"))
        tool_result_note(call, "the cell %s.", field_text(end, "detail"));
}

void begin_command(struct tool_call *call)
{
    tool_call_forward(call,
                      json_pack("{s:s, s:[s, s, s], s:s, s:b, s:I}", "do", "command", "words",
                                "/bin/bash", "-c", argument(call, "command"), "cwd",
                                argument(call, "cwd"), "attended", true, "timeout_ms",
                                timeout_ms(call)),
                      argument(call, "stdin"), size_of(call, "stdin"));
}

void end_command(struct tool_call *call, const json_t *end)
{
    call->failed = !field_is(end, "status", "exited") || field_count(end, "exit_code");
    if (*field_text(end, "detail"))
        tool_result_note(call, "the command %s.", field_text(end, "detail"));
    else if (call->failed)
        tool_result_note(call, "the command exited with status %" PRIu64 ".",
                         field_count(end, "exit_code"));
}

static json_t *about_file(const char *action, const char *path)
{
    return must(
        json_pack("{s:s, s:s, s:o}", "do", "file", "action", action, "path", json_text(path)));
}

void begin_write(struct tool_call *call)
{
    const char *content = argument(call, "content");
    size_t size = size_of(call, "content");
    bool encoded = json_is_true(json_object_get(call->arguments, "base64"));
    autobuffer struct buffer bytes = {0};
    if (encoded && !base64_decode(&bytes, content, size))
        tool_result_fail(call, "'content' is not base64.");
    else
        tool_call_forward(call, about_file("write", argument(call, "path")),
                          encoded ? buffer_data(&bytes) : content, encoded ? bytes.size : size);
}

void end_write(struct tool_call *call, const json_t *end)
{
    const json_t *entry = json_array_get(json_object_get(end, "answer"), 0);
    tool_result_note(call, "wrote %" PRIu64 " bytes to %s.", field_count(entry, "size"),
                     field_text(entry, "path"));
}

void begin_read(struct tool_call *call)
{
    tool_call_forward(call, about_file("read", argument(call, "path")), NULL, 0);
}

void take_content(struct tool_call *call, const char *data, size_t size)
{
    uint64_t offset = field_count(call->arguments, "offset");
    size_t skipped = MIN(size, offset - MIN(offset, call->file_size));
    size_t room = MAX(MAX_PICTURE, call->mcp->settings->max_text) + 1 - call->content.size;
    buffer_append(&call->content, data + skipped, MIN(size - skipped, room));
    call->file_size += size;
}

static const char *picture_type(const struct buffer *content)
{
    static const char *const types[][2] = {{"\x89PNG\r\n\x1a\n", "image/png"},
                                           {"\xff\xd8\xff", "image/jpeg"}};
    for (size_t i = 0; i < COUNT(types); i++)
        if (content->size >= strlen(types[i][0]) &&
            memcmp(buffer_data(content), types[i][0], strlen(types[i][0])) == 0)
            return types[i][1];
    return NULL;
}

void end_read(struct tool_call *call, const json_t *end)
{
    const struct buffer *content = &call->content;
    const char *data = buffer_data(content), *type = picture_type(content);
    uint64_t offset = field_count(call->arguments, "offset"), most = call->mcp->settings->max_text;
    size_t size = content->size > most ? utf8_whole(data, most) : content->size;
    (void)end;
    if (type) {
        tool_result_add_image(call, type, json_base64(data, content->size));
    } else if (memchr(data, '\0', size)) {
        tool_result_note(call,
                         "the file has %" PRIu64
                         " bytes, and is not text: look into it with a command or a cell.",
                         call->file_size);
    } else {
        excerpt_add(&call->output, data, size);
        call->truncated = offset + size < call->file_size;
        if (call->truncated)
            tool_result_note(call,
                             "the output was cut: the file has %" PRIu64
                             " bytes. Read on with offset %" PRIu64 ".",
                             call->file_size, offset + size);
        else if (size == 0)
            tool_result_note(call, "the file has %" PRIu64 " bytes.", call->file_size);
    }
}

void begin_list(struct tool_call *call)
{
    json_t *head = about_file("list", argument(call, "path"));
    json_put(head, "depth", json_integer((json_int_t)field_count(call->arguments, "depth")));
    tool_call_forward(call, head, NULL, 0);
}

/* The path is escaped, so that each file takes exactly one line. */
static void put_file(struct tool_call *call, const char *path, const char *after)
{
    autobuffer struct buffer line = {0};
    text_escape(&line, path, strlen(path));
    buffer_append(&line, after, strlen(after));
    buffer_append(&line, "\n", 1);
    excerpt_add(&call->output, buffer_data(&line), line.size);
}

static void put_entries(struct tool_call *call, const json_t *entries, const char *if_none)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        char after[80] = "/";
        if (json_object_get(entry, "reason"))
            snprintf(after, sizeof after, " (not saved: %s)", field_text(entry, "reason"));
        else if (!field_is(entry, "type", "dir"))
            snprintf(after, sizeof after, " (%" PRIu64 " bytes)", field_count(entry, "size"));
        put_file(call, field_text(entry, "path"), after);
    }
    if (json_array_size(entries) == 0)
        tool_result_note(call, "%s", if_none);
}

void end_list(struct tool_call *call, const json_t *end)
{
    put_entries(call, json_object_get(end, "answer"), "the folder is empty.");
}

/* The kernel keeps the lookup beneath the folder, through ".." and links alike. */
static int open_source(const struct mcp_settings *settings, const char *path)
{
    int failure = EXDEV;
    for (const struct host_folder *source = settings->sources;
         source < settings->sources + settings->source_count; source++) {
        size_t size = *path != '/' || !source->path[1] ? 0 : strlen(source->path);
        if (strncmp(path, source->path, size) != 0 || (size > 0 && path[size] && path[size] != '/'))
            continue;
        const char *within = path + size + strspn(path + size, "/");
        int fd =
            io_open_restricted(source->fd, *within ? within : ".", O_RDONLY | O_NONBLOCK | O_NOCTTY,
                               RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
        if (fd >= 0)
            return fd;
        failure = errno;
    }
    errno = failure;
    return -1;
}

static void list_source(struct tool_call *call, int folder)
{
    json_auto_t *names = folder_names(folder);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        struct stat status;
        bool is_folder =
            fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
        put_file(call, name, is_folder ? "/" : "");
    }
    tool_result_note(call, "this is a folder of %zu entries, and nothing was copied.",
                     json_object_size(names));
    tool_result_send(call, NULL);
}

void begin_import(struct tool_call *call)
{
    const char *source = argument(call, "source"), *path = argument(call, "path");
    autoclose int fd = open_source(call->mcp->settings, source);
    autobuffer struct buffer content = {0};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        tool_result_fail(call, "cannot import '%.500s': %s.", source,
                         errno == EXDEV
                             ? "it is outside the host folders that the operator has named"
                             : strerror(errno));
    else if (S_ISDIR(status.st_mode))
        list_source(call, fd);
    else if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > MAX_IMPORT ||
             !buffer_read_file(&content, fd, MAX_IMPORT))
        tool_result_fail(call, "cannot import '%.500s': it must be a regular file of up to %s.",
                         source, SIZE_TEXT(MAX_IMPORT));
    else
        tool_call_forward(call, about_file("write", *path ? path : basename(source)),
                          buffer_data(&content), content.size);
}

void begin_save(struct tool_call *call)
{
    tool_call_forward(call, json_pack("{s:s}", "do", "save"), NULL, 0);
}

void end_save(struct tool_call *call, const json_t *end)
{
    call->failed = json_object_get(end, "failure");
    put_entries(call, json_object_get(end, "answer"),
                call->failed ? "no file was saved." : "no file was made or changed in /task.");
    if (call->failed)
        tool_result_note(call, "%s. The sandbox still has its files.", field_text(end, "failure"));
}
