/* The code interpreter's routes: cells, as a stream of JSON lines, and contexts. */
#include "base/timestamp.h"
#include "base/utf8.h"
#include "e2b/routes/handlers.h"

static void send_keepalive(struct request *request)
{
    stream_put(request, json_pack("{s:s}", "type", "keepalive"));
}

/* A character that is split between two pieces is held back for the second, unless this is the
 * `last` piece. */
static void pass_output(struct request *request, size_t index, const char *data, size_t size,
                        bool last)
{
    struct buffer *text = &request->partial_text[index];
    buffer_append(text, data, size);
    size_t whole = last ? text->size : utf8_whole(buffer_data(text), text->size);
    if (whole > 0)
        stream_put(request, json_pack("{s:s, s:o, s:I}", "type", index ? "stderr" : "stdout",
                                      "text", json_bytes(buffer_data(text), whole), "timestamp",
                                      (json_int_t)timestamp_now() * 1000));
    buffer_consume(text, whole);
}

static const char *name_ending(const json_t *end)
{
    return field_is(end, "status", "timeout")         ? "TimeoutError"
           : field_is(end, "status", "output_limit")  ? "OutputLimitError"
           : field_is(end, "status", "out_of_memory") ? "MemoryError"
                                                      : "InterpreterError";
}

/* An SDK keeps only one error. If mvbox interrupted the cell, its reason therefore replaces the
 * KeyboardInterrupt. */
static void finish(struct request *request, json_t *end)
{
    for (size_t i = 0; i < COUNT(request->partial_text); i++)
        pass_output(request, i, NULL, 0, true);
    stream_put(request, json_pack("{s:s, s:I}", "type", "number_of_executions", "execution_count",
                                  (json_int_t)field_count(end, "count")));
    if (*field_text(end, "detail"))
        stream_put(request,
                   json_pack("{s:s, s:s, s:s+, s:s}", "type", "error", "name", name_ending(end),
                             "value", "the cell ", field_text(end, "detail"), "traceback",
                             field_text(request->state, "traceback")));
    else if (request->state)
        stream_put(request, json_incref(request->state));
    stream_end(request,
               json_pack("{s:s, s:O, s:O, s:O}", "type", "end_of_execution", "job",
                         json_object_get(end, "job"), "verdict", json_object_get(end, "verdict"),
                         "findings", json_object_get(end, "findings")));
}

static void on_cell(struct request *request, const struct rpc_message *message)
{
    json_t *head = message->head;
    stream_begin(request, "application/x-ndjson");
    if (field_is(head, "type", "stdout") || field_is(head, "type", "stderr")) {
        pass_output(request, field_is(head, "type", "stderr"), message->data, message->size, false);
    } else if (field_is(head, "type", "result")) {
        stream_put(request, json_incref(head));
    } else if (field_is(head, "type", "exception") && !request->state) {
        request->state = json_incref(head);
        request->state_size = request->call.taken;
        json_put(head, "type", json_string("error"));
    } else if (field_is(head, "type", "end")) {
        finish(request, head);
    }
}

void code_execute(struct request *request)
{
    const json_t *body = request->json, *code = json_object_get(body, "code");
    if (*take_text(request, body, "context_id") && *take_text(request, body, "language"))
        reply_problem(request, PROBLEM_INVALID, "give 'context_id' or 'language', but not both");
    if (!json_is_string(code))
        reply_problem(request, PROBLEM_INVALID, "'code' must be a string");
    request->keepalive = send_keepalive;
    request->tenant->counters[COUNTER_CELLS]++;
    request_call(request, on_cell,
                 json_pack("{s:s, s:s, s:s, s:O*}", "do", "cell", "language",
                           take_text(request, body, "language"), "context",
                           take_text(request, body, "context_id"), "env",
                           take_pairs(request, body, "env_vars")),
                 json_string_value(code), json_string_length(code));
}

void code_list_contexts(struct request *request)
{
    request_call(request, reply_with_answer, json_pack("{s:s}", "do", "contexts"), NULL, 0);
}

void code_add_context(struct request *request)
{
    request_call(request, reply_with_answer,
                 json_pack("{s:s, s:s, s:s}", "do", "context.add", "language",
                           take_text(request, request->json, "language"), "cwd",
                           take_text(request, request->json, "cwd")),
                 NULL, 0);
}

void code_remove_context(struct request *request)
{
    request_call(request, reply_with_answer,
                 json_pack("{s:s, s:s}", "do", "context.remove", "context", request->argument),
                 NULL, 0);
}

void code_restart_context(struct request *request)
{
    request_call(request, reply_with_answer,
                 json_pack("{s:s, s:s}", "do", "context.restart", "context", request->argument),
                 NULL, 0);
}
