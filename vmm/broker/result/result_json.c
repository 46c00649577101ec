#include "broker/result/result_json.h"

#include "base/text.h"
#include "broker/jobs/cell.h"
#include "vm/layers.h"

#define SCHEMA 1

static void describe_ending(json_t *result, const struct job_outcome *outcome)
{
    const struct frame_exited *exit = &outcome->capture->exit;
    const struct error *error = &outcome->ending->error;
    enum status status = outcome->ending->status;
    bool signaled = status == STATUS_SIGNALED || status == STATUS_OUT_OF_MEMORY;
    json_put(result, "status", json_string(status_name(status)));
    json_put(result, "exit_code", status == STATUS_EXITED ? json_integer(exit->code) : json_null());
    json_put(result, "signal", signaled && exit->signal ? json_integer(exit->signal) : json_null());
    json_put(result, "error",
             outcome->ending->has_error && status != STATUS_CANCELLED && status != STATUS_STOPPED
                 ? json_pack("{s:s, s:o, s:b}", "code", error_name(error->code), "message",
                             json_text(error->message), "retryable", error->code == ERROR_BUSY)
                 : json_null());

    static const char *const limit_names[] = {"memory", "pids", "disk"};
    json_t *limits = json_array();
    for (size_t i = 0; i < COUNT(limit_names); i++)
        if (exit->limits & BIT(i))
            json_push(limits, json_string(limit_names[i]));
    json_put(result, "limits_reached", limits);
}

static void describe_stream(json_t *result, const char *key, const char *exact_key,
                            const struct buffer *bytes)
{
    autobuffer struct buffer text = {0};
    bool valid = text_repair(&text, buffer_data(bytes), bytes->size);
    json_put(result, key, json_stringn_nocheck(buffer_data(&text), text.size));
    if (!valid)
        json_put(result, exact_key, json_base64(buffer_data(bytes), bytes->size));
}

/* Adds what each stream has between `done` and `mark`, and moves `done` on. */
static void add_prints(json_t *list, const struct capture *capture, const struct frame_mark *mark,
                       size_t done[2])
{
    static const char *const names[] = {"stdout", "stderr"};
    for (unsigned i = 0; i < COUNT(names); i++) {
        size_t end = capture_locate(capture, STREAM_STDOUT + i, mark->written[i]);
        if (end <= done[i])
            continue;
        json_push(list,
                  json_pack("{s:s, s:o}", "type", names[i], "text",
                            json_bytes(buffer_data(&capture->copies[i]) + done[i], end - done[i])));
        done[i] = end;
    }
}

/* A result's other forms may be large, so only `results` has them. */
static json_t *describe_outputs(const struct capture *capture, const json_t *results)
{
    json_t *list = must(json_array());
    size_t done[2] = {0};
    for (size_t i = 0; i < capture->result_count; i++) {
        add_prints(list, capture, &capture->results[i].mark, done);
        json_push(list, json_pack("{s:s, s:O, s:I}", "type", "result", "text",
                                  json_object_get(json_array_get(results, i), "text"), "index",
                                  (json_int_t)i));
    }
    if (capture->is_cell)
        add_prints(list, capture, &(struct frame_mark){{UINT64_MAX, UINT64_MAX}}, done);
    return list;
}

static void describe_contents(json_t *result, const struct job_outcome *outcome)
{
    const struct capture *capture = outcome->capture;
    const struct outputs *outputs = outcome->outputs;
    const struct buffer *log = &outcome->ending->kernel_log;
    if (log->size > 0)
        json_put(result, "kernel_log", json_bytes(buffer_data(log), log->size));
    describe_stream(result, "stdout", "stdout_base64", &capture->copies[0]);
    describe_stream(result, "stderr", "stderr_base64", &capture->copies[1]);

    json_t *results = json_array(), *files = json_array(), *refused = json_array();
    for (size_t i = 0; i < capture->result_count; i++)
        json_push(results, cell_result_describe(&capture->results[i]));
    for (size_t i = 0; i < outputs->count; i++)
        json_push(outputs->files[i].refused ? refused : files,
                  returned_file_describe(&outputs->files[i]));
    json_put(result, "results", results);
    json_put(result, "outputs", describe_outputs(capture, results));
    json_put(result, "exception", json_incref(capture->exception) ?: json_null());
    json_put(result, "files", files);
    json_put(result, "dropped_files", json_incref(capture->dropped_files) ?: json_array());
    json_put(result, "refused_files", refused);
    workspace_describe(outcome->sandbox, result);
}

