/* Operations on the guest's files. They are builtins, so they can do what the task can, and are
 * watched and judged as it is. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "broker/jobs/entries.h"
#include "broker/jobs/job.h"
#include "proto/builtin.h"

#define MAX_ENTRY (sizeof(struct builtin_entry) + 2 * (size_t)PATH_MAX)

/* Parsed, entries take many times their size, so they wait as they came. */
static void hear(struct job *job, uint32_t kind, const char *data, size_t size)
{
    size_t most = field_is(job->request, "action", "list") ? BUILTIN_MAX_LISTING : MAX_ENTRY;
    if (kind != PART_ENTRIES || job->has_entries || size > most ||
        (size > MAX_ENTRY && keeper_is_full(job->keeper)))
        return;
    job->has_entries = true;
    buffer_append(&job->payload, data, size);
    job->process->held = false;
    if (field_is(job->request, "action", "read"))
        job_tell(job, json_pack("{s:s}", "type", "opened"), NULL, 0);
    else
        leak_scan_search(&job->keeper->task.sandbox.leak_scan, &(struct match_state){0},
                         "a file's name", data, size);
}

/* NULL unless the guest has given those that were asked for, and there is room for them. */
static json_t *take_entries(struct job *job)
{
    autobuffer struct buffer bytes = {0};
    buffer_move(&job->payload, &bytes);
    if (field_is(job->request, "action", "remove"))
        return must(json_array());
    if (!job->has_entries || (bytes.size > MAX_ENTRY && keeper_is_full(job->keeper)))
        return NULL;
    json_auto_t *entries = entries_parse(buffer_data(&bytes), bytes.size);
    bool fits = field_is(job->request, "action", "list") ||
                (json_array_size(entries) == 1 &&
                 field_is(json_array_get(entries, 0), "path", field_text(job->notes, "subject")));
    return fits ? json_incref(entries) : NULL;
}

static void conclude(struct job *job, const struct part_done *done, json_t *answer)
{
    const char *action = field_text(job->request, "action"), *path = field_text(job->notes, "path");
    if (job->streams[STREAM_STDOUT].size > 0 || (job->has_entries && strcmp(action, "read") == 0)) {
        json_t *output = digest_describe(&job->streams[STREAM_STDOUT]);
        json_put(output, "path", json_text(path));
        events_raise(&job->keeper->task.events, SOURCE_HOST, "task.output", output);
    }
    json_t *entries = done && !done->failure && !job->stopped ? take_entries(job) : NULL;
    if (entries) {
        json_put(answer, "answer", entries);
        return;
    }
    json_auto_t *detail = json_incref(json_object_get(answer, "detail"));
    answer_failure(answer, done && done->failure ? done->failure : EAGAIN, "cannot %s '%.500s'",
                   strcmp(action, "mkdir") == 0 ? "make" : action, path);
    if (detail)
        json_object_update_new(
            answer,
            json_pack("{s:i, s:o}", "problem",
                      job->stopped == STATUS_TIMEOUT ? PROBLEM_LATE : PROBLEM_BUSY, "message",
                      json_sprintf("the %s %s", action, json_string_value(detail))));
}

static const struct job_kind chore = {"file", "a file that was read", .is_chore = true,
                                      .hear = hear, .conclude = conclude};

void files_operate(struct call *call, const struct rpc_message *parcel)
{
    struct job *job = job_open(call, &chore, parcel);
    if (!job)
        return;
    const char *action = field_text(job->request, "action");
    autofree char *path = guest_path(field_text(job->request, "path"));
    autofree char *destination = guest_path(field_text(job->request, "destination"));
    bool moves = strcmp(action, "move") == 0;
    job->attended = strcmp(action, "read") == 0;
    json_put(job->notes, "path", json_text(path));
    json_put(job->notes, "subject", json_text(moves ? destination : path));
    job_begin(job, json_pack("{s:s, s:o, s:o*}", "action", action, "path", json_text(path),
                             "destination", moves ? json_text(destination) : NULL));
    if (strcmp(action, "write") == 0)
        input_audit_add(&job->keeper->task.recording.input_audit, path, parcel->data, parcel->size);
    json_t *operand = moves ? json_text(destination)
                            : json_sprintf("%" PRIu64, field_count(job->request, "depth"));
    if (!job_start_builtin(job, json_pack("[s, o, o]", action, json_text(path), operand)))
        return;
    feed_move(&job->process->input, &job->payload);
    feed_end(&job->process->input);
}

static void conclude_saving(struct job *job, const struct part_done *done, json_t *answer)
{
    (void)done;
    json_object_update_new(answer,
                           json_pack("{s:O, s:O*}", "answer", json_object_get(job->notes, "files"),
                                     "failure", json_object_get(job->notes, "failure")));
}

static json_t *record_returned(struct task *task, const struct returned_file *file)
{
    char hash[DIGEST_TEXT];
    text_hex(hash, file->sha256, SHA256_SIZE);
    json_t *fields = file->refused ? json_pack("{s:o, s:s}", "path", json_text(file->path),
                                               "reason", refusal_name(file->refusal))
                                   : json_pack("{s:o, s:I, s:s}", "path", json_text(file->path),
                                               "size", (json_int_t)file->size, "sha256", hash);
    events_raise(&task->events, SOURCE_HOST, file->refused ? "task.output_refused" : "task.output",
                 json_incref(fields));
    return fields;
}

/* Under --on-violation stop, what a violation among the files has let out is taken back. */
static bool receive(struct keeper *keeper, struct outputs *outputs, struct error *error)
{
    struct task *task = &keeper->task;
    if (keeper->plan.stops && keeper->plan.decoys &&
        !outputs_inspect(outputs, &task->sandbox, error))
        return false;
    task->collecting = true;
    bool received = task->sandbox.failed || outputs_collect(outputs, &task->sandbox, error);
    task->collecting = false;
    if (!task->execution.allowance.withheld)
        return received;
    outputs_withdraw(outputs);
    return fail_as(error, ERROR_STOPPED, "the task was stopped at a violation");
}

/* As at the end of a task, the confined worker receives and checks the files. Other jobs wait. */
void files_save(struct call *call, const struct rpc_message *parcel)
{
    static const struct job_kind saving = {"file", .is_chore = true, .conclude = conclude_saving};
    struct task *task = &call->keeper->task;
    const struct sandbox_config *plan = &call->keeper->plan;
    struct job *job = job_open(call, &saving, parcel);
    if (!job)
        return;
    job_begin(job, json_pack("{s:s, s:s}", "action", "save", "path", "/task"));
    processes_pause(call->keeper);
    struct outputs outputs = {plan->out, plan->overwrite, task->outputs.folder};
    struct error error;
    bool saved = receive(call->keeper, &outputs, &error);
    json_t *files = must(json_array());
    for (size_t i = 0; i < outputs.count; i++)
        json_push(files, record_returned(task, &outputs.files[i]));
    json_put(job->notes, "files", files);
    outputs.folder = -1;
    outputs_close(&outputs, false);
    if (!saved && error.code == ERROR_OUTPUT)
        json_put(job->notes, "failure", json_text(error.message));
    else if (!saved)
        sandbox_fail(&task->sandbox, &error);
    job_finish(job, &(struct part_done){0});
}
