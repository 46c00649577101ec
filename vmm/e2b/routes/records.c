/* The routes by which a tenant reads its own records. The server keeps nothing of a sandbox that
 * has ended: the record says why it did, also after a restart. */
#include <string.h>
#include <sys/mman.h>

#include "audit/judge/judge.h"
#include "audit/lines.h"
#include "audit/record_reader.h"
#include "base/file/io.h"
#include "base/units.h"
#include "e2b/routes/handlers.h"

#define TYPE_WITHIN 120 /* an event's type is within the first so many bytes of its line */

struct mapped_record {
    struct record_reader reader;
    json_t *summary;
    const char *text;
    uint64_t size;
};

static void mapped_record_close(struct mapped_record *record)
{
    if (record->text)
        munmap((void *)record->text, record->size);
    json_decref(record->summary);
    record_reader_close(&record->reader);
}

#define automapped __attribute__((cleanup(mapped_record_close)))

/* Fails for another tenant's record just as for one that does not exist. */
static bool mapped_record_open(struct mapped_record *record, const struct request *request,
                               const char *id)
{
    const struct tenant *tenant = request->tenant;
    bool found = tenant && record_name_is_valid(id) &&
                 record_reader_open(&record->reader, &request->server->sandboxes.home, id);
    record->summary = found ? record_reader_summarize(&record->reader, id) : NULL;
    if (!found || !field_is(record->summary, "tenant", tenant->name) ||
        !io_size(record->reader.events, &record->size))
        return false;
    void *text = mmap(NULL, record->size, PROT_READ, MAP_PRIVATE, record->reader.events, 0);
    record->text = text == MAP_FAILED ? NULL : text;
    return record->text;
}

/* Returns the last event of that type in a sealed record, or NULL. */
static json_t *find_last(const struct mapped_record *record, const char *type)
{
    char mark[64];
    snprintf(mark, sizeof mark, "\"type\":\"%s\"", type);
    for (size_t end = field_is(record->summary, "state", "sealed") ? record->size : 0; end > 1;) {
        const char *newline = memrchr(record->text, '\n', end - 1),
                   *line = newline ? newline + 1 : record->text;
        size_t size = (size_t)(record->text + end - line);
        if (memmem(line, MIN(size, TYPE_WITHIN), mark, strlen(mark)))
            return json_parse(line, size, JSON_ALLOW_NUL, NULL);
        end -= size;
        fiber_yield();
    }
    return NULL;
}

static json_t *find_reason(const struct mapped_record *record)
{
    json_auto_t *end = find_last(record, "sandbox.end");
    if (end)
        return json_text(field_text(end, "reason"));
    return json_string(field_is(record->summary, "state", "cut_short")
                           ? "its broker ended unexpectedly, and left its record unsealed"
                       : record->reader.paused  ? "it was paused"
                       : record->reader.running ? "another server has it, or it is still ending"
                                                : "it could not be started");
}

static void reply_unknown(struct request *request, enum problem problem, const char *id)
{
    reply_problem(request, problem, "there is no sandbox '%.50s'%s", id,
                  problem == PROBLEM_GONE ? ": its record " SANDBOX_NOT_FOUND " either" : "");
}

void records_explain(struct request *request, enum problem problem, const char *id)
{
    automapped struct mapped_record record = {RECORD_READER_CLOSED};
    json_auto_t *reason = mapped_record_open(&record, request, id) ? find_reason(&record) : NULL;
    if (reason)
        reply_gone(request, problem, id, json_string_value(reason));
    else
        reply_unknown(request, problem, id);
}

static void reply_from_record(struct request *request)
{
    automapped struct mapped_record record = {RECORD_READER_CLOSED};
    if (!mapped_record_open(&record, request, request->argument)) {
        reply_unknown(request, PROBLEM_NOT_FOUND, request->argument);
        return;
    }
    json_auto_t *end = find_last(&record, "task.end");
    json_t *sealed = json_object_get(json_object_get(end, "result"), "findings");
    json_t *findings = sealed ? json_incref(sealed) : must(json_array());
    record_reader_add_findings(&record.reader, record.summary, findings);
    const char *verdict = field_text(record.summary, "verdict");
    const char *host_verdict = judge_host_verdict(findings);
    if (!sealed && strcmp(host_verdict, "clean") == 0)
        host_verdict = judge_verdict(NULL);
    reply_json(request, 200,
               json_pack("{s:s, s:s, s:O?, s:o, s:s, s:s, s:o}", "id", request->argument, "state",
                         record.reader.paused ? "paused" : "ended", "status",
                         json_object_get(record.summary, "status"), "reason", find_reason(&record),
                         "verdict", *verdict ? verdict : "incomplete", "host_verdict", host_verdict,
                         "findings", findings));
}

static void on_verdict(struct request *request, const struct rpc_message *message)
{
    reply_json(request, 200,
               json_pack("{s:s, s:s, s:n, s:n, s:s, s:s, s:O}", "id", request->argument, "state",
                         "running", "status", "reason", "verdict",
                         field_text(message->head, "verdict"), "host_verdict",
                         judge_host_verdict(json_object_get(message->head, "findings")), "findings",
                         json_object_get(message->head, "findings")));
}

static void await_seal(struct request *request)
{
    if (request->sandbox->released)
        reply_from_record(request);
}

void records_verdict(struct request *request)
{
    struct sandbox *sandbox =
        sandboxes_find(&request->server->sandboxes, request->tenant, request->argument);
    if (!sandbox) {
        reply_from_record(request);
        return;
    }
    request_hold(request, sandbox);
    request->poll = await_seal;
    request_call(request, on_verdict, json_pack("{s:s}", "do", "verdict"), NULL, 0);
}

void records_events(struct request *request)
{
    automapped struct mapped_record record = {RECORD_READER_CLOSED};
    const char *given = request_query(request, "offset");
    uint64_t offset = 0;
    if (!mapped_record_open(&record, request, request->argument)) {
        reply_unknown(request, PROBLEM_NOT_FOUND, request->argument);
        return;
    }
    /* The last line may be half written. */
    const char *newline = memrchr(record.text, '\n', record.size);
    uint64_t end = newline ? (uint64_t)(newline + 1 - record.text) : 0;
    if ((*given && !units_parse_count(given, &offset)) || offset > end ||
        (offset > 0 && record.text[offset - 1] != '\n'))
        reply_problem(request, PROBLEM_INVALID,
                      "'offset' must be the number of bytes that earlier answers had");
    else
        reply_file(request, "application/x-ndjson", take_fd(&record.reader.events), offset,
                   end - offset);
}