static void describe_start(json_t *result, const struct job_outcome *outcome)
{
    json_t *fresh_reason = outcome->capture->fresh_reason;
    const char *accel =
        outcome->sandbox->resources.settings.accel == ACCEL_KVM ? "kvm" : "emulated";
    const struct start *how = &outcome->sandbox->start;
    const char *start = how->from_pool ? "pool" : how->from_snapshot ? "snapshot" : "cold";
    const char *interpreter = how->warm && !fresh_reason ? "warm" : "fresh";
    json_put(result, "accel", outcome->sandbox->ending.start_us ? json_string(accel) : json_null());
    json_put(result, "start", outcome->sandbox->started ? json_string(start) : json_null());
    json_put(result, "interpreter",
             outcome->capture->is_cell ? json_string(interpreter) : json_null());
    json_put(result, "interpreter_reason", fresh_reason ? json_incref(fresh_reason) : json_null());

    json_t *missing = json_array();
    for (size_t i = 0; i < LAYER_COUNT; i++)
        if (outcome->sandbox->missing_layers & layers[i].layer)
            json_push(missing, json_string(layers[i].name));
    json_put(result, "missing_layers", missing);
}

static json_int_t to_ms(uint64_t microseconds)
{
    return (json_int_t)((microseconds + 500) / 1000);
}

static json_t *describe(const struct job_outcome *outcome, bool with_contents)
{
    const struct ending *ending = outcome->ending;
    const struct monitor_usage *usage = &ending->usage;
    json_t *result = must(json_object());
    json_auto_t *findings = outcome_findings(outcome);
    json_put(result, "schema", json_integer(SCHEMA));
    json_put(result, "id", *outcome->sandbox->id ? json_string(outcome->sandbox->id) : json_null());
    describe_ending(result, outcome);
    if (with_contents)
        describe_contents(result, outcome);
    json_put(result, "truncated", json_boolean(outcome->capture->truncated));
    describe_start(result, outcome);
    json_put(result, "timings_ms",
             json_pack("{s:I, s:I, s:I}", "start", to_ms((uint64_t)ending->start_us), "run",
                       to_ms((uint64_t)ending->run_us), "total",
                       to_ms((uint64_t)ending->total_us)));
    json_put(result, "usage",
             json_pack("{s:I, s:I, s:I, s:I}", "cpu_ms", to_ms(usage->cpu_us), "peak_memory_bytes",
                       (json_int_t)usage->peak_memory, "vm_exits", (json_int_t)usage->exits,
                       "page_faults", (json_int_t)usage->faults));
    json_put(result, "verdict", json_string(judge_verdict(findings)));
    json_put(result, "host_verdict", json_string(judge_host_verdict(findings)));
    json_put(result, "findings",
             with_contents || !findings ? origins_reveal(&outcome->sandbox->origins, findings)
                                        : json_incref(findings));
    return result;
}

json_t *result_describe_outcome(const struct job_outcome *outcome)
{
    return describe(outcome, true);
}

json_t *result_describe(const struct sandbox *sandbox)
{
    const struct job_outcome outcome = outcome_of(sandbox);
    return describe(&outcome, true);
}

json_t *result_summarize(const struct sandbox *sandbox)
{
    const struct job_outcome outcome = outcome_of(sandbox);
    return describe(&outcome, false);
}
