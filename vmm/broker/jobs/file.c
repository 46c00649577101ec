#include "broker/jobs/file.h"

#include <inttypes.h>
#include <string.h>

#include "broker/jobs/file_entries.h"
#include "broker/sandbox.h"

#define SMALL_LISTING (16 * KIB) /* which is answered however much else is waiting */

static bool does(const struct job *job, const char *action)
{
    return field_is(job->options.request, "action", action);
}

static json_t *describe_usage(const struct builtin_usage *usage)
{
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I}", "disk_total", json_count(usage->disk_total),
                     "disk_used", json_count(usage->disk_used), "memory_total",
                     json_count(usage->memory_total_kib * KIB), "memory_used",
                     json_count(usage->memory_used_kib * KIB), "cache",
                     json_count(usage->cache_kib * KIB), "cpu_permille",
                     json_count(MIN(usage->cpu_permille, 1000)));
}

static void on_part(struct job *job, const struct part *part, const char *data)
{
    if (job->has_entries)
        return;
    if (part->kind == PART_USAGE)
        json_put(job->notes, "usage", describe_usage(&part->usage));
    if (part->kind == PART_ENTRY)
        file_entries_hold(job, part, data, !does(job, "read"));
    if (part->kind != PART_ENTRIES)
        return;
    job->has_entries = true;
    job->process->held = false;
    if (does(job, "read"))
        job_announce(job);
}

/* NULL unless the guest has given what was asked for, and there is room for it. */
static json_t *take_answer(struct job *job)
{
    if (does(job, "remove"))
        return must(json_array());
    if (does(job, "usage"))
        return json_incref(json_object_get(job->notes, "usage"));
    if (!job->has_entries || (job->payload.size > SMALL_LISTING && job_is_backlogged(job)))
        return NULL;
    json_auto_t *entries = file_entries_take(job);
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
    json_t *found = done && !done->failure && !job->stopped ? take_answer(job) : NULL;
    if (found) {
        json_put(answer, "answer", found);
        return;
    }
    json_auto_t *detail = json_incref(json_object_get(answer, "detail"));
    answer_failure(answer, done && done->failure ? done->failure : EAGAIN, "cannot %s '%.500s'",
                   does(job, "mkdir")   ? "make"
                   : does(job, "usage") ? "measure"
                                        : action,
                   path);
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

/* Records what the guest was given of the file, even if that is not all. */
static void end_upload(struct job *job)
{
    if (job->upload)
        input_file_end(&job->sandbox->recording.input_audit, job->upload,
                       field_text(job->notes, "path"));
    free(job->upload);
    job->upload = NULL;
}

static bool has_more(const json_t *head)
{
    return json_is_true(json_object_get(head, "more"));
}

/* Records the next piece of a write. */
static void record_piece(struct job *job, const json_t *head, const char *data, size_t size)
{
    input_file_add(job->upload, data, size);
    json_put(job->notes, "size", json_integer(json_count(field_count(job->notes, "size") + size)));
    if (!has_more(head))
        end_upload(job);
}

static void send_piece(struct job *job, const json_t *head, const char *data, size_t size)
{
    autobuffer struct buffer bytes = {0};
    buffer_append(&bytes, data, size);
    process_write(&job->process->input, &bytes);
    if (!has_more(head))
        process_close_input(&job->process->input);
}

/* The guest's own disk would normally end an upload first. The limit here bounds the record's copy
 * of it, whatever the guest does. */
static void on_piece(struct job *job, const json_t *head, const char *data, size_t size)
{
    if (!job->upload || job->stopped)
        return;
    if (json_object_get(head, "cancel")) {
        job_stop(job, STATUS_CANCELLED);
    } else if (field_count(job->notes, "size") + size > file_max_transfer(job->sandbox)) {
        job_stop(job, STATUS_OUTPUT_LIMIT);
    } else {
        job_renew_deadline(job);
        record_piece(job, head, data, size);
        send_piece(job, head, data, size);
    }
}

static void on_upload_finish(struct job *job, const struct part_done *done, json_t *answer)
{
    const struct part_done full = {.failure = ENOSPC};
    if (job->stopped == STATUS_OUTPUT_LIMIT)
        json_object_del(answer, "detail");
    if (job->stopped != STATUS_CANCELLED)
        on_finish(job, job->stopped == STATUS_OUTPUT_LIMIT ? &full : done, answer);
}

struct job *file_open(struct sandbox *sandbox, const struct job_options *options)
{
    static const struct job_kind whole = {"file", "a file that was read", .is_transfer = true,
                                          .on_part = on_part, .on_finish = on_finish};
    static const struct job_kind in_pieces = {"file",
                                              "its output",
                                              .interruptible = true,
                                              .on_part = on_part,
                                              .on_finish = on_upload_finish,
                                              .on_message = on_piece,
                                              .on_close = end_upload};
    return open_transfer(sandbox, has_more(options->request) ? &in_pieces : &whole, options);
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
    autofree char *path = job_path(job, field_text(job->options.request, "path"));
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
    autofree char *path = job_path(job, field_text(request, "path"));
    autofree char *destination = job_path(job, field_text(request, "destination"));
    bool moves = does(job, "move");
    json_put(job->notes, "path", json_text(path));
    json_put(job->notes, "subject", json_text(moves ? destination : path));
    job_begin(job, json_pack("{s:s, s:o, s:o*, s:O*}", "action", action, "path", json_text(path),
                             "destination", moves ? json_text(destination) : NULL, "signed",
                             json_object_get(request, "signed")));
    json_t *words = must(json_pack("[s, o]", action, json_text(path)));
    if (does(job, "write")) {
        job->upload = must(calloc(1, sizeof *job->upload));
        input_file_begin(&job->sandbox->recording.input_audit, job->upload, path);
        record_piece(job, request, data, size);
        json_array_extend(words, json_object_get(request, "metadata"));
    } else {
        json_push(words, moves ? json_text(destination)
                               : json_sprintf("%" PRIu64, field_count(request, "depth")));
    }
    if (job_execute_builtin(job, words))
        send_piece(job, request, data, size);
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
