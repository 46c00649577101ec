#include "broker/jobs/file.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "broker/sandbox.h"

#define MAX_SECONDS 253402300799 /* the end of the year 9999 */
#define SMALL_LISTING (16 * KIB) /* which is answered however much else is waiting */

static bool does(const struct job *job, const char *action)
{
    return field_is(job->options.request, "action", action);
}

/* As JSON, entries take many times their size, so they wait as they came. */
static void on_part(struct job *job, const struct part *part, const char *data)
{
    if (job->has_entries)
        return;
    if (part->kind == PART_ENTRY && job->payload.size <= 2 * BUILTIN_MAX_LISTING) {
        buffer_append(&job->payload, part, sizeof *part);
        buffer_append(&job->payload, data, part->size + 1);
        if (!does(job, "read"))
            leak_scan_search(job->sandbox, &(struct match_state){0}, "a file's name", data,
                             part->size);
    }
    if (part->kind != PART_ENTRIES)
        return;
    job->has_entries = true;
    job->process->held = false;
    if (does(job, "read"))
        job_announce(job);
}

static json_t *describe_entry(const struct builtin_entry *entry, struct strings strings)
{
    const char *path = strings_next(&strings), *target = strings_next(&strings);
    const char *slash = strrchr(path, '/'), *name = slash && slash[1] ? slash + 1 : path;
    const char *type = S_ISDIR(entry->mode) ? "dir" : S_ISLNK(entry->mode) ? "symlink" : "file";
    return json_pack(
        "{s:o, s:o, s:s, s:I, s:i, s:I, s:I, s:I, s:i, s:o*}", "path", json_text(path), "name",
        json_text(name), "type", type, "size", (json_int_t)MAX(entry->size, 0), "mode",
        (int)(entry->mode & ALLPERMS), "uid", (json_int_t)entry->uid, "gid", (json_int_t)entry->gid,
        "seconds", (json_int_t)MIN(MAX(entry->seconds, 0), MAX_SECONDS), "nanoseconds",
        (int)(entry->nanoseconds % 1000000000), "target", *target ? json_text(target) : NULL);
}

/* NULL unless the guest has given the entries that were asked for, and there is room for them. */
static json_t *take_entries(struct job *job)
{
    autobuffer struct buffer held = {0};
    json_auto_t *entries = must(json_array());
    buffer_move(&job->payload, &held);
    if (does(job, "remove"))
        return json_incref(entries);
    if (!job->has_entries || (held.size > SMALL_LISTING && job_is_backlogged(job)))
        return NULL;
    for (struct part part; held.size > 0; buffer_consume(&held, sizeof part + part.size + 1)) {
        memcpy(&part, buffer_data(&held), sizeof part);
        json_push(entries, describe_entry(&part.entry,
                                          strings_of(buffer_data(&held) + sizeof part, part.size)));
    }
    bool fits = does(job, "list") ||
                (json_array_size(entries) == 1 &&
                 field_is(json_array_get(entries, 0), "path", field_text(job->notes, "subject")));
    return fits ? json_incref(entries) : NULL;
}

static void on_finish(struct job *job, const struct part_done *done, json_t *answer)
{
    const char *action = field_text(job->options.request, "action");
    const char *path = field_text(job->notes, "path");
    if (json_object_get(job->notes, "saved")) {
        json_object_update(answer, json_object_get(job->notes, "saved"));
        return;
    }
    if (job->streams[STREAM_STDOUT].size > 0 || (job->has_entries && does(job, "read"))) {
        json_t *output = digest_describe(&job->streams[STREAM_STDOUT]);
        json_put(output, "path", json_text(path));
        sandbox_raise(job->sandbox, SOURCE_HOST, "task.output", output);
    }
    json_t *entries = done && !done->failure && !job->stopped ? take_entries(job) : NULL;
    if (entries) {
        json_put(answer, "answer", entries);
        return;
    }
    json_auto_t *detail = json_incref(json_object_get(answer, "detail"));
    answer_failure(answer, done && done->failure ? done->failure : EAGAIN, "cannot %s '%.500s'",
                   does(job, "mkdir") ? "make" : action, path);
    if (detail)
        json_object_update_new(
            answer,
            json_pack("{s:i, s:o}", "problem",
                      job->stopped == STATUS_TIMEOUT ? PROBLEM_LATE : PROBLEM_BUSY, "message",
                      json_sprintf("the %s %s", action, json_string_value(detail))));
}

