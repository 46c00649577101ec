/* Cells, and the contexts that they run in: each an interpreter, started for its first cell. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "broker/jobs/job.h"
#include "proto/request.h"

#define MAX_CONTEXTS 16
#define ACCEPT_MS 200 /* a cell that is done by then wakes its client only once */
#define MAX_EXCEPTION (2 * MIB)
#define BRIEF_EXCEPTION (4 * KIB)
#define PNG_SIGNATURE "\x89PNG\r\n\x1a\n"

struct context {
    struct context *next;
    char id[32];
    char *folder;
    struct process *process; /* or NULL */
    json_int_t count;        /* of the cells that this interpreter has run */
};

static json_t *describe(const struct context *context)
{
    return must(json_pack("{s:s, s:s, s:o}", "id", context->id, "language", "python", "cwd",
                          json_text(context->folder)));
}

static struct context *add(struct keeper *keeper, const char *folder)
{
    struct context **place = &keeper->contexts;
    while (*place)
        place = &(*place)->next;
    struct context *context = *place = must(malloc(sizeof *context));
    *context = (struct context){.id = DEFAULT_CONTEXT, .folder = guest_path(folder)};
    if (keeper->context_count++ > 0)
        snprintf(context->id, sizeof context->id, "context-%" PRIu64, ++keeper->last_context);
    return context;
}

static struct context **first(struct keeper *keeper)
{
    if (!keeper->contexts)
        add(keeper, "");
    return &keeper->contexts;
}

/* Refuses the call if there is no such context. */
static struct context **find(struct call *call, const struct rpc_message *parcel)
{
    const char *id = field_text(parcel->head, "context");
    struct context **place = first(call->keeper);
    while (*id && *place && strcmp((*place)->id, id) != 0)
        place = &(*place)->next;
    if (!*place)
        call_refuse(call, PROBLEM_NOT_FOUND, "there is no context '%.100s'", id);
    return place;
}

void contexts_list(struct call *call, const struct rpc_message *parcel)
{
    json_t *list = must(json_array());
    (void)parcel;
    for (const struct context *context = *first(call->keeper); context; context = context->next)
        json_push(list, describe(context));
    call_answer(call, json_pack("{s:o}", "answer", list));
}

void contexts_add(struct call *call, const struct rpc_message *parcel)
{
    first(call->keeper);
    if (call->keeper->context_count == MAX_CONTEXTS)
        call_refuse(call, PROBLEM_BUSY, "the sandbox has %d contexts: remove one", MAX_CONTEXTS);
    else
        call_answer(call, json_pack("{s:o}", "answer",
                                    describe(add(call->keeper, field_text(parcel->head, "cwd")))));
}

/* The cell that it runs ends as the interpreter does. */
static void discard_interpreter(struct context *context)
{
    struct process *process = context->process;
    context->process = NULL;
    if (!process)
        return;
    process->holder = NULL;
    process_kill(process);
    if (process->job)
        job_stop(process->job, STATUS_CANCELLED);
}

void contexts_restart(struct call *call, const struct rpc_message *parcel)
{
    struct context *context = *find(call, parcel);
    if (!context)
        return;
    discard_interpreter(context);
    call_answer(call, json_object());
}

void contexts_remove(struct call *call, const struct rpc_message *parcel)
{
    struct keeper *keeper = call->keeper;
    struct context **place = find(call, parcel), *context = *place;
    if (!context)
        return;
    discard_interpreter(context);
    call_answer(call, json_object());
    if (context == keeper->contexts)
        return;
    for (struct job *job = keeper->jobs, *next; job; job = next) {
        next = job->next;
        if (job->context == context)
            job_refuse(job, PROBLEM_NOT_FOUND, "the cell's context was removed");
    }
    *place = context->next;
    keeper->context_count--;
    free(context->folder);
    free(context);
}

static void publish(struct job *job)
{
    json_t *result = json_object_get(job->notes, "result");
    if (result)
        job_tell(job, json_incref(result), NULL, 0);
    json_object_del(job->notes, "result");
    job->result_size = 0;
}

/* The record gets a result's digests, as it does a task's. */
static void add_form(struct job *job, const char *form, const char *data, size_t size)
{
    json_t *result = json_object_get(job->notes, "result");
    json_t *digests = json_object_get(job->notes, "digests");
    if (!result)
        return;
    if (size > RESULTS_MAX_FORM || keeper_is_full(job->keeper)) {
        const char *note = size > RESULTS_MAX_FORM
                               ? "mvbox: a result was dropped: it is too large\n"
                               : "mvbox: a result was dropped: too much is waiting to be read\n";
        job_tell(job, json_pack("{s:s}", "type", "stderr"), note, strlen(note));
        return;
    }
    json_put(result, form, (strcmp(form, "png") == 0 ? json_base64 : json_bytes)(data, size));
    job->result_size += json_string_length(json_object_get(result, form));
    json_put(json_array_get(digests, json_array_size(digests) - 1), form,
             digest_describe_bytes(data, size));
}

static void begin_result(struct job *job, const char *data, size_t size)
{
    publish(job);
    if (!json_object_get(job->notes, "digests"))
        json_put(job->notes, "digests", json_array());
    json_push(json_object_get(job->notes, "digests"), json_object());
    bool is_last = json_object_del(job->notes, "last") == 0;
    json_put(job->notes, "result",
             json_pack("{s:s, s:b}", "type", "result", "is_main_result", is_last));
    add_form(job, "text", data, size);
    if (!json_object_get(json_object_get(job->notes, "result"), "text"))
        json_object_del(job->notes, "result");
}

