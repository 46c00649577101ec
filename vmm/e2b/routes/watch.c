/* Watching a folder, in E2B's two ways: as a stream, or by a watcher that is polled. */
#include <inttypes.h>

#include "base/units.h"
#include "e2b/routes/handlers.h"
#include "proto/builtin.h"

static json_t *describe_change(const json_t *change)
{
    static const char *const types[WATCHED_KINDS] = {
        [WATCHED_NONE] = "UNSPECIFIED", [WATCHED_CREATE] = "CREATE", [WATCHED_WRITE] = "WRITE",
        [WATCHED_REMOVE] = "REMOVE",    [WATCHED_RENAME] = "RENAME", [WATCHED_CHMOD] = "CHMOD"};
    fiber_yield();
    return json_pack("{s:s, s:s+, s:o*}", "name", field_text(change, "relative"), "type",
                     "EVENT_TYPE_", types[field_count(change, "change") % WATCHED_KINDS], "entry",
                     json_object_get(change, "type") ? files_describe(change) : NULL);
}

/* A guest has no network file system, so `allowNetworkMounts` changes nothing. */
static void start(struct request *request, request_listener *on_message, bool is_attended)
{
    const json_t *body = request->json;
    json_t *head = files_about(request, "watch", take_text(request, body, "path"));
    json_object_update_new(head, json_pack("{s:s, s:O*, s:O*, s:b}", "do", "watch", "recursive",
                                           json_object_get(body, "recursive"), "entries",
                                           json_object_get(body, "includeEntry"), "attended",
                                           is_attended));
    request_call(request, on_message, head, NULL, 0);
}

static void send_keepalive(struct request *request)
{
    stream_put(request, json_pack("{s:{}}", "keepalive"));
}

/* The next changes are asked for only once these are on their way to the client. */
static void on_streamed(struct request *request, const struct rpc_message *message)
{
    const json_t *head = message->head, *changes = json_object_get(head, "changes");
    stream_begin(request, "application/connect+json");
    if (field_is(head, "type", "opened")) {
        request->keepalive = send_keepalive;
        stream_put(request, json_pack("{s:{}}", "start"));
    }
    for (size_t i = 0; i < json_array_size(changes); i++)
        stream_put(request,
                   json_pack("{s:o}", "filesystem", describe_change(json_array_get(changes, i))));
    if (field_is(head, "type", "end"))
        stream_end(request, json_object());
    else if (request->call.out.size == 0)
        rpc_send(&request->call, json_object(), NULL, 0);
}

void watch_stream(struct request *request)
{
    start(request, on_streamed, true);
}

static void on_created(struct request *request, const struct rpc_message *message)
{
    reply_json(request, 200,
               json_pack("{s:o}", "watcherId",
                         json_sprintf("%" PRIu64, field_count(message->head, "job"))));
}

void watch_create(struct request *request)
{
    start(request, on_created, false);
}

static json_t *about_watcher(struct request *request, const char *what)
{
    uint64_t number;
    bool is_number = units_parse_count(take_text(request, request->json, "watcherId"), &number);
    return json_pack("{s:s, s:I}", "do", what, "watcher", json_count(is_number ? number : 0));
}

static void on_polled(struct request *request, const struct rpc_message *message)
{
    const json_t *changes = json_object_get(message->head, "changes");
    json_t *events = must(json_array());
    for (size_t i = 0; i < json_array_size(changes); i++)
        json_push(events, describe_change(json_array_get(changes, i)));
    reply_json(request, 200, json_pack("{s:o}", "events", events));
}

void watch_poll(struct request *request)
{
    request_call(request, on_polled, about_watcher(request, "watch.poll"), NULL, 0);
}

void watch_remove(struct request *request)
{
    request_call(request, reply_with_answer, about_watcher(request, "watch.remove"), NULL, 0);
}