uint64_t file_max_transfer(const struct sandbox *sandbox)
{
    return MAX(sandbox->resources.settings.disk, sandbox->resources.image.size);
}

static struct job *open_transfer(struct sandbox *sandbox, const struct job_kind *kind,
                                 const struct job_options *options)
{
    struct job *job = job_open(sandbox, kind, options);
    job->options.timeout_ms = sandbox->resources.settings.start_timeout_ms;
    job->options.max_output = file_max_transfer(sandbox);
    return job;
}

struct job *file_open(struct sandbox *sandbox, const struct job_options *options)
{
    static const struct job_kind kind = {"file", "a file that was read", .is_transfer = true,
                                         .on_part = on_part, .on_finish = on_finish};
    return open_transfer(sandbox, &kind, options);
}

static void on_tree_finish(struct job *job, const struct part_done *done, json_t *answer)
{
    if (done && !done->failure && !job->stopped)
        return;
    answer_failure(answer, done && done->failure ? done->failure : EINTR, "cannot copy '%.500s'",
                   field_text(job->options.request, "path"));
    if (*field_text(answer, "detail"))
        json_put(answer, "message", json_sprintf("the copy %s", field_text(answer, "detail")));
}

struct job *file_open_tree(struct sandbox *sandbox, const struct job_options *options)
{
    static const struct job_kind kind = {"file", "a file that was copied out", .is_transfer = true,
                                         .on_finish = on_tree_finish};
    struct job *job = open_transfer(sandbox, &kind, options);
    job->options.max_output += (TREE_MAX_ENTRIES + 1) * (sizeof(struct tree_entry) + TREE_MAX_PATH);
    return job;
}

void file_start_tree(struct job *job, const char *action)
{
    const char *name = field_text(job->options.request, "name");
    autofree char *path = guest_path(job->sandbox, field_text(job->options.request, "path"));
    job_begin(job, json_pack("{s:s, s:s}", "action", action, "path", path));
    if (strcmp(action, "unpack") == 0)
        job->input_tap = input_audit_add_tree(&job->sandbox->recording.input_audit, path);
    /* Only a folder has contents to copy, and the slash makes that an error for anything else. */
    if (!job_execute_builtin(job,
                             json_pack("[s, s+, s, o]", action, path, *name ? "" : "/", name,
                                       json_sprintf("%" PRIu64, file_max_transfer(job->sandbox)))))
        return;
    job_announce(job);
}

void file_start(struct job *job, const char *data, size_t size)
{
    const json_t *request = job->options.request;
    const char *action = field_text(request, "action");
    autofree char *path = guest_path(job->sandbox, field_text(request, "path"));
    autofree char *destination = guest_path(job->sandbox, field_text(request, "destination"));
    bool moves = does(job, "move");
    json_put(job->notes, "path", json_text(path));
    json_put(job->notes, "subject", json_text(moves ? destination : path));
    job_begin(job, json_pack("{s:s, s:o, s:o*}", "action", action, "path", json_text(path),
                             "destination", moves ? json_text(destination) : NULL));
    if (does(job, "write"))
        input_audit_add(&job->sandbox->recording.input_audit, path, data, size);
    json_t *operand =
        moves ? json_text(destination) : json_sprintf("%" PRIu64, field_count(request, "depth"));
    if (!job_execute_builtin(job, json_pack("[s, o, o]", action, json_text(path), operand)))
        return;
    autobuffer struct buffer bytes = {0};
    buffer_append(&bytes, data, size);
    process_write(&job->process->input, &bytes);
    process_close_input(&job->process->input);
}

void file_save(struct job *job)
{
    struct sandbox *sandbox = job->sandbox;
    struct outputs outputs = outputs_borrow(&sandbox->outputs);
    struct error error;
    job_begin(job, json_pack("{s:s, s:s}", "action", "save", "path", "/task"));
    bool saved = sandbox_collect(sandbox, &outputs, &error);
    json_t *files = must(json_array());
    for (size_t i = 0; i < outputs.count; i++)
        json_push(files, returned_file_describe(&outputs.files[i]));
    recording_add_outputs(sandbox, &outputs);
    outputs_forget(&outputs);

    bool unwritten = !saved && error.code == ERROR_OUTPUT;
    json_put(job->notes, "saved",
             json_pack("{s:o, s:o*}", "answer", files, "failure",
                       unwritten ? json_text(error.message) : NULL));
    if (!saved && !unwritten)
        sandbox_fail(sandbox, &error);
    job_finish(job, &(struct part_done){0});
}
