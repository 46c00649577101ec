/* A sandbox's files: /files, and the service filesystem.Filesystem of E2B's envd. */
#include <ctype.h>
#include <microhttpd.h>
#include <string.h>
#include <sys/stat.h>

#include "base/timestamp.h"
#include "e2b/http/upload.h"
#include "e2b/routes/handlers.h"
#include "proto/builtin.h"

#define TASK_ID 1000
#define METADATA_HEADER "X-Metadata-"

json_t *files_about(struct request *request, const char *action, const char *path)
{
    bool needs_path = strcmp(action, "list") != 0 && strcmp(action, "write") != 0;
    if (strlen(path) >= PATH_MAX || (!*path && needs_path))
        reply_problem(request, PROBLEM_INVALID, "a path must have from 1 to %d bytes",
                      PATH_MAX - 1);
    return must(json_pack("{s:s, s:s, s:s, s:o*}", "do", "file", "action", action, "path", path,
                          "signed", request->is_signed ? json_true() : NULL));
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

/* Has a browser save the file under its own name (RFC 6266). To be freed. */
static char *name_attachment(const char *path)
{
    static const char opening[] = "attachment; filename*=UTF-8''";
    const char *name = basename(path);
    char *text = must(malloc(sizeof opening + 3 * strlen(name))), *end = stpcpy(text, opening);
    for (const unsigned char *next = (const unsigned char *)name; *next; next++)
        end += sprintf(end, isalnum(*next) || strchr(".-_", *next) ? "%c" : "%%%02X", *next);
    return text;
}

void files_read(struct request *request)
{
    const char *path = request_query(request, "path");
    check_user(request, request_query(request, "username"));
    if (request->is_signed && strlen(basename(path)) <= NAME_MAX)
        request->disposition = name_attachment(path);
    request_call(request, on_content, files_about(request, "read", path), NULL, 0);
}

struct metadata {
    struct request *request;
    json_t *keys; /* an object of those that it has */
    json_t *pairs;
    size_t size;
};

static bool is_printable(const char *text)
{
    while (isprint((unsigned char)*text))
        text++;
    return !*text;
}

/* As in E2B, a key is in lower case, and only its first value counts. */
static enum MHD_Result add_metadata(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    struct metadata *metadata = context;
    char key[XATTR_NAME_MAX - sizeof METADATA_PREFIX + 2] = "";
    (void)kind;
    if (strncasecmp(name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
        return MHD_YES;
    name += strlen(METADATA_HEADER);
    metadata->size += strlen(METADATA_PREFIX) + strlen(name) + strlen(value);
    if (!*name || strlen(name) >= sizeof key || strchr(name, '=') || !is_printable(name) ||
        !is_printable(value) || metadata->size > METADATA_MAX_SIZE) {
        reply_problem(
            metadata->request, PROBLEM_INVALID,
            "metadata must be printable ASCII, with keys of 1 to %zu bytes, and 4 KiB in all",
            sizeof key - 1);
        return MHD_NO;
    }
    for (size_t i = 0; name[i]; i++)
        key[i] = (char)tolower(name[i]);
    if (!json_object_get(metadata->keys, key))
        json_push(metadata->pairs, json_sprintf("%s=%s", key, value));
    json_put(metadata->keys, key, json_true());
    return MHD_YES;
}

void files_write(struct request *request)
{
    check_user(request, request_query(request, "username"));
    json_t *head = files_about(request, "write", request_query(request, "path"));
    json_auto_t *keys = must(json_object());
    struct metadata metadata = {request, keys, must(json_array())};
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, add_metadata, &metadata);
    json_put(head, "metadata", metadata.pairs);
    upload_begin(request, head);
}

static json_t *name_owner(uint64_t id)
{
    return id == TASK_ID ? json_string("user")
           : id == 0     ? json_string("root")
                         : json_sprintf("%u", (unsigned)id);
}

json_t *files_describe(const json_t *entry)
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
    return json_pack("{s:s, s:s, s:s, s:o, s:I, s:s, s:o, s:o, s:o, s:O*, s:O*}", "name",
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
                     "symlinkTarget", json_object_get(entry, "target"), "metadata",
                     json_object_get(entry, "metadata"));
}

static void on_entry(struct request *request, const struct rpc_message *message)
{
    const json_t *entry = json_array_get(json_object_get(message->head, "answer"), 0);
    if (field_is(message->head, "type", "end"))
        reply_json(request, 200,
                   json_pack("{s:o*}", "entry", entry ? files_describe(entry) : NULL));
}

static void on_entries(struct request *request, const struct rpc_message *message)
{
    const json_t *entries = json_object_get(message->head, "answer");
    if (!field_is(message->head, "type", "end"))
        return;
    json_t *list = must(json_array());
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_push(list, files_describe(json_array_get(entries, i)));
        fiber_yield();
    }
    reply_json(request, 200, json_pack("{s:o}", "entries", list));
}

static json_t *about_path(struct request *request, const char *action)
{
    return files_about(request, action, take_text(request, request->json, "path"));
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
        files_about(request, "move", take_text(request, request->json, "destination"));
    json_t *head = files_about(request, "move", take_text(request, request->json, "source"));
    json_put(head, "destination", json_incref(json_object_get(destination, "path")));
    request_call(request, on_entry, head, NULL, 0);
}
