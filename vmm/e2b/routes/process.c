/* The service process.Process of E2B's envd: commands, and their terminals. */
#include <signal.h>
#include <string.h>

#include "base/base64.h"
#include "base/units.h"
#include "e2b/routes/handlers.h"

/* Takes over `fields`. */
static void put_event(struct request *request, const char *kind, json_t *fields)
{
    stream_put(request, json_pack("{s:{s:o}}", "event", kind, fields));
}

static void send_keepalive(struct request *request)
{
    put_event(request, "keepalive", json_object());
}

static void finish(struct request *request, const json_t *end)
{
    const char *detail = field_text(end, "detail");
    if (field_is(end, "status", "timeout")) {
        reply_problem(request, PROBLEM_LATE, "the command %s, and was killed", detail);
        return;
    }
    bool exited = field_is(end, "status", "exited");
    int code = exited ? (int)field_count(end, "exit_code") : -1;
    json_auto_t *status =
        exited ? json_sprintf("exit status %d", code) : json_sprintf("the command %s", detail);
    put_event(request, "end",
              json_pack("{s:i, s:b, s:O, s:O*}", "exitCode", code, "exited", exited, "status",
                        status, "error", code ? status : NULL));
    stream_end(request,
               json_pack("{s:{s:[s]}}", "metadata", "mvbox-verdict", field_text(end, "verdict")));
}

static void on_command(struct request *request, const struct rpc_message *message)
{
    const char *type = field_text(message->head, "type");
    stream_begin(request, "application/connect+json");
    if (strcmp(type, "started") == 0) {
        request->keepalive = send_keepalive;
        put_event(request, "start",
                  json_pack("{s:I}", "pid", (json_int_t)field_count(message->head, "pid")));
    } else if (strcmp(type, "end") == 0) {
        finish(request, message->head);
    } else if (request
                   ->keepalive) { /* an SDK gives up on a stream that begins with anything else */
        put_event(request, "data",
                  json_pack("{s:o}", type, json_base64(message->data, message->size)));
    }
}

/* The SDKs run each command in a login shell, whose /etc/profile would replace the task's PATH. */
static json_t *make_words(const char *program, json_t *arguments)
{
    json_t *words = must(json_pack("[s]", program));
    json_array_extend(words, arguments);
    json_auto_t *login =
        json_pack("[s, s, s, O?]", "/bin/bash", "-l", "-c", json_array_get(words, 3));
    json_auto_t *interactive = json_pack("[s, s, s]", "/bin/bash", "-i", "-l");
    if (json_equal(words, login))
        json_array_remove(words, 1);
    else if (json_equal(words, interactive))
        json_array_remove(words, 2);
    return words;
}

/* Returns the request's "pty" as the broker takes it; NULL if it has none. */
static json_t *take_terminal(struct request *request)
{
    const json_t *pty = json_object_get(request->json, "pty"), *size = json_object_get(pty, "size");
    if (!json_is_object(pty))
        return NULL;
    uint64_t rows = take_count(request, size, "rows"), columns = take_count(request, size, "cols");
    if (MIN(rows, columns) == 0 || MAX(rows, columns) > UINT16_MAX)
        reply_problem(request, PROBLEM_INVALID,
                      "'pty.size' must have 'rows' and 'cols', each from 1 to %d", UINT16_MAX);
    return json_pack("{s:I, s:I}", "rows", (json_int_t)rows, "columns", (json_int_t)columns);
}

