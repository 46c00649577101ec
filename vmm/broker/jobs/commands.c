/* Commands. One outlives the call that began it, and others can listen to it, feed it and end it.
 */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "broker/jobs/job.h"

#define MAX_UNREAD (16 * MIB)

static json_t *describe_start(const struct job *job)
{
    return must(json_pack("{s:s, s:i}", "type", "started", "pid", job->pid));
}

static void hear(struct job *job, uint32_t kind, const char *data, size_t size)
{
    if (kind != PART_STARTED || size != sizeof job->pid || job->pid)
        return;
    memcpy(&job->pid, data, size);
    job->pid = MAX(job->pid, 1);
    job->process->held = false;
    job_tell(job, describe_start(job), NULL, 0);
}

static void conclude(struct job *job, const struct part_done *done, json_t *answer)
{
    const char *program =
        json_string_value(json_array_get(json_object_get(job->request, "words"), 0));
    if (job->pid || job->stopped)
        return;
    /* The SDKs take "not found" for news of the sandbox. */
    answer_failure(answer, done && done->failure ? done->failure : EAGAIN,
                   "cannot run '%.200s' in '%.300s'", program, field_text(job->notes, "cwd"));
    if (field_count(answer, "problem") == PROBLEM_NOT_FOUND)
        json_put(answer, "problem", json_integer(PROBLEM_INVALID));
    if (!done && *field_text(answer, "detail"))
        json_put(answer, "message", json_sprintf("the command %s", field_text(answer, "detail")));
}

static const struct job_kind command = {"command", "its output", .hear = hear,
                                        .conclude = conclude};

/* What a program reads may be code, so its beginning is kept. */
static void feed(struct job *job, const char *data, size_t size)
{
    struct attachment *copy = &job->input_copy;
    autobuffer struct buffer bytes = {0};
    char name[RECORD_MAX_NAME + 1];
    if (size == 0)
        return;
    snprintf(name, sizeof name, "stdin-%" PRIu64, job->number);
    if (!copy->record)
        attachment_begin(copy, &job->keeper->task.recording.record, name);
    attachment_add(copy, data, MIN(size, COPY_LIMIT - copy->digest.size));
    digest_add(&job->streams[STREAM_STDIN], data, size);
    struct error error;
    if (!record_check(copy->record, &error)) {
        sandbox_fail(&job->keeper->task.sandbox, &error);
        return;
    }
    buffer_append(&bytes, data, size);
    feed_move(&job->process->input, &bytes);
}

void commands_run(struct call *call, const struct rpc_message *parcel)
{
    struct job *job = job_open(call, &command, &(struct rpc_message){parcel->head});
    if (!job)
        return;
    json_t *words = json_object_get(job->request, "words");
    autofree char *folder = guest_path(field_text(job->request, "cwd"));
    json_put(job->notes, "cwd", json_text(folder));
    job->attended = json_is_true(json_object_get(job->request, "attended"));
    job_begin(job, json_pack("{s:O, s:o}", "command", words, "cwd", json_text(folder)));

    json_t *builtin = must(json_pack("[s, o]", "run", json_text(folder)));
    json_array_extend(builtin, words);
    if (!job_start_builtin(job, builtin))
        return;
    feed(job, parcel->data, parcel->size);
    if (!json_is_true(json_object_get(job->request, "stdin")))
        feed_end(&job->process->input);
}

/* One that was killed is as good as gone. */
static bool is_running(const struct job *job)
{
    return job->pid && !job->process->killed;
}

/* Refuses the call if there is no such command. */
static struct job *find(struct call *call, const json_t *selector)
{
    const char *tag = field_text(selector, "tag");
    for (struct job *job = call->keeper->jobs; job; job = job->next)
        if (is_running(job) && (*tag ? field_is(job->request, "tag", tag)
                                     : (uint64_t)job->pid == field_count(selector, "pid")))
            return job;
    call_refuse(call, PROBLEM_NOT_FOUND, "no such command is running");
    return NULL;
}

void commands_attach(struct call *call, const struct rpc_message *parcel)
{
    call->job = find(call, parcel->head);
    if (call->job)
        rpc_send(&call->conduit, describe_start(call->job), NULL, 0);
}

void commands_feed(struct call *call, const struct rpc_message *parcel)
{
    struct job *job = find(call, parcel->head);
    if (!job)
        return;
    struct feed *input = &job->process->input;
    if (parcel->size > 0 && (input->closing || !watch_is_open(&input->pipe))) {
        call_refuse(call, PROBLEM_INVALID,
                    "the command's standard input is closed: start it with stdin enabled");
    } else if (parcel->size > 0 && input->queue.size > MAX_UNREAD) {
        call_refuse(call, PROBLEM_BUSY, "the command has not read the last %s that it was sent",
                    SIZE_TEXT(input->queue.size));
    } else {
        feed(job, parcel->data, parcel->size);
        if (json_is_true(json_object_get(parcel->head, "close")))
            feed_end(input);
        call_answer(call, json_object());
    }
}

void commands_signal(struct call *call, const struct rpc_message *parcel)
{
    struct job *job = find(call, parcel->head);
    if (!job)
        return;
    if (field_count(parcel->head, "signal") == SIGKILL)
        process_kill(job->process);
    else
        process_signal(job->process, (int)field_count(parcel->head, "signal"));
    call_answer(call, json_object());
}

void commands_list(struct call *call, const struct rpc_message *parcel)
{
    json_t *list = must(json_array());
    (void)parcel;
    for (const struct job *job = call->keeper->jobs; job; job = job->next) {
        if (!is_running(job))
            continue;
        json_t *entry = must(json_copy(job->request));
        json_put(entry, "pid", json_integer(job->pid));
        json_push(list, entry);
    }
    call_answer(call, json_pack("{s:o}", "answer", list));
}
