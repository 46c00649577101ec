#include "broker/service/requests.h"

#include <signal.h>

#include "base/text.h"
#include "broker/jobs/cell.h"
#include "broker/jobs/command.h"
#include "broker/jobs/context_list.h"
#include "broker/jobs/file.h"
#include "broker/jobs/watcher.h"
#include "broker/save/pause.h"
#include "broker/service/copy.h"

#define MAX_CALLS 256
#define MAX_JOBS 256
#define MAX_UNREAD (16 * MIB)
#define ACCEPT_MS 200 /* a cell that is done by then wakes its client only once */

/* A request, with what it is about. */
struct request {
    struct call *call;
    struct sandbox *sandbox;
    json_t *head;
    const char *data;
    size_t size;
    struct job_options options;
    const struct language *language;
    struct context *context;
    struct job *command, *watcher;
};

static bool has(const struct request *request, const char *key)
{
    return json_is_true(json_object_get(request->head, key));
}

static struct job *listen_to(const struct request *request, struct job *job, bool owns_job)
{
    struct call *call = request->call;
    job->request_size = call->stream.taken - request->size;
    call->owns_job = owns_job;
    return call->job = job;
}

static void answer_with(const struct request *request, json_t *answer)
{
    call_answer(request->call, json_pack("{s:o*}", "answer", answer));
}

static bool check_code_size(const struct request *request)
{
    if (request->size > BROKER_MAX_CODE)
        call_refuse(request->call, PROBLEM_TOO_LARGE,
                    "the cell has more than %s of code: pass data as a file",
                    SIZE_TEXT(BROKER_MAX_CODE));
    return request->size <= BROKER_MAX_CODE;
}

static void run_cell(const struct request *request)
{
    if (!check_code_size(request))
        return;
    struct context *context = *field_text(request->head, "context")
                                  ? request->context
                                  : context_of_language(request->sandbox, request->language);
    listen_to(
        request,
        cell_queue(request->sandbox, context, &request->options, request->data, request->size),
        true);
    request->call->accept_at = now_ms() + ACCEPT_MS;
}

static void list_contexts(const struct request *request)
{
    if (request->sandbox->jobs.knows_languages)
        answer_with(request, contexts_describe(&request->sandbox->jobs));
    else
        contexts_discover(listen_to(
            request, contexts_open_discovery(request->sandbox, &request->options), false));
}

static void add_context(const struct request *request)
{
    struct jobs *jobs = &request->sandbox->jobs;
    if (jobs->context_count >= MAX_CONTEXTS)
        call_refuse(request->call, PROBLEM_BUSY, "the sandbox has %d contexts: remove one",
                    MAX_CONTEXTS);
    else
        answer_with(request,
                    context_describe(context_add(request->sandbox, field_text(request->head, "cwd"),
                                                 request->language)));
}

static void restart_context(const struct request *request)
{
    context_restart(request->context);
    answer_with(request, NULL);
}

static void remove_context(const struct request *request)
{
    context_remove(&request->sandbox->jobs, request->context);
    answer_with(request, NULL);
}

static void run_command(const struct request *request)
{
    struct job *job = listen_to(request, command_open(request->sandbox, &request->options),
                                has(request, "attended"));
    if (!command_start(job))
        return;
    job_write_input(job, request->data, request->size);
    if (!has(request, "stdin") && !job_has_terminal(job))
        process_close_input(&job->process->input);
}

json_t *request_describe_start(const struct job *job)
{
    return must(job->pid
                    ? json_pack("{s:s, s:i}", "type", "started", "pid", job->pid)
                    : json_pack("{s:s, s:I}", "type", "opened", "job", (json_int_t)job->number));
}

static void attach_to_command(const struct request *request)
{
    request->call->job = request->command;
    rpc_send(&request->call->stream, request_describe_start(request->command), NULL, 0);
}

static void write_to_command(const struct request *request)
{
    struct process_input *input = &request->command->process->input;
    bool has_terminal = job_has_terminal(request->command);
    if (has(request, "pty") != has_terminal) {
        call_refuse(request->call, PROBLEM_INVALID,
                    has_terminal ? "the command has a terminal: send it 'pty' input, and end that "
                                   "with Ctrl-D"
                                 : "the command has no terminal: send it 'stdin' input");
    } else if (request->size > 0 && (input->closing || !watch_is_open(&input->pipe))) {
        call_refuse(request->call, PROBLEM_INVALID,
                    "the command's standard input is closed: start it with stdin enabled");
    } else if (request->size > 0 && input->queue.size > MAX_UNREAD) {
        call_refuse(request->call, PROBLEM_BUSY,
                    "the command has not read the last %s that it was sent",
                    SIZE_TEXT(input->queue.size));
    } else {
        job_write_input(request->command, request->data, request->size);
        if (has(request, "close"))
            process_close_input(input);
        answer_with(request, NULL);
    }
}

static void signal_command(const struct request *request)
{
    int number = (int)field_count(request->head, "signal");
    if (number == SIGKILL)
        process_kill(request->command->process);
    else
        process_signal(request->command->process, number);
    answer_with(request, NULL);
}

