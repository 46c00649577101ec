/* E2B's metrics of one sandbox: its use of processors, memory and disk, as its guest reports them.
 * A sample is taken only when a client asks, so that a sandbox that nobody looks at stays idle. */
#include <string.h>

#include "base/timestamp.h"
#include "base/units.h"
#include "e2b/routes/handlers.h"

#define PERIOD 5 /* in seconds; each has at most one sample, which bears the time of its start */
#define MAX_SAMPLES 720

static uint64_t current_period(void)
{
    return (uint64_t)timestamp_now() / 1000000 / PERIOD * PERIOD;
}

/* The request's state has the range that it asks for. */
static bool is_wanted(const struct request *request, uint64_t period)
{
    return period + PERIOD > field_count(request->state, "start") &&
           period <= field_count(request->state, "end");
}

static bool has_sample(const struct sandbox *sandbox, uint64_t period)
{
    const json_t *last = json_array_get(sandbox->samples, json_array_size(sandbox->samples) - 1);
    return field_count(last, "timestampUnix") >= period;
}

static void reply_with_samples(struct request *request)
{
    json_t *wanted = must(json_array()), *sample;
    size_t index;
    json_array_foreach (request->sandbox->samples, index, sample)
        if (is_wanted(request, field_count(sample, "timestampUnix")))
            json_push(wanted, json_incref(sample));
    reply_json(request, 200, wanted);
}

static void add_sample(struct sandbox *sandbox, uint64_t period, const json_t *usage)
{
    static const char *const names[][2] = {{"memUsed", "memory_used"},
                                           {"memTotal", "memory_total"},
                                           {"memCache", "cache"},
                                           {"diskUsed", "disk_used"},
                                           {"diskTotal", "disk_total"}};
    char time[TIMESTAMP_TEXT_MAX];
    timestamp_text(time, (int64_t)period * 1000000);
    json_t *sample = must(json_pack("{s:o, s:I, s:I, s:f}", "timestamp",
                                    json_sprintf("%.10sT%sZ", time, time + strlen("2026-01-31 ")),
                                    "timestampUnix", json_count(period), "cpuCount",
                                    json_count(field_count(sandbox->info, "cpus")), "cpuUsedPct",
                                    (double)field_count(usage, "cpu_permille") / 10));
    for (size_t i = 0; i < COUNT(names); i++)
        json_put(sample, names[i][0], json_integer(json_count(field_count(usage, names[i][1]))));
    sandbox->samples = sandbox->samples ?: must(json_array());
    if (json_array_size(sandbox->samples) == MAX_SAMPLES)
        json_array_remove(sandbox->samples, 0);
    json_push(sandbox->samples, sample);
}

static void on_usage(struct request *request, const struct rpc_message *message)
{
    uint64_t period = field_count(request->state, "period");
    if (!field_is(message->head, "type", "end"))
        return;
    if (!has_sample(request->sandbox, period))
        add_sample(request->sandbox, period, json_object_get(message->head, "answer"));
    reply_with_samples(request);
}

static json_int_t take_time(struct request *request, const char *name, uint64_t seconds)
{
    const char *text = request_query(request, name);
    if (*text && !units_parse_count(text, &seconds))
        reply_problem(request, PROBLEM_INVALID, "'%s' must be a number of seconds since 1970",
                      name);
    return json_count(seconds);
}

void usage_list(struct request *request)
{
    uint64_t period = current_period();
    request->state =
        must(json_pack("{s:I, s:I, s:I}", "start", take_time(request, "start", 0), "end",
                       take_time(request, "end", UINT64_MAX), "period", json_count(period)));
    struct sandbox *sandbox =
        sandboxes_find(&request->server->sandboxes, request->tenant, request->argument);
    if (!sandbox) {
        records_explain(request, PROBLEM_NOT_FOUND, request->argument);
        return;
    }
    request_hold(request, sandbox);
    if (sandbox->client.state == CLIENT_READY && is_wanted(request, period) &&
        !has_sample(sandbox, period))
        request_call(request, on_usage, json_pack("{s:s, s:s}", "do", "file", "action", "usage"),
                     NULL, 0);
    else
        reply_with_samples(request);
}