void process_start(struct request *request)
{
    const json_t *body = request->json, *process = json_object_get(body, "process");
    const char *program = take_text(request, process, "cmd");
    json_t *arguments = take_words(request, process, "args");
    if (!*program)
        reply_problem(request, PROBLEM_INVALID, "'process.cmd' must name a program");
    const char *limit = request_header(request, "Connect-Timeout-Ms");
    uint64_t timeout = 0;
    if (*limit && !units_parse_count(limit, &timeout))
        reply_problem(request, PROBLEM_INVALID, "Connect-Timeout-Ms must be a whole number");
    request->tenant->counters[COUNTER_COMMANDS]++;
    request_call(
        request, on_command,
        json_pack("{s:s, s:o, s:O*, s:s, s:O*, s:s, s:b, s:I, s:o*}", "do", "command", "words",
                  make_words(program, arguments), "given", arguments, "cwd",
                  take_text(request, process, "cwd"), "env", take_pairs(request, process, "envs"),
                  "tag", take_text(request, body, "tag"), "stdin",
                  !json_is_false(json_object_get(body, "stdin")), "timeout_ms",
                  (json_int_t)MIN(timeout, UINT32_MAX), "terminal", take_terminal(request)),
        NULL, 0);
}

/* Returns the head of a call about the command that the request selects. */
static json_t *about_command(struct request *request, const char *what)
{
    const json_t *selector = json_object_get(request->json, "process");
    return must(json_pack("{s:s, s:I, s:s}", "do", what, "pid",
                          (json_int_t)take_count(request, selector, "pid"), "tag",
                          take_text(request, selector, "tag")));
}

void process_connect(struct request *request)
{
    request_call(request, on_command, about_command(request, "attach"), NULL, 0);
}

static void on_list(struct request *request, const struct rpc_message *message)
{
    json_t *list = must(json_array()), *command;
    size_t index;
    json_array_foreach (json_object_get(message->head, "answer"), index, command) {
        const char *folder = field_text(command, "cwd"), *tag = field_text(command, "tag");
        json_push(list,
                  json_pack("{s:O, s:s*, s:{s:O, s:O*, s:O*, s:s*}}", "pid",
                            json_object_get(command, "pid"), "tag", *tag ? tag : NULL, "config",
                            "cmd", json_array_get(json_object_get(command, "words"), 0), "args",
                            json_object_get(command, "given"), "envs",
                            json_object_get(command, "env"), "cwd", *folder ? folder : NULL));
    }
    reply_json(request, 200, json_pack("{s:o}", "processes", list));
}

void process_list(struct request *request)
{
    request_call(request, on_list, json_pack("{s:s}", "do", "commands"), NULL, 0);
}

void process_send_input(struct request *request)
{
    const json_t *input = json_object_get(request->json, "input");
    const json_t *keys = json_object_get(input, "pty"), *bytes = json_object_get(input, "stdin");
    const json_t *text = keys && bytes ? NULL : keys ?: bytes;
    autobuffer struct buffer data = {0};
    if (!json_is_string(text) ||
        !base64_decode(&data, json_string_value(text), json_string_length(text)))
        reply_problem(request, PROBLEM_INVALID, "'input' must have 'stdin' or 'pty', in base64");
    json_t *head = about_command(request, "input");
    json_put(head, "pty", json_boolean(keys));
    request_call(request, reply_with_answer, head, buffer_data(&data), data.size);
}

void process_update(struct request *request)
{
    json_t *head = about_command(request, "resize"), *terminal = take_terminal(request);
    if (terminal)
        json_put(head, "terminal", terminal);
    else
        reply_problem(request, PROBLEM_INVALID, "'pty' must give the terminal's new size");
    request_call(request, reply_with_answer, head, NULL, 0);
}

void process_close_input(struct request *request)
{
    json_t *head = about_command(request, "input");
    json_put(head, "close", json_true());
    request_call(request, reply_with_answer, head, NULL, 0);
}

void process_send_signal(struct request *request)
{
    const json_t *body = request->json;
    uint64_t number = field_is(body, "signal", "SIGNAL_SIGKILL")   ? SIGKILL
                      : field_is(body, "signal", "SIGNAL_SIGTERM") ? SIGTERM
                                                                   : field_count(body, "signal");
    if (number != SIGKILL && number != SIGTERM)
        reply_problem(request, PROBLEM_INVALID,
                      "'signal' must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    json_t *head = about_command(request, "signal");
    json_put(head, "signal", json_integer((json_int_t)number));
    request_call(request, reply_with_answer, head, NULL, 0);
}