static void resize_command(const struct request *request)
{
    if (!job_has_terminal(request->command)) {
        call_refuse(request->call, PROBLEM_INVALID, "the command has no terminal to resize");
        return;
    }
    process_resize(request->command->process, command_terminal(request->head));
    answer_with(request, NULL);
}

static void list_commands(const struct request *request)
{
    json_t *list = must(json_array());
    for (const struct job *job = request->sandbox->jobs.list; job; job = job->next)
        if (command_is_running(job))
            json_push(list, command_describe(job));
    answer_with(request, list);
}

static void operate_on_file(const struct request *request)
{
    bool owns_job = field_is(request->head, "action", "read") || has(request, "more");
    file_start(listen_to(request, file_open(request->sandbox, &request->options), owns_job),
               request->data, request->size);
}

static void watch_folder(const struct request *request)
{
    watcher_start(listen_to(request, watcher_open(request->sandbox, &request->options),
                            has(request, "attended")));
}

static void poll_watcher(const struct request *request)
{
    request->call->job = request->watcher;
    watcher_ask(request->watcher, WATCH_POLL);
}

static void remove_watcher(const struct request *request)
{
    job_stop(request->watcher, STATUS_CANCELLED);
    answer_with(request, NULL);
}

static void save_files(const struct request *request)
{
    file_save(listen_to(request, file_open(request->sandbox, &request->options), false));
}

static void run_exec(const struct request *request)
{
    if (check_code_size(request))
        exec_start(request->call, request->head, request->data, request->size);
}

static void upload(const struct request *request)
{
    upload_open(request->call, request->head);
}

static void download(const struct request *request)
{
    download_start(request->call, request->head);
}

static void stop_sandbox(const struct request *request)
{
    request->call->stops = request->call->calls->is_stopping = true;
    request->call->for_person = has(request, "person");
}

static void save_sandbox(const struct request *request)
{
    struct save_request *save = &request->call->calls->save;
    json_t *note = json_object_get(request->head, "note");
    enum save_kind kind = SAVE_KINDS - 1;
    while (kind > SAVE_PAUSE && !field_is(request->head, "kind", save_kind_names[kind]))
        kind--;
    if (!request->sandbox->config->settings.pausable) {
        call_refuse(request->call, PROBLEM_UNSUPPORTED, BROKER_NOT_PAUSABLE);
    } else if (note && json_dumpb(note, NULL, 0, JSON_COMPACT) > BROKER_MAX_NOTE) {
        call_refuse(request->call, PROBLEM_TOO_LARGE, "the save's note is too large");
    } else {
        json_decref(save->summary);
        *save = (struct save_request){request->call, kind, must(json_pack("{s:O*}", "note", note)),
                                      now_ms() + PAUSE_PATIENCE_MS,
                                      has(request, "insists") ? now_ms() + PAUSE_PATIENCE_MS / 2
                                                              : NEVER};
    }
}

/* The call's socket becomes the connection. */
static void connect_to_port(const struct request *request)
{
    struct call *call = request->call;
    uint64_t port = field_count(request->head, "port");
    const struct dial dial = {(uint16_t)port,
                              field_is(request->head, "kind", "tunnel") ? DIAL_TUNNEL
                              : field_is(request->head, "kind", "head") ? DIAL_HTTP_HEAD
                                                                        : DIAL_HTTP};
    if (!ports_are_granted(request->sandbox, port)) {
        call_refuse(call, PROBLEM_UNSUPPORTED,
                    "reaching the port %u is not supported by the tenant's policy: add it to "
                    "'publish' there",
                    dial.port);
    } else if (request->sandbox->ports.count == PORTS_MAX_OPEN) {
        call_refuse(call, PROBLEM_BUSY, "the sandbox's ports have %d connections open",
                    PORTS_MAX_OPEN);
    } else {
        rpc_forget(&call->stream);
        ports_connect(request->sandbox, watch_release(&call->stream.watch), dial, &call->stream.in,
                      "server");
        call->answered = true;
    }
}

static void list_protected_paths(const struct request *request)
{
    const struct buffer *paths = &request->sandbox->protected_paths;
    answer_with(request, json_base64(buffer_data(paths), paths->size));
}

static void narrow_network(const struct request *request)
{
    struct error error;
    if (narrowing_keep_hosts(request->sandbox, json_object_get(request->head, "hosts"), &error))
        answer_with(request, NULL);
    else
        call_refuse(request->call, error.code == ERROR_USAGE ? PROBLEM_FORBIDDEN : PROBLEM_INTERNAL,
                    "%s", error.message);
}

static void give_verdict(const struct request *request)
{
    json_t *findings = findings_list(request->sandbox);
    call_answer(request->call,
                json_pack("{s:s, s:o}", "verdict", judge_verdict(findings), "findings", findings));
}

