/* A sandbox's files: /files, and the service filesystem.Filesystem of E2B's envd. */
#include <microhttpd.h>
#include <string.h>
#include <sys/stat.h>

#include "base/timestamp.h"
#include "e2b/multipart.h"
#include "e2b/routes/handlers.h"

#define TASK_ID 1000

static json_t *about_file(struct request *request, const char *action, const char *path)
{
    if (strlen(path) >= PATH_MAX || (!*path && strcmp(action, "list") != 0))
        reply_problem(request, PROBLEM_INVALID, "a path must have from 1 to %d bytes",
                      PATH_MAX - 1);
    return must(json_pack("{s:s, s:s, s:s}", "do", "file", "action", action, "path", path));
}

static void on_content(struct request *request, const struct rpc_message *message)
{
    if (field_is(message->head, "type", "opened"))
        stream_begin(request, "application/octet-stream");
    else if (field_is(message->head, "type", "stdout") && request->streaming)
        buffer_append(&request->out, message->data, message->size);
    else if (field_is(message->head, "type", "end"))
        stream_end(request, NULL);
}

void files_read(struct request *request)
{
    check_user(request, request_query(request, "username"));
    request_call(request, on_content, about_file(request, "read", request_query(request, "path")),
                 NULL, 0);
}

static request_listener on_written;

/* The request's state holds the files of an upload, and what has been written of them. */
static void write_next(struct request *request)
{
    json_t *written = json_object_get(request->state, "written");
    const json_t *file =
        json_array_get(json_object_get(request->state, "files"), json_array_size(written));
    if (!file)
        reply_json(request, 200, json_incref(written));
    else
        request_call(request, on_written, about_file(request, "write", field_text(file, "path")),
                     buffer_data(&request->body) + field_count(file, "offset"),
                     field_count(file, "size"));
}

static void on_written(struct request *request, const struct rpc_message *message)
{
    const json_t *entry = json_array_get(json_object_get(message->head, "answer"), 0);
    if (!field_is(message->head, "type", "end"))
        return;
    json_push(json_object_get(request->state, "written"),
              json_pack("{s:s, s:s, s:s}", "name", field_text(entry, "name"), "path",
                        field_text(entry, "path"), "type", "file"));
    write_next(request);
}

static enum MHD_Result refuse_metadata(void *request, enum MHD_ValueKind kind, const char *name,
                                       const char *value)
{
    (void)kind;
    (void)value;
    if (strncasecmp(name, "X-Metadata-", strlen("X-Metadata-")) == 0)
        reply_problem(request, PROBLEM_UNSUPPORTED, "a file's metadata is not supported by mvbox");
    return MHD_YES;
}

void files_write(struct request *request)
{
    const char *type = request_header(request, "Content-Type"),
               *path = request_query(request, "path");
    const struct buffer *body = &request->body;
    struct error error;
    check_user(request, request_query(request, "username"));
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, refuse_metadata, request);
    json_t *files = strncasecmp(type, "multipart/", strlen("multipart/")) == 0
                        ? multipart_split(type, buffer_data(body), body->size, &error)
                        : must(json_pack("[{s:I}]", "size", (json_int_t)body->size));
    if (!files) {
        reply_problem(request, PROBLEM_INVALID, "%s", error.message);
        return;
    }
    if (json_array_size(files) == 0 || (*path && json_array_size(files) > 1))
        reply_problem(request, PROBLEM_INVALID,
                      "an upload needs one file for its path, or files with names and no path");
    else if (*path)
        json_put(json_array_get(files, 0), "path", json_string(path));
    request->state = must(json_pack("{s:o, s:[]}", "files", files, "written"));
    write_next(request);
}

static json_t *name_owner(uint64_t id)
{
    return id == TASK_ID ? json_string("user")
           : id == 0     ? json_string("root")
                         : json_sprintf("%u", (unsigned)id);
}

static json_t *describe(const json_t *entry)
{
    bool is_folder = field_is(entry, "type", "dir"), is_link = field_is(entry, "type", "symlink");
    uint64_t mode = field_count(entry, "mode");
    char permissions[] = "-rwxrwxrwx", time[TIMESTAMP_TEXT_MAX];
    for (size_t i = 1; permissions[i]; i++)
        if (!(mode & (S_IRUSR >> (i - 1))))
            permissions[i] = '-';
    if (is_folder || json_object_get(entry, "target"))
        *permissions = json_object_get(entry, "target") ? 'L' : 'd';
    timestamp_text(time, (int64_t)field_count(entry, "seconds") * 1000000);
    return json_pack("{s:s, s:s, s:s, s:o, s:I, s:s, s:o, s:o, s:o, s:O*}", "name",
                     field_text(entry, "name"), "path", field_text(entry, "path"), "type",
                     is_folder ? "FILE_TYPE_DIRECTORY"
                     : is_link ? "FILE_TYPE_SYMLINK"
                               : "FILE_TYPE_FILE",
                     "size", json_sprintf("%lld", (long long)field_count(entry, "size")), "mode",
                     (json_int_t)mode, "permissions", permissions, "owner",
                     name_owner(field_count(entry, "uid")), "group",
                     name_owner(field_count(entry, "gid")), "modifiedTime",
                     json_sprintf("%.10sT%s.%09uZ", time, time + strlen("2026-01-31 "),
                                  (unsigned)field_count(entry, "nanoseconds")),
                     "symlinkTarget", json_object_get(entry, "target"));
}

static void on_entry(struct request *request, const struct rpc_message *message)
{
    const json_t *entry = json_array_get(json_object_get(message->head, "answer"), 0);
    if (field_is(message->head, "type", "end"))
        reply_json(request, 200, json_pack("{s:o*}", "entry", entry ? describe(entry) : NULL));
}

static void on_entries(struct request *request, const struct rpc_message *message)
{
    const json_t *entries = json_object_get(message->head, "answer");
    if (!field_is(message->head, "type", "end"))
        return;
    json_t *list = must(json_array());
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_push(list, describe(json_array_get(entries, i)));
        fiber_yield();
    }
    reply_json(request, 200, json_pack("{s:o}", "entries", list));
}

static json_t *about_path(struct request *request, const char *action)
{
    return about_file(request, action, take_text(request, request->json, "path"));
}

void files_stat(struct request *request)
{
    request_call(request, on_entry, about_path(request, "stat"), NULL, 0);
}

void files_make_folder(struct request *request)
{
    request_call(request, on_entry, about_path(request, "mkdir"), NULL, 0);
}

void files_remove(struct request *request)
{
    request_call(request, on_entry, about_path(request, "remove"), NULL, 0);
}

void files_list(struct request *request)
{
    json_t *head = about_path(request, "list");
    json_put(head, "depth", json_integer((json_int_t)take_count(request, request->json, "depth")));
    request_call(request, on_entries, head, NULL, 0);
}

void files_move(struct request *request)
{
    json_auto_t *destination =
        about_file(request, "move", take_text(request, request->json, "destination"));
    json_t *head = about_file(request, "move", take_text(request, request->json, "source"));
    json_put(head, "destination", json_incref(json_object_get(destination, "path")));
    request_call(request, on_entry, head, NULL, 0);
}
