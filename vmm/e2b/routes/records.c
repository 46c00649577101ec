/* What a tenant can read of its own records. The server keeps nothing of a sandbox that has ended:
 * the record says why it did, also after a restart. */
#include <string.h>
#include <sys/mman.h>

#include "audit/record_reader.h"
#include "base/file/io.h"
#include "base/units.h"
#include "e2b/routes/handlers.h"

#define TYPE_WITHIN 120 /* bytes from the start of an event's line */

struct view {
    struct record_reader stored;
    json_t *summary;
    const char *text;
    uint64_t size;
};

static void view_close(struct view *view)
{
    if (view->text)
        munmap((void *)view->text, view->size);
    json_decref(view->summary);
    record_reader_close(&view->stored);
}

#define autoview __attribute__((cleanup(view_close)))

/* Another tenant's record is as good as none. */
static bool view_open(struct view *view, const struct tenant *tenant, const char *id)
{
    struct home home = {-1, -1};
    struct error error;
    bool found = tenant && record_name_is_valid(id) && home_open(&home, false, &error) &&
                 record_reader_open(&view->stored, &home, id);
    home_close(&home);
    view->summary = found ? record_reader_summarize(&view->stored, id) : NULL;
    if (!found || !field_is(view->summary, "tenant", tenant->name) ||
        !io_size(view->stored.events, &view->size))
        return false;
    void *text = mmap(NULL, view->size, PROT_READ, MAP_PRIVATE, view->stored.events, 0);
    view->text = text == MAP_FAILED ? NULL : text;
    return view->text;
}

/* One of the events with which a sealed record ends; NULL if it has none. */
static json_t *find_last(const struct view *view, const char *type)
{
    char mark[64];
    snprintf(mark, sizeof mark, "\"type\":\"%s\"", type);
    for (size_t end = field_is(view->summary, "state", "sealed") ? view->size : 0; end > 1;) {
        const char *newline = memrchr(view->text, '\n', end - 1),
                   *line = newline ? newline + 1 : view->text;
        size_t size = (size_t)(view->text + end - line);
        if (memmem(line, MIN(size, TYPE_WITHIN), mark, strlen(mark)))
            return json_loadb(line, size, JSON_ALLOW_NUL, NULL);
        end -= size;
    }
    return NULL;
}

static json_t *find_reason(const struct view *view)
{
    json_auto_t *end = find_last(view, "sandbox.end");
    if (end)
        return json_text(field_text(end, "reason"));
    return json_string(field_is(view->summary, "state", "cut_short")
                           ? "its broker ended unexpectedly, and left its record unsealed"
                       : view->stored.running ? "another server has it, or it is still ending"
                                              : "it could not be started");
}

static void reply_unknown(struct request *request, enum problem problem, const char *id)
{
    reply_problem(request, problem, "there is no sandbox '%.50s'", id);
}

void records_explain(struct request *request, enum problem problem, const char *id)
{
    autoview struct view view = {RECORD_READER_CLOSED};
    json_auto_t *reason = view_open(&view, request->tenant, id) ? find_reason(&view) : NULL;
    if (reason)
        reply_gone(request, problem, id, json_string_value(reason));
    else
        reply_unknown(request, problem, id);
}

static void reply_from_record(struct request *request)
{
    autoview struct view view = {RECORD_READER_CLOSED};
    if (!view_open(&view, request->tenant, request->argument)) {
        reply_unknown(request, PROBLEM_NOT_FOUND, request->argument);
        return;
    }
    json_auto_t *end = find_last(&view, "task.end");
    json_t *findings = json_object_get(json_object_get(end, "result"), "findings");
    const char *verdict = field_text(view.summary, "verdict");
    reply_json(request, 200,
               json_pack("{s:s, s:s, s:O?, s:o, s:s, s:o}", "id", request->argument, "state",
                         "ended", "status", json_object_get(view.summary, "status"), "reason",
                         find_reason(&view), "verdict", *verdict ? verdict : "incomplete",
                         "findings", findings ? json_incref(findings) : json_array()));
}

static void hear_verdict(struct request *request, const struct rpc_message *parcel)
{
    reply_json(request, 200,
               json_pack("{s:s, s:s, s:n, s:n, s:s, s:O}", "id", request->argument, "state",
                         "running", "status", "reason", "verdict",
                         field_text(parcel->head, "verdict"), "findings",
                         json_object_get(parcel->head, "findings")));
}

static void await_seal(struct request *request)
{
    if (request->box->settled)
        reply_from_record(request);
}

void records_verdict(struct request *request)
{
    struct box *box = fleet_find(&request->server->fleet, request->tenant, request->argument);
    if (!box) {
        reply_from_record(request);
        return;
    }
    request_hold(request, box);
    request->watch = await_seal;
    request_call(request, hear_verdict, json_pack("{s:s}", "do", "verdict"), NULL, 0);
}

void records_events(struct request *request)
{
    autoview struct view view = {RECORD_READER_CLOSED};
    const char *given = request_query(request, "offset");
    uint64_t offset = 0;
    if (!view_open(&view, request->tenant, request->argument)) {
        reply_unknown(request, PROBLEM_NOT_FOUND, request->argument);
        return;
    }
    /* The last line may be half written. */
    const char *newline = memrchr(view.text, '\n', view.size);
    uint64_t end = newline ? (uint64_t)(newline + 1 - view.text) : 0;
    if ((*given && !units_parse_count(given, &offset)) || offset > end ||
        (offset > 0 && view.text[offset - 1] != '\n'))
        reply_problem(request, PROBLEM_INVALID,
                      "'offset' must be the number of bytes that earlier answers had");
    else
        reply_file(request, "application/x-ndjson", take_fd(&view.stored.events), offset,
                   end - offset);
}
