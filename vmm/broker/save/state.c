#include "broker/save/state.h"

#include "broker/jobs/saved_jobs.h"
#include "broker/save/saved.h"

json_t *state_describe(struct sandbox *sandbox)
{
    const struct recording *recording = &sandbox->recording;
    return must(json_pack(
        "{s:o, s:b, s:o, s:o, s:I, s:o, s:o, s:o*, s:o, s:I, s:I, s:I, s:I, s:I, s:b}", "origins",
        origins_save(&sandbox->origins), "has_inputs", recording->has_inputs, "narrowing",
        narrowing_pack(&sandbox->narrowing), "record", record_position(&recording->record),
        "kept_bytes", json_count(recording->kept_bytes), "findings", findings_list(sandbox),
        "result", recording_describe_result(sandbox), "inputs",
        input_audit_save(&recording->input_audit), "jobs", jobs_save(sandbox), "last_operation",
        (json_int_t)sandbox->guest.last_operation, "tool_calls", json_count(sandbox->tools.count),
        "bytes_sent", json_count(sandbox->config->grants.bytes_sent + sandbox->egress.bytes_sent),
        "port_bytes_sent", json_count(sandbox->ports.bytes_sent), "port_connections",
        json_count(sandbox->ports.accepted), "created_out", sandbox->outputs.created));
}

/* Findings that were made as the last broker closed the gateway are in the record alone. */
static bool continue_record(struct sandbox *sandbox, json_t *findings, struct error *error)
{
    const json_t *state = sandbox->saved->state;
    if (!recording_continue(sandbox, json_object_get(state, "record"), findings, error))
        return false;
    sandbox->recording.kept_bytes = field_count(state, "kept_bytes");
    return true;
}

static bool begin_record(struct sandbox *sandbox, json_t *findings, struct error *error)
{
    const struct saved *saved = sandbox->saved;
    const json_t *position = json_object_get(saved->state, "record");
    const char *parent = field_text(saved->manifest, "sandbox");
    if (!recording_begin(sandbox, error))
        return false;
    sandbox_raise(sandbox, SOURCE_HOST, "sandbox.forked",
                  json_pack("{s:s, s:s, s:I, s:s}", "parent", parent, "save", saved->id,
                            "parent_events", json_count(field_count(position, "events")),
                            "parent_head", field_text(position, "head")));
    json_int_t forked = json_count(sandbox->events.count);
    json_t *finding;
    size_t index;
    json_array_foreach (findings, index, finding) {
        json_put(finding, "events", json_pack("[I]", forked));
        json_object_update_missing_new(finding, json_pack("{s:s}", "inherited_from", parent));
        json_t *event = must(json_copy(finding));
        json_object_del(event, "origin"); /* which is an event of its own */
        json_object_del(event, "origin_note");
        sandbox_raise(sandbox, field_is(finding, "source", "host") ? SOURCE_HOST : SOURCE_GUEST,
                      "finding", event);
    }
    return true;
}

bool state_restore(struct sandbox *sandbox, const struct job_options *options, struct error *error)
{
    const struct saved *saved = sandbox->saved;
    const json_t *state = saved->state;
    json_t *findings = sandbox->findings.settled = must(json_array()), *finding;
    size_t index;
    json_array_foreach (json_object_get(state, "findings"), index, finding)
        if (json_is_object(finding))
            json_push(findings, json_incref(finding));
    if (!(saved->forks ? begin_record : continue_record)(sandbox, findings, error))
        return false;
    sandbox_open_judge(sandbox);
    input_audit_load(&sandbox->recording.input_audit, &sandbox->recording.record,
                     json_object_get(state, "inputs"), !saved->forks);
    held_inputs_load(&sandbox->recording.input_audit.held, saved->parts[SAVE_INPUTS]);
    origins_load(sandbox, json_object_get(state, "origins"), saved->forks);
    sandbox->recording.has_inputs = json_is_true(json_object_get(state, "has_inputs"));
    sandbox->tools.count = field_count(state, "tool_calls");
    sandbox->ports.bytes_sent = field_count(state, "port_bytes_sent");
    sandbox->ports.accepted = field_count(state, "port_connections");
    return workspace_load(sandbox, saved->parts[SAVE_WORKSPACE],
                          json_object_get(state, "workspace"), error) &&
           jobs_restore(sandbox, json_object_get(state, "jobs"), options, saved->forks, error);
}
