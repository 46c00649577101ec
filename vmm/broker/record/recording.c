#include "broker/record/recording.h"

#include "broker/files/inputs.h"
#include "broker/jobs/cell.h"
#include "broker/result/result_json.h"
#include "config/describe.h"

bool recording_check(const struct record_settings *settings, struct error *error)
{
    const char *session = settings->tags.session;
    return (!session || record_settings_check_tag("session", session, error)) &&
           (!settings->alert || alerts_check(settings->alert, error));
}

static void on_event(void *owner, json_t *event)
{
    struct sandbox *sandbox = owner;
    /* The copies of inputs are listed only at the end, but take their space at once. */
    bool is_copied =
        field_is(event, "type", "task.input") && sandbox->config->record.keep_inputs != KEEP_NEVER;
    if (is_copied || (field_is(event, "type", RECORD_FILE) && !field_is(event, "role", "input")))
        sandbox->recording.kept_bytes += align_up(field_count(event, "size"), RECORD_UNIT);
    sandbox->recording.has_inputs |=
        field_is(event, "type", "task.input") || field_count(event, "reply_bytes") > 0;
    struct error error;
    if (!record_check(&sandbox->recording.record, &error))
        sandbox_fail(sandbox, &error);
}

static bool raise_start(struct sandbox *sandbox, const char *type, struct error *error)
{
    const struct resources *resources = &sandbox->resources;
    const struct {
        const char *name;
        int fd;
    } files[] = {{"kernel", resources->kernel},
                 {"initramfs", resources->initramfs},
                 {"image", resources->image.fd}};
    json_auto_t *start = config_describe_program(&sandbox->config->program, &resources->image);
    json_put(start, "policy", config_describe_policy(sandbox->config));
    __attribute__((cleanup(home_close))) struct home home;
    if (!home_open(&home, false, error))
        return false;
    for (size_t i = 0; i < COUNT(files); i++) {
        json_t *digest = digest_describe_cached(&home, files[i].fd);
        if (!digest)
            return fail_errno_as(error, ERROR_IMAGE, "cannot read the %s", files[i].name);
        json_put(start, files[i].name, digest);
    }
    sandbox_raise(sandbox, SOURCE_HOST, type, json_incref(start));
    return true;
}

static bool listen_to_events(struct sandbox *sandbox, struct error *error)
{
    struct recording *recording = &sandbox->recording;
    recording->guard = (struct listener){on_event, sandbox};
    events_listen(&sandbox->events, &recording->guard);
    if (sandbox->config->record.alert)
        alerts_open(&recording->alerts, sandbox);
    return record_check(&recording->record, error);
}

bool recording_begin(struct sandbox *sandbox, struct error *error)
{
    const struct sandbox_config *config = sandbox->config;
    const struct program *program = &config->program;
    struct recording *recording = &sandbox->recording;
    struct helper_call call = {0};
    if (!helper_ask(sandbox, HELPER_CREATE_RECORD, &call, error))
        return false;
    record_begin(&recording->record, sandbox->id,
                 &(struct record_files){call.fds[0], call.fds[1], call.reply.number},
                 &config->record.tags, &sandbox->events);
    if (!raise_start(sandbox, "task.start", error))
        return false;
    if (program->code)
        record_attach(
            &recording->record, "code.py",
            json_pack("{s:s, s:o}", "role", "code", "path", json_text(program->cell_name)),
            buffer_data(program->code), program->code->size);

    return listen_to_events(sandbox, error);
}

bool recording_continue(struct sandbox *sandbox, const json_t *position, json_t *findings,
                        struct error *error)
{
    struct helper_call call = {0};
    return helper_ask(sandbox, HELPER_CREATE_RECORD, &call, error) &&
           record_continue(&sandbox->recording.record, sandbox->id,
                           &(struct record_files){call.fds[0], call.fds[1]}, position,
                           &sandbox->events, findings, error) &&
           raise_start(sandbox, "sandbox.resumed", error) && listen_to_events(sandbox, error);
}

bool recording_put_inputs(struct sandbox *sandbox, struct error *error)
{
    const struct sandbox_config *config = sandbox->config;
    struct recording *recording = &sandbox->recording;
    struct inputs inputs = config->inputs;
    inputs.tap = input_audit_begin(&recording->input_audit, &recording->record,
                                   config->program.command, config->record.keep_inputs);
    return workspace_put(sandbox, &inputs.tap, error) && inputs_put(&inputs, sandbox, error) &&
           record_check(&recording->record, error);
}

void recording_add_outputs(struct sandbox *sandbox, const struct outputs *outputs)
{
    for (size_t i = 0; i < outputs->count; i++)
        sandbox_raise(sandbox, SOURCE_HOST,
                      outputs->files[i].refused ? "task.output_refused" : "task.output",
                      returned_file_describe(&outputs->files[i]));
}

/* What the task printed or computed may be as private as its inputs, so the record has only its
 * digests. Each file has an event of its own, so that no line grows with their number. */
json_t *recording_describe_result(const struct sandbox *sandbox)
{
    static const char *const streams[] = {"stdin", "stdout", "stderr"};
    const struct capture *capture = &sandbox->capture;
    const struct buffer *log = &sandbox->ending.kernel_log;
    json_t *result = result_summarize(sandbox), *list = must(json_array());
    for (size_t i = 0; i < COUNT(streams); i++)
        json_put(result, streams[i],
                 capture->streams[i].size ? digest_describe(&capture->streams[i])
                                          : digest_describe_bytes("", 0));
    if (log->size > 0)
        json_put(result, "kernel_log", digest_describe_bytes(buffer_data(log), log->size));
    for (size_t i = 0; i < capture->result_count; i++)
        json_push(list, cell_result_digest(&capture->results[i]));
    json_put(result, "results", list);
    return result;
}

static void raise_end(struct sandbox *sandbox, json_t *result)
{
    struct recording *recording = &sandbox->recording;
    bool found = json_array_size(json_object_get(result, "findings")) > 0;
    input_audit_end(&recording->input_audit,
                    sandbox->config->record.keep_inputs == KEEP_ALWAYS || found);
    recording_add_outputs(sandbox, &sandbox->outputs);
    workspace_store(sandbox);
    sandbox_raise(sandbox, SOURCE_HOST, "task.end", json_pack("{s:O}", "result", result));
}

bool recording_end(struct sandbox *sandbox, struct error *error)
{
    struct recording *recording = &sandbox->recording;
    if (!recording->record.events)
        return true;
    json_auto_t *result = recording_describe_result(sandbox);
    if (!sandbox->is_saved)
        raise_end(sandbox, result);
    alerts_close(&recording->alerts);

    struct seal_request request;
    struct helper_call call = {&request, sizeof request};
    bool sealed = record_request_seal(&recording->record, result, &request, error) &&
                  helper_ask(sandbox, HELPER_SEAL_RECORD, &call, error);
    recording->sealed_size = call.reply.number;
    record_release(&recording->record);
    return sealed;
}
