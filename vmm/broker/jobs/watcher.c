#include "broker/jobs/watcher.h"

#include <string.h>

#include "base/text.h"
#include "broker/jobs/file_entries.h"
#include "broker/sandbox.h"

static bool has(const struct job *job, const char *key)
{
    return json_is_true(json_object_get(job->options.request, key));
}

void watcher_ask(struct job *job, enum watch_request request)
{
    autobuffer struct buffer byte = {0};
    if (job->is_asked)
        return;
    job->is_asked = true;
    buffer_append(&byte, &(char){(char)request}, 1);
    process_write(&job->process->input, &byte);
}

static void on_message(struct job *job, const json_t *head, const char *data, size_t size)
{
    (void)head;
    (void)data;
    (void)size;
    watcher_ask(job, WATCH_WAIT);
}

/* Each change gets its "relative" path. One that lies outside the folder is the guest's lie. */
static json_t *take_changes(struct job *job)
{
    const char *top = field_text(job->notes, "path");
    json_auto_t *entries = file_entries_take(job);
    json_t *changes = must(json_array()), *entry;
    size_t index;
    json_array_foreach (entries, index, entry) {
        const char *path = field_text(entry, "path");
        if (!field_count(entry, "change") || !text_is_within(path, top))
            continue;
        path += strlen(top);
        json_put(entry, "relative", json_text(*path ? path + (*path == '/') : "."));
        json_push(changes, json_incref(entry));
    }
    return changes;
}

static void on_part(struct job *job, const struct part *part, const char *data)
{
    if (part->kind == PART_ENTRY && job->is_asked)
        file_entries_hold(job, part, data, true);
    if (part->kind != PART_ENTRIES || job->stopped)
        return;
    if (!job->has_entries) {
        job->has_entries = true;
        job->deadline = NEVER;
        job_announce(job);
    } else if (job->is_asked && !job->sandbox->withheld) {
        json_auto_t *changes = take_changes(job);
        job->is_asked = false;
        job->part_bytes = job->part_count = 0;
        job->options.listener->on_changes(job, changes);
    }
}

static void on_finish(struct job *job, const struct part_done *done, json_t *answer)
{
    if (job->stopped != STATUS_CANCELLED)
        answer_failure(answer, done && done->failure ? done->failure : EINTR,
                       "cannot watch '%.500s'", field_text(job->notes, "path"));
}

static const struct job_kind kind = {"file", "its output", .on_part = on_part,
                                     .on_finish = on_finish, .on_message = on_message};

struct job *watcher_open(struct sandbox *sandbox, const struct job_options *options)
{
    struct job *job = job_open(sandbox, &kind, options);
    job->options.timeout_ms = sandbox->resources.settings.start_timeout_ms; /* until it watches */
    job->options.max_output = 0;
    return job;
}

void watcher_start(struct job *job)
{
    autofree char *path = job_path(job, field_text(job->options.request, "path"));
    json_put(job->notes, "path", json_text(path));
    job_begin(job, json_pack("{s:s, s:o}", "action", "watch", "path", json_text(path)));
    job_execute_builtin(job, json_pack("[s, o, s, s]", "watch", json_text(path),
                                       has(job, "recursive") ? "1" : "0",
                                       has(job, "entries") ? "1" : "0"));
}

struct job *watcher_find(const struct jobs *jobs, uint64_t number)
{
    for (struct job *job = jobs->list; job; job = job->next)
        if (job->kind == &kind && job->number == number && job->has_entries && !job->stopped &&
            !has(job, "attended"))
            return job;
    return NULL;
}
