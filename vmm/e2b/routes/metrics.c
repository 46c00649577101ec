/* /health, and /metrics in Prometheus's text format. A tenant's key shows only its own series. */
#include <inttypes.h>
#include <stdio.h>

#include "e2b/record_quota.h"
#include "e2b/routes/handlers.h"

#define FIELD(member) offsetof(struct tenant, member)
#define RECORD_BYTES SIZE_MAX
#define PAUSED (SIZE_MAX - 1)

static const struct series {
    const char *name, *type;
    size_t field;
    const char *help;
} all_series[] = {
    {"sandboxes", "gauge", FIELD(sandboxes), "Sandboxes that are starting or running"},
    {"memory_bytes", "gauge", FIELD(memory), "The memory that they were admitted with"},
    {"sandboxes_paused", "gauge", PAUSED, "Sandboxes that are paused"},
    {"record_bytes", "gauge", RECORD_BYTES, "What counts against the quota for records"},
    {"requests", "gauge", FIELD(requests), "Open requests"},
    {"sandboxes_created_total", "counter", FIELD(counters[COUNTER_CREATED]),
     "Sandboxes that started"},
    {"sandboxes_refused_total", "counter", FIELD(counters[COUNTER_REFUSED]),
     "Sandboxes that a limit or a quota kept out"},
    {"sandboxes_failed_total", "counter", FIELD(counters[COUNTER_FAILED]),
     "Sandboxes that were admitted and did not start"},
    {"sandboxes_lost_total", "counter", FIELD(counters[COUNTER_LOST]),
     "Sandboxes that ended in a fault or an error"},
    {"violations_total", "counter", FIELD(counters[COUNTER_VIOLATIONS]),
     "Sandboxes, running or ended, whose verdict is violation"},
    {"cells_total", "counter", FIELD(counters[COUNTER_CELLS]), "Cells that were asked for"},
    {"commands_total", "counter", FIELD(counters[COUNTER_COMMANDS]),
     "Commands that were asked for"},
    {"start_seconds_total", "counter", FIELD(counters[COUNTER_START_MS]),
     "The time that sandboxes took to start"},
};

void metrics_health(struct request *request)
{
    bool draining = request->server->drain_deadline != NEVER;
    reply_json(request, draining ? 503 : 200,
               json_pack("{s:s}", "status", draining ? "draining" : "ok"));
}

static void put_header(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP mvbox_%s %s.\n# TYPE mvbox_%s %s\n", name, help, name, type);
}

static uint64_t count_paused(const struct sandboxes *sandboxes, const struct tenant *tenant)
{
    uint64_t count = 0;
    for (const struct sandbox *sandbox = sandboxes->newest; sandbox; sandbox = sandbox->next)
        count += sandbox->tenant == tenant && sandbox->phase >= PHASE_PAUSED;
    return count;
}

static void put_sample(FILE *out, const struct sandboxes *sandboxes, const struct series *series,
                       const struct tenant *tenant)
{
    uint64_t value = series->field == RECORD_BYTES ? record_quota_used(sandboxes, tenant)
                     : series->field == PAUSED
                         ? count_paused(sandboxes, tenant)
                         : *(const uint64_t *)((const char *)tenant + series->field);
    fprintf(out, "mvbox_%s{tenant=\"%s\"} ", series->name, tenant->name);
    if (series->field == FIELD(counters[COUNTER_START_MS]))
        fprintf(out, "%.3f\n", (double)value / 1000);
    else
        fprintf(out, "%" PRIu64 "\n", value);
}

static void put_server(FILE *out, const struct server *server)
{
    const struct {
        const char *name;
        uint64_t value;
        const char *help;
    } gauges[] = {
        {"connections", server->peer_count, "Open connections"},
        {"max_sandboxes", server->limits.max_sandboxes, "The limit on sandboxes"},
        {"max_memory_bytes", server->limits.max_memory, "The limit on their memory"},
        {"draining", server->drain_deadline != NEVER, "Whether the server is shutting down"},
    };
    for (size_t i = 0; i < COUNT(gauges); i++) {
        put_header(out, gauges[i].name, "gauge", gauges[i].help);
        fprintf(out, "mvbox_%s %" PRIu64 "\n", gauges[i].name, gauges[i].value);
    }
    put_header(out, "responses_total", "counter", "Responses, by the class of their status");
    for (size_t i = 2; i < COUNT(server->responses); i++)
        fprintf(out, "mvbox_responses_total{class=\"%zuxx\"} %" PRIu64 "\n", i,
                server->responses[i]);
}

void metrics_export(struct request *request)
{
    const struct server *server = request->server;
    bool sees_all = keys_include(server->limits.metrics_keys, request->key_hash);
    autobuffer struct buffer text = {0};
    FILE *out = must(open_memstream(&text.memory, &text.size));
    for (const struct series *series = all_series; series < all_series + COUNT(all_series);
         series++) {
        put_header(out, series->name, series->type, series->help);
        for (const struct tenant *tenant = server->sandboxes.tenants; tenant; tenant = tenant->next)
            if (sees_all || tenant == request->tenant)
                put_sample(out, &server->sandboxes, series, tenant);
    }
    if (sees_all)
        put_server(out, server);
    fclose(out);
    reply_bytes(request, 200, "text/plain; version=0.0.4", &text);
}
