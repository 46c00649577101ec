#include "broker/record/recording.h"

#include <string.h>

#include "base/text.h"
#include "broker/result_json.h"
#include "config/describe.h"

static void guard(void *owner, json_t *event)
{
    struct task *task = owner;
    struct sandbox *sandbox = &task->sandbox;
    (void)event;
    if (!sandbox->failed)
        sandbox->failed = !record_check(&task->recording.record, &sandbox->error);
}

static void see_output(void *owner, const char *data, size_t size)
{
    digest_add(owner, data, size);
}

static void see_input(void *owner, const char *data, size_t size)
{
    struct task *task = owner;
    struct recording *recording = &task->recording;
    struct attachment *copy = &recording->input_copy;
    digest_add(&recording->streams[STREAM_STDIN], data, size);
    if (!copy->record)
        attachment_begin(copy, &recording->record, "stdin");
    if (copy->digest.size < COPY_LIMIT)
        attachment_add(copy, data, MIN(size, COPY_LIMIT - copy->digest.size));
    guard(task, NULL);
}

static bool raise_start(struct task *task, const struct sandbox_config *plan, struct error *error)
{
    const struct resources *resources = &task->resources;
    const struct {
        const char *name;
        int fd;
    } files[] = {{"kernel", resources->kernel},
                 {"initramfs", resources->initramfs},
                 {"image", resources->image.fd}};
    json_auto_t *start = plan_describe_program(&plan->program, &resources->image);
    json_put(start, "policy", plan_describe_policy(plan));
    for (size_t i = 0; i < COUNT(files); i++) {
        json_t *digest = digest_describe_cached(&task->recording.record.home, files[i].fd);
        if (!digest)
            return fail_errno_as(error, ERROR_IMAGE, "cannot read the %s", files[i].name);
        json_put(start, files[i].name, digest);
    }
    events_raise(&task->events, SOURCE_HOST, "task.start", json_incref(start));
    return true;
}

bool recording_begin(struct task *task, const struct sandbox_config *plan, struct error *error)
{
    const struct record_settings *settings = &plan->record;
    const struct program *program = &plan->program;
    struct recording *recording = &task->recording;
    struct record *record = &recording->record;
    for (size_t i = 0; i < COUNT(recording->streams); i++) {
        digest_begin(&recording->streams[i]);
        recording->taps[i] = i == STREAM_STDIN ? (struct tap){see_input, task}
                                               : (struct tap){see_output, &recording->streams[i]};
    }
    if ((settings->tags.session &&
         !record_settings_check_tag("session", settings->tags.session, error)) ||
        (settings->alert && !alerts_check(settings->alert, error)) ||
        !record_open(record, task->id, &settings->tags, &task->events, error) ||
        !raise_start(task, plan, error))
        return false;
    if (program->code)
        record_attach(
            record, "code.py",
            json_pack("{s:s, s:o}", "role", "code", "path", json_text(program->cell_name)),
            buffer_data(program->code), program->code->size);

    recording->guard = (struct listener){guard, task};
    events_listen(&task->events, &recording->guard);
    return record_check(record, error) &&
           (!settings->alert ||
            alerts_open(&recording->alerts, settings->alert,
                        record_describe(task->id, &settings->tags), &task->events,
                        &task->resources.supervisor->loop, error));
}

bool recording_put_inputs(struct task *task, const struct sandbox_config *plan, struct error *error)
{
    struct recording *recording = &task->recording;
    struct inputs inputs = plan->inputs;
    inputs.tap = input_audit_begin(&recording->input_audit, &recording->record,
                                   plan->program.command, plan->record.keep_inputs);
    return inputs_put(&inputs, &task->sandbox, error) && record_check(&recording->record, error);
}

/* Each file gets an event, so that no line grows with their number. */
static void move_to_events(struct task *task, json_t *result, const char *key, const char *type)
{
    size_t index;
    json_t *file;
    json_array_foreach (json_object_get(result, key), index, file)
        events_raise(&task->events, SOURCE_HOST, type, json_incref(file));
    json_object_del(result, key);
}

static json_t *describe_part(const struct buffer *part)
{
    return part->size ? digest_describe_bytes(buffer_data(part), part->size) : NULL;
}

/* What the task printed or computed may be as private as its inputs. */
static void reduce_to_digests(json_t *result, const struct task *task)
{
    static const char *const streams[] = {"stdin", "stdout", "stderr"};
    static const char *const dropped[] = {"stdout_base64", "stderr_base64", "kernel_log", "events"};
    const struct results *results = &task->execution.results;
    for (size_t i = 0; i < COUNT(dropped); i++)
        json_object_del(result, dropped[i]);
    for (size_t i = 0; i < COUNT(streams); i++)
        json_put(result, streams[i], digest_describe(&task->recording.streams[i]));
    if (task->kernel_log.size > 0)
        json_put(result, "kernel_log", describe_part(&task->kernel_log));

    json_t *list = json_array();
    for (size_t i = 0; i < results->count; i++) {
        const struct cell_result *item = &results->items[i];
        json_push(list, json_pack("{s:o*, s:o*, s:o*}", "text", describe_part(&item->text), "html",
                                  describe_part(&item->html), "png", describe_part(&item->png)));
    }
    json_put(result, "results", list);
}

static void keep_input_copy(struct recording *recording)
{
    struct attachment *copy = &recording->input_copy;
    if (!copy->record)
        return;
    bool cut = recording->streams[STREAM_STDIN].size > copy->digest.size;
    record_keep(&recording->record,
                attachment_end(copy, json_pack("{s:s, s:b}", "role", "stdin", "cut", cut)));
}

void recording_end(struct task *task, const struct sandbox_config *plan)
{
    struct recording *recording = &task->recording;
    if (!recording->record.events)
        return;
    json_auto_t *result = result_describe(task);
    bool found = json_array_size(json_object_get(result, "findings")) > 0;

    input_audit_end(&recording->input_audit, plan->record.keep_inputs == KEEP_ALWAYS || found);
    keep_input_copy(recording);
    move_to_events(task, result, "files", "task.output");
    move_to_events(task, result, "refused_files", "task.output_refused");
    reduce_to_digests(result, task);
    events_raise(&task->events, SOURCE_HOST, "task.end", json_pack("{s:O}", "result", result));
    alerts_close(&recording->alerts);

    struct error error;
    json_t *summary =
        json_pack("{s:s, s:s, s:O?}", "verdict", field_text(result, "verdict"), "status",
                  field_text(result, "status"), "exit_code", json_object_get(result, "exit_code"));
    if (!record_close(&recording->record, summary, plan->settings.strict, &error))
        task_fail(task, &error);
}
