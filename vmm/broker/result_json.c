#include "broker/result_json.h"

#include <string.h>

#include "base/text.h"
#include "vm/layers.h"

#define SCHEMA 1

static const char *const status_names[] = {
    [STATUS_EXITED] = "exited",
    [STATUS_SIGNALED] = "signaled",
    [STATUS_OUT_OF_MEMORY] = "out_of_memory",
    [STATUS_TIMEOUT] = "timeout",
    [STATUS_OUTPUT_LIMIT] = "output_limit",
    [STATUS_STOPPED] = "stopped",
    [STATUS_GUEST_FAULT] = "guest_fault",
    [STATUS_CANCELLED] = "cancelled",
    [STATUS_ERROR] = "error",
};

const char *status_name(enum status status)
{
    return status_names[status];
}

static json_t *text_of(const struct buffer *buffer)
{
    return json_bytes(buffer_data(buffer), buffer->size);
}

static json_t *base64_of(const struct buffer *buffer)
{
    return json_base64(buffer_data(buffer), buffer->size);
}

static void describe_ending(json_t *result, const struct task *task)
{
    const struct frame_exited *exit = &task->execution.exit;
    const struct error *error = &task->error;
    bool signaled = task->status == STATUS_SIGNALED || task->status == STATUS_OUT_OF_MEMORY;
    json_put(result, "status", json_string(status_names[task->status]));
    json_put(result, "exit_code",
             task->status == STATUS_EXITED ? json_integer(exit->code) : json_null());
    json_put(result, "signal", signaled && exit->signal ? json_integer(exit->signal) : json_null());
    json_put(result, "error",
             task->failed && task->status != STATUS_CANCELLED && task->status != STATUS_STOPPED
                 ? json_pack("{s:s, s:o, s:b}", "code", error_name(error->code), "message",
                             json_text(error->message), "retryable", error->code == ERROR_BUSY)
                 : json_null());

    static const char *const limit_names[] = {"memory", "pids", "disk"};
    json_t *limits = json_array();
    for (size_t i = 0; i < COUNT(limit_names); i++)
        if (exit->limits & BIT(i))
            json_push(limits, json_string(limit_names[i]));
    json_put(result, "limits_reached", limits);
    if (task->kernel_log.size > 0)
        json_put(result, "kernel_log", text_of(&task->kernel_log));
}

static void describe_stream(json_t *result, const char *key, const char *exact_key,
                            const struct buffer *bytes)
{
    autobuffer struct buffer text = {0};
    bool valid = text_repair(&text, buffer_data(bytes), bytes->size);
    json_put(result, key, json_stringn_nocheck(buffer_data(&text), text.size));
    if (!valid)
        json_put(result, exact_key, base64_of(bytes));
}

static json_t *describe_results(const struct results *results)
{
    json_t *list = json_array();
    for (size_t i = 0; i < results->count; i++) {
        const struct cell_result *item = &results->items[i];
        json_t *entry = json_object();
        json_put(entry, "text", text_of(&item->text));
        if (item->html.size > 0)
            json_put(entry, "html", text_of(&item->html));
        if (result_has_png(item))
            json_put(entry, "png", base64_of(&item->png));
        json_push(list, entry);
    }
    return list;
}

static void describe_files(json_t *result, const struct outputs *outputs)
{
    json_t *files = json_array(), *refused = json_array();
    for (size_t i = 0; i < outputs->count; i++) {
        const struct returned_file *file = &outputs->files[i];
        json_t *path = json_text(file->path);
        char hash[2 * SHA256_SIZE + 1];
        text_hex(hash, file->sha256, SHA256_SIZE);
        if (file->refused)
            json_push(refused,
                      json_pack("{s:o, s:s}", "path", path, "reason", refusal_name(file->refusal)));
        else
            json_push(files, json_pack("{s:o, s:I, s:s}", "path", path, "size",
                                       (json_int_t)file->size, "sha256", hash));
    }
    json_put(result, "files", files);
    json_put(result, "refused_files", refused);
}

static void describe_start(json_t *result, const struct task *task)
{
    const struct execution *execution = &task->execution;
    const char *accel = task->resources.settings.accel == ACCEL_KVM ? "kvm" : "emulated";
    const char *start = task->start.from_snapshot ? "snapshot" : "cold";
    const char *interpreter = task->start.warm && !execution->results.fresh ? "warm" : "fresh";
    json_put(result, "accel", task->start_us ? json_string(accel) : json_null());
    json_put(result, "start", task->started ? json_string(start) : json_null());
    json_put(result, "interpreter", execution->is_cell ? json_string(interpreter) : json_null());
    json_put(result, "interpreter_reason",
             execution->results.fresh ? text_of(&execution->results.fresh_reason) : json_null());

    json_t *missing = json_array();
    for (size_t i = 0; i < LAYER_COUNT; i++)
        if (task->missing_layers & layers[i].layer)
            json_push(missing, json_string(layers[i].name));
    json_put(result, "missing_layers", missing);
}

static json_int_t to_ms(uint64_t microseconds)
{
    return (json_int_t)((microseconds + 500) / 1000);
}

json_t *result_describe(const struct task *task)
{
    const struct execution *execution = &task->execution;
    const struct monitor_usage *usage = &task->usage;
    json_t *result = must(json_object());
    json_put(result, "schema", json_integer(SCHEMA));
    json_put(result, "id", *task->id ? json_string(task->id) : json_null());
    describe_ending(result, task);
    describe_stream(result, "stdout", "stdout_base64", &execution->copies[0]);
    describe_stream(result, "stderr", "stderr_base64", &execution->copies[1]);
    json_put(result, "truncated", json_boolean(execution_is_truncated(execution)));
    json_put(result, "results", describe_results(&execution->results));
    describe_files(result, &task->outputs);
    describe_start(result, task);
    json_put(result, "timings_ms",
             json_pack("{s:I, s:I, s:I}", "start", to_ms((uint64_t)task->start_us), "run",
                       to_ms((uint64_t)task->run_us), "total", to_ms((uint64_t)task->total_us)));
    json_put(result, "usage",
             json_pack("{s:I, s:I, s:I, s:I}", "cpu_ms", to_ms(usage->cpu_us), "peak_memory_bytes",
                       (json_int_t)usage->peak_memory, "vm_exits", (json_int_t)usage->exits,
                       "page_faults", (json_int_t)usage->faults));
    const json_t *findings = task->judge.findings;
    json_put(result, "verdict", json_string(judge_verdict(findings)));
    json_put(result, "findings", findings ? json_copy((json_t *)findings) : json_array());
    return result;
}
