#include "audit/record.h"

#include <string.h>

#include "audit/view/event_format.h"
#include "base/file/io.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

bool record_name_is_valid(const char *name)
{
    size_t size = strspn(name, ALPHANUMERIC "._-");
    return strspn(name, ALPHANUMERIC) > 0 && !name[size] && size <= RECORD_MAX_NAME;
}

json_t *record_describe(const char *id, const struct record_tags *tags)
{
    json_t *labels = must(json_object());
    json_object_update(labels, tags->labels);
    json_object_update_missing(labels, tags->metadata);
    return must(json_pack("{s:s, s:o?, s:o?, s:o}", "id", id, "tenant",
                          tags->tenant ? json_text(tags->tenant) : NULL, "session",
                          tags->session ? json_text(tags->session) : NULL, "labels", labels));
}

static void take_over(struct record *record, const char *id, const struct record_files *files,
                      struct events *events)
{
    *record = (struct record){.events = events,
                              .listener = {chain_append, &record->chain, events->listeners},
                              .folder = files->folder,
                              .chain.fd = files->events};
    snprintf(record->id, sizeof record->id, "%s", id);
    events->listeners = &record->listener;
}

void record_begin(struct record *record, const char *id, const struct record_files *files,
                  const struct record_tags *tags, struct events *events)
{
    take_over(record, id, files, events);
    json_t *fields = must(json_pack("{s:i, s:s, s:I}", "format", RECORD_FORMAT, "mvbox",
                                    MVBOX_VERSION, "number", (json_int_t)files->number));
    json_object_update_new(fields, record_describe(id, tags));
    events_raise(events, SOURCE_HOST, RECORD_OPEN, fields);
}

json_t *record_position(const struct record *record)
{
    uint64_t size = 0;
    io_size(record->chain.fd, &size);
    return must(json_pack("{s:I, s:I, s:s}", "size", json_count(size), "events",
                          json_count(record->events->count), "head", record->chain.head));
}

json_t *record_finding_of(const json_t *event)
{
    static const char *const keys[] = {"rule",    "severity", "source", "detail", "events",
                                       "subject", "setup",    "cell",   "jobs",   "inherited_from"};
    json_t *finding = must(json_object());
    for (size_t i = 0; i < COUNT(keys); i++)
        json_object_set(finding, keys[i], json_object_get(event, keys[i]));
    return finding;
}

bool record_lacks_origin(const json_t *finding)
{
    return !json_object_get(finding, "origin") && !json_object_get(finding, "setup");
}

void record_mark_origin(json_t *finding, const json_t *origin)
{
    if (field_is(origin, "outcome", "found")) {
        json_put(finding, "origin",
                 json_pack("{s:O*, s:O*}", "input", json_object_get(origin, "input"), "line",
                           json_object_get(origin, "line")));
        return;
    }
    autobuffer struct buffer note = {0};
    format_origin(&note, origin);
    json_put(finding, "origin", json_null());
    json_put(finding, "origin_note", json_bytes(buffer_data(&note), note.size));
}

void record_apply_origin(json_t *findings, const json_t *event)
{
    for (size_t i = 0; field_is(event, "type", "origin") && i < json_array_size(findings); i++) {
        json_t *finding = json_array_get(findings, i);
        if (record_lacks_origin(finding) &&
            field_is(finding, "subject", field_text(event, "subject")))
            record_mark_origin(finding, event);
    }
}

/* A kill or a power cut may have torn the last line, which is then dropped. */
static bool find_end(struct record *record, const json_t *position, json_t *findings)
{
    autoclose int fd = folder_read(record->folder, RECORD_EVENTS);
    autolines struct lines lines = {fd, field_count(position, "size"),
                                    .number = field_count(position, "events")};
    char *head = record->chain.head;
    uint64_t size;
    snprintf(head, DIGEST_TEXT, "%s", field_text(position, "head"));
    while (lines_next(&lines)) {
        if (!chain_follows(head, &lines) || field_is(lines.event, "type", RECORD_SEAL))
            return false;
        if (field_is(lines.event, "type", "finding"))
            json_push(findings, record_finding_of(lines.event));
        record_apply_origin(findings, lines.event);
    }
    record->events->count = lines.number;
    return !lines.failure && io_size(fd, &size) && size >= lines.offset &&
           (size == lines.offset || ftruncate(record->chain.fd, (off_t)lines.offset) == 0);
}

bool record_continue(struct record *record, const char *id, const struct record_files *files,
                     const json_t *position, struct events *events, json_t *findings,
                     struct error *error)
{
    take_over(record, id, files, events);
    if (find_end(record, position, findings))
        return true;
    events->listeners = record->listener.next;
    record_release(record);
    return fail(error, RECORD_REQUIRED "that of %s was changed or sealed; see 'mvbox audit verify'",
                id);
}

bool record_check(const struct record *record, struct error *error)
{
    errno = record->chain.failure;
    return !errno || fail_errno(error, RECORD_REQUIRED "%s; cannot write the record '%s'",
                                home_remedy(errno), record->id);
}

bool record_request_seal(const struct record *record, const json_t *summary,
                         struct seal_request *request, struct error *error)
{
    const json_t *exit_code = json_object_get(summary, "exit_code");
    memset(request, 0, sizeof *request);
    request->event_count = record->events->count;
    request->exit_code =
        json_is_integer(exit_code) ? (int32_t)json_integer_value(exit_code) : SEAL_NO_EXIT_CODE;
    memcpy(request->head, record->chain.head, sizeof request->head);
    snprintf(request->verdict, sizeof request->verdict, "%s", field_text(summary, "verdict"));
    snprintf(request->status, sizeof request->status, "%s", field_text(summary, "status"));
    return record_check(record, error);
}

void record_release(struct record *record)
{
    close_fd(&record->chain.fd);
    close_fd(&record->folder);
    record->events = NULL;
}

static void note_failure(struct record *record)
{
    if (!record->chain.failure)
        record->chain.failure = errno;
}

void attachment_begin(struct attachment *attachment, struct record *record, const char *name)
{
    *attachment = (struct attachment){record, .fd = -1};
    snprintf(attachment->name, sizeof attachment->name, "%s", name);
    digest_begin(&attachment->digest);
    errno = EINVAL;
    if (record_name_is_valid(name))
        attachment->fd = folder_create_file(record->folder, name);
    if (attachment->fd < 0)
        note_failure(record);
}

void attachment_add(struct attachment *attachment, const char *data, size_t size)
{
    digest_add(&attachment->digest, data, size);
    if (!io_write_all(attachment->fd, data, size))
        note_failure(attachment->record);
}

json_t *attachment_end(struct attachment *attachment, json_t *about)
{
    /* A network file system may not report a failed write until the file is closed. */
    if (close(take_fd(&attachment->fd)) < 0)
        note_failure(attachment->record);
    attachment->record = NULL;
    json_t *listing = digest_describe(&attachment->digest);
    json_put(listing, "name", json_text(attachment->name));
    json_object_update_missing_new(listing, must(about));
    return listing;
}

void record_keep(struct record *record, json_t *listing)
{
    events_raise(record->events, SOURCE_HOST, RECORD_FILE, listing);
}

void record_drop(struct record *record, json_t *listing)
{
    if (unlinkat(record->folder, field_text(listing, "name"), 0) < 0)
        note_failure(record);
    json_decref(listing);
}

void record_attach(struct record *record, const char *name, json_t *about, const char *data,
                   size_t size)
{
    struct attachment attachment;
    attachment_begin(&attachment, record, name);
    attachment_add(&attachment, data, size);
    record_keep(record, attachment_end(&attachment, about));
}