static void tell_exception(struct job *job, const char *data, size_t size)
{
    static const char *const fields[] = {"name", "value", "traceback"};
    bool full = keeper_is_full(job->keeper);
    if (full && json_object_get(job->notes, "raised"))
        return;
    json_put(job->notes, "raised", json_true());
    json_t *exception = must(json_pack("{s:s}", "type", "exception"));
    /* Without it the cell would seem to have succeeded, so it is only shortened. */
    size = MIN(size, full ? BRIEF_EXCEPTION : MAX_EXCEPTION);
    for (size_t i = 0, at = 0; i < COUNT(fields); i++) {
        size_t length = strnlen(data + at, size - at);
        json_put(exception, fields[i], json_bytes(data + at, length));
        at = MIN(at + length + 1, size);
    }
    job_tell(job, exception, NULL, 0);
}

static void hear(struct job *job, uint32_t kind, const char *data, size_t size)
{
    if (kind == PART_VALUE || kind == PART_FIGURE)
        begin_result(job, data, size);
    else if (kind == PART_HTML && job->keeper->plan.program.html)
        add_form(job, "html", data, size);
    else if (kind == PART_PNG && size >= strlen(PNG_SIGNATURE) &&
             !memcmp(data, PNG_SIGNATURE, strlen(PNG_SIGNATURE)))
        add_form(job, "png", data, size);
    else if (kind == PART_SHOWN || kind == PART_ERROR)
        publish(job);
    if (kind == PART_LAST)
        json_put(job->notes, "last", json_true());
    else if (kind == PART_ERROR)
        tell_exception(job, data, size);
}

static void conclude(struct job *job, const struct part_done *done, json_t *answer)
{
    const char *detail = field_text(answer, "detail");
    publish(job);
    json_put(answer, "count", json_incref(json_object_get(job->notes, "count")));
    if (!done || job->process->killed)
        json_put(
            answer, "detail",
            json_sprintf("%s, and its interpreter has ended: variables are lost, files are kept",
                         *detail ? detail : "exited"));
    else if (*detail)
        json_put(answer, "detail",
                 json_sprintf("%s, and was interrupted: variables are kept", detail));
}

static const struct job_kind cell = {"cell", "its output", .interruptible = true, .hear = hear,
                                     .conclude = conclude};

void cells_run(struct call *call, const struct rpc_message *parcel)
{
    struct context *context = *find(call, parcel);
    if (context && parcel->size > BROKER_MAX_CODE) {
        call_refuse(call, PROBLEM_TOO_LARGE,
                    "the cell has more than %s of code: pass data as a file",
                    SIZE_TEXT(BROKER_MAX_CODE));
        return;
    }
    struct job *job = context ? job_open(call, &cell, parcel) : NULL;
    if (!job)
        return;
    job->context = context;
    job->attended = true;
    call->accept_at = now_ms() + ACCEPT_MS;
}

/* The first context to need an interpreter gets the warm one. */
static bool start_interpreter(struct keeper *keeper, struct context *context, struct error *error)
{
    struct program program = keeper->plan.program;
    autobuffer struct buffer request = {0};
    program.cell_name = context->folder;
    program.code = &(struct buffer){0};
    uint32_t flags = program_request(&program, &keeper->task.resources.image,
                                     keeper->runner_is_parked, &request);
    context->process = process_start(keeper, &request, flags, error);
    if (!context->process)
        return false;
    keeper->runner_is_parked = false;
    context->process->holder = &context->process;
    context->count = 0;
    feed_end(&context->process->input);
    return true;
}

static void start(struct job *job)
{
    struct keeper *keeper = job->keeper;
    struct task *task = &keeper->task;
    struct context *context = job->context;
    const struct buffer *code = &job->payload;
    struct error error;
    if (!context->process && !start_interpreter(keeper, context, &error)) {
        job_refuse(job, PROBLEM_BUSY, error.message);
        return;
    }
    char name[RECORD_MAX_NAME + 1];
    snprintf(name, sizeof name, "cell-%" PRIu64 ".py", keeper->last_job + 1);
    job_begin(job, json_pack("{s:s, s:s}", "cell", name, "context", context->id));
    record_attach(
        &task->recording.record, name,
        json_pack("{s:s, s:s, s:I}", "role", "code", "path", name, "job", (json_int_t)job->number),
        buffer_data(code), code->size);
    judge_read_code(&task->judge, buffer_data(code), code->size);
    job->context = NULL;
    job->process = context->process;
    job->process->job = job;
    /* Nothing runs that could not be recorded. */
    if (task->sandbox.failed)
        return;

    autofree char **variables = process_environment(NULL, json_object_get(job->request, "env"));
    autobuffer struct buffer request = {0};
    request_write(&request, (char *[]){"cell", name, NULL}, variables, buffer_data(code),
                  code->size);
    feed_move(&job->process->requests, &request);
    buffer_free(&job->payload);
    json_put(job->notes, "count", json_integer(++context->count));
}

void cells_advance(struct keeper *keeper)
{
    for (struct job *job = keeper->jobs, *next; job; job = next) {
        next = job->next;
        const struct process *process = job->context ? job->context->process : NULL;
        if (process && !process->job && (process->killed || process->exited))
            discard_interpreter(job->context);
        if (job->context && (!job->context->process || !job->context->process->job))
            start(job);
    }
}