enum trait {
    OF_CONTEXT = BIT(0), /* the "context" that it names, or else the default one */
    OF_COMMAND = BIT(1), /* the running command with its "tag" or "pid" */
    IS_JOB = BIT(2),
    WHEN_FULL = BIT(3),  /* it takes little room, or makes some */
    OF_OWNER = BIT(4),   /* only a sandbox of "mvbox start" takes it */
    OF_WATCHER = BIT(5), /* the "watcher" that it names */
};

static const struct handler {
    const char *name;
    void (*perform)(const struct request *request);
    unsigned traits;
} handlers[] = {
    {"cell", run_cell, OF_CONTEXT | IS_JOB},
    {"contexts", list_contexts, OF_CONTEXT | IS_JOB},
    {"context.add", add_context, OF_CONTEXT},
    {"context.remove", remove_context, OF_CONTEXT | WHEN_FULL},
    {"context.restart", restart_context, OF_CONTEXT | WHEN_FULL},
    {"command", run_command, IS_JOB},
    {"attach", attach_to_command, OF_COMMAND},
    {"input", write_to_command, OF_COMMAND},
    {"signal", signal_command, OF_COMMAND | WHEN_FULL},
    {"resize", resize_command, OF_COMMAND | WHEN_FULL},
    {"commands", list_commands},
    {"file", operate_on_file, IS_JOB},
    {"watch", watch_folder, IS_JOB},
    {"watch.poll", poll_watcher, OF_WATCHER},
    {"watch.remove", remove_watcher, OF_WATCHER | WHEN_FULL},
    {"save", save_files, IS_JOB},
    {"exec", run_exec, OF_OWNER | IS_JOB},
    {"upload", upload, OF_OWNER | IS_JOB},
    {"download", download, OF_OWNER | IS_JOB},
    {"stop", stop_sandbox, OF_OWNER | WHEN_FULL},
    {"pause", save_sandbox},
    {"connect", connect_to_port},
    {"protected", list_protected_paths},
    {"narrow", narrow_network, WHEN_FULL},
    {"verdict", give_verdict, WHEN_FULL},
    {NULL},
};

static struct job *find_command(const struct jobs *jobs, const json_t *selector)
{
    const char *tag = field_text(selector, "tag");
    for (struct job *job = jobs->list; job; job = job->next)
        if (command_is_running(job) && (*tag ? field_is(job->options.request, "tag", tag)
                                             : (uint64_t)job->pid == field_count(selector, "pid")))
            return job;
    return NULL;
}

void request_perform(struct call *call, const struct rpc_message *message)
{
    struct sandbox *sandbox = call->calls->sandbox;
    struct request request = {call,          sandbox,
                              message->head, message->data,
                              message->size, call_job_options(call->calls, message->head)};
    const char *context = field_text(message->head, "context");
    const char *language = field_text(message->head, "language");
    request.language = language_find(language);
    const struct handler *handler = handlers;
    while (handler->name && !field_is(message->head, "do", handler->name))
        handler++;
    if (handler->traits & OF_CONTEXT)
        request.context = context_find(sandbox, context);
    if (handler->traits & OF_COMMAND)
        request.command = find_command(&sandbox->jobs, message->head);
    if (handler->traits & OF_WATCHER)
        request.watcher = watcher_find(&sandbox->jobs, field_count(message->head, "watcher"));

    if (call->calls->count > MAX_CALLS)
        call_refuse(call, PROBLEM_BUSY, "the sandbox has %d requests open", MAX_CALLS);
    else if (!handler->name || (handler->traits & OF_OWNER && !sandbox->config->lifetime_ms))
        call_refuse(call, PROBLEM_INTERNAL,
                    "mvbox was replaced while the server ran: restart that");
    else if (!(handler->traits & WHEN_FULL) && calls_are_backlogged(call->calls))
        call_refuse(call, PROBLEM_BUSY, "the sandbox has too much input and output waiting");
    else if (has(&request, "root") && !sandbox->config->program.grants_root)
        call_refuse(call, PROBLEM_UNSUPPORTED,
                    "the user 'root' is not supported here: the policy must say 'root: true'");
    else if (!request.language) /* E2B's older SDKs show the message of few statuses but 404 */
        call_refuse(call, PROBLEM_NOT_FOUND,
                    "the language '%.30s' is not supported: use python, bash, javascript or "
                    "typescript, or run a command",
                    language);
    else if (handler->traits & OF_CONTEXT && !request.context)
        call_refuse(call, PROBLEM_NOT_FOUND, "there is no context '%.100s'", context);
    else if (handler->traits & OF_COMMAND && !request.command)
        call_refuse(call, PROBLEM_NOT_FOUND, "no such command is running");
    else if (handler->traits & OF_WATCHER && !request.watcher)
        call_refuse(call, PROBLEM_NOT_FOUND, "there is no such watcher");
    else if (handler->traits & IS_JOB && sandbox->jobs.count == MAX_JOBS)
        call_refuse(call, PROBLEM_BUSY, "the sandbox has %d jobs: wait for some", MAX_JOBS);
    else
        handler->perform(&request);
}
