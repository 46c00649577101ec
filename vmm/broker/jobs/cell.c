#include "broker/jobs/cell.h"

#include <inttypes.h>
#include <string.h>

#include "broker/sandbox.h"
#include "proto/request.h"

#define MAX_REASON 200
#define MAX_DROPPED 100
#define MAX_DROPPED_PATH 1024

struct context *context_add(struct sandbox *sandbox, const char *folder,
                            const struct language *language)
{
    struct jobs *jobs = &sandbox->jobs;
    struct context **place = &jobs->contexts;
    while (*place)
        place = &(*place)->next;
    struct context *context = *place = must(malloc(sizeof *context));
    *context = (struct context){
        .id = DEFAULT_CONTEXT, .folder = guest_path(sandbox, *folder ? folder : jobs->folder ?: ""), .language = language};
    if (jobs->context_count++ > 0)
        snprintf(context->id, sizeof context->id, "context-%" PRIu64, ++jobs->last_context);
    return context;
}

struct context *context_of_language(struct sandbox *sandbox, const struct language *language)
{
    struct context *context = sandbox->jobs.contexts;
    while (context && !(context->is_default && context->language == language))
        context = context->next;
    context = context ?: context_add(sandbox, "", language);
    context->is_default = true;
    return context;
}

struct context *context_find(struct sandbox *sandbox, const char *id)
{
    struct context *context = context_of_language(sandbox, language_python);
    while (*id && context && strcmp(context->id, id) != 0)
        context = context->next;
    return context;
}

void context_restart(struct context *context)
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

static void unlink_context(struct jobs *jobs, struct context *context)
{
    struct context **place = &jobs->contexts;
    while (*place != context)
        place = &(*place)->next;
    *place = context->next;
    jobs->context_count--;
    free(context->folder);
    free(context);
}

void context_remove(struct jobs *jobs, struct context *context)
{
    context_restart(context);
    if (context == jobs->contexts)
        return;
    for (struct job *job = jobs->list, *next; job; job = next) {
        next = job->next;
        if (job->context == context)
            job_refuse(job, PROBLEM_NOT_FOUND, "the cell's context was removed");
    }
    unlink_context(jobs, context);
}

void contexts_free(struct jobs *jobs)
{
    while (jobs->contexts)
        unlink_context(jobs, jobs->contexts);
}

static json_t *describe_form(enum form form, const struct buffer *bytes)
{
    const char *data = buffer_data(bytes);
    if (forms[form].syntax == SYNTAX_JSON)
        return json_loadb(data, bytes->size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) ?: json_null();
    return (forms[form].syntax == SYNTAX_BINARY ? json_base64 : json_bytes)(data, bytes->size);
}

json_t *cell_result_describe(const struct cell_result *result)
{
    json_t *object = must(json_object());
    for (enum form form = FORM_TEXT; form < FORMS; form++)
        if (result->forms[form].size > 0 || form == FORM_TEXT)
            json_put(object, forms[form].name, describe_form(form, &result->forms[form]));
    return object;
}

json_t *cell_result_digest(const struct cell_result *result)
{
    json_t *object = must(json_object());
    for (enum form form = FORM_TEXT; form < FORMS; form++) {
        const struct buffer *bytes = &result->forms[form];
        if (bytes->size > 0)
            json_put(object, forms[form].name,
                     digest_describe_bytes(buffer_data(bytes), bytes->size));
    }
    return object;
}

void cell_result_free(struct cell_result *result)
{
    for (size_t i = 0; i < FORMS; i++)
        buffer_free(&result->forms[i]);
}

static json_t *noted_list(struct job *job, const char *key)
{
    if (!json_object_get(job->notes, key))
        json_put(job->notes, key, json_array());
    return json_object_get(job->notes, key);
}

void cell_publish(struct job *job)
{
    if (!job->has_result)
        return;
    json_push(noted_list(job, "digests"), cell_result_digest(&job->result));
    job->options.listener->on_result(job, &job->result);
    cell_result_free(&job->result);
    job->has_result = false;
}

/* Says on the cell's standard error why it has not. */
static bool has_room_for(struct job *job, size_t size)
{
    const char *note = NULL;
    if (size > RESULTS_MAX_FORM && !job->options.one_shot)
        note = "mvbox: a result was dropped: it is too large\n";
    else if (job_is_backlogged(job))
        note = "mvbox: a result was dropped: too much is waiting to be read\n";
    if (note)
        job->options.listener->on_output(job, STREAM_STDERR, note, strlen(note));
    return !note;
}

static void add_form(struct job *job, enum form form, const struct part *part, const char *data)
{
    const char *signature = forms[form].signature;
    struct cell_result *result = &job->result;
    if (form == FORM_TEXT) {
        cell_publish(job);
        *result =
            (struct cell_result){part->kind == PART_FIGURE, job->next_is_main, job->process->mark};
        job->next_is_main = false;
    } else if (!job->has_result ||
               (forms[form].activity != PASSIVE && !job->sandbox->config->program.html) ||
               (signature && strncmp(data, signature, strlen(signature)) != 0)) {
        return;
    }
    if (!has_room_for(job, part->size))
        return;
    job->has_result = true;
    buffer_free(&result->forms[form]);
    buffer_append(&result->forms[form], data, part->size);
}

/* Without its exception a cell would seem to have succeeded, so the first is never dropped. */
static void pass_exception(struct job *job, struct strings strings)
{
    static const char *const fields[] = {"name", "value", "traceback"};
    bool backlogged = job_is_backlogged(job);
    if (backlogged && job->has_raised)
        return;
    job->has_raised = true;
    json_auto_t *exception = must(json_object());
    for (size_t i = 0; i < COUNT(fields); i++) {
        const char *text = strings_next(&strings);
        size_t most = backlogged ? RESULTS_BRIEF_EXCEPTION : RESULTS_MAX_EXCEPTION;
        json_put(exception, fields[i], json_bytes(text, strnlen(text, most)));
    }
    job->options.listener->on_exception(job, exception);
}

static void on_part(struct job *job, const struct part *part, const char *data)
{
    enum form form = form_of_part(part->kind);
    if (form < FORMS)
        add_form(job, form, part, data);
    if (part->kind == PART_SHOWN || part->kind == PART_ERROR)
        cell_publish(job);
    if (part->kind == PART_ERROR)
        pass_exception(job, strings_of(data, part->size));
    if (part->kind == PART_FRESH && !json_object_get(job->notes, "fresh"))
        json_put(job->notes, "fresh", json_bytes(data, MIN(part->size, MAX_REASON)));
    if (part->kind == PART_DROPPED && json_array_size(noted_list(job, "dropped")) < MAX_DROPPED)
        json_push(noted_list(job, "dropped"), json_bytes(data, MIN(part->size, MAX_DROPPED_PATH)));
    job->next_is_main |= part->kind == PART_LAST;
    job->runner_is_ready |= job->preloads && part->kind == PART_READY;
}

static void on_finish(struct job *job, const struct part_done *done, json_t *answer)
{
    const char *detail = field_text(answer, "detail");
    cell_publish(job);
    json_object_update_new(answer,
                           json_pack("{s:O*}", "count", json_object_get(job->notes, "count")));
    if (!done || job->process->killed)
        json_put(
            answer, "detail",
            json_sprintf("%s, and its interpreter has ended: variables are lost, files are kept",
                         *detail ? detail : "exited"));
    else if (*detail)
        json_put(answer, "detail",
                 json_sprintf("%s, and was interrupted: variables are kept", detail));
}

static const struct job_kind cell = {"cell", "its output", .interruptible = true,
                                     .on_part = on_part, .on_finish = on_finish};

struct job *cell_queue(struct sandbox *sandbox, struct context *context,
                       const struct job_options *options, const char *code, size_t size)
{
    struct job *job = job_open(sandbox, &cell, options);
    job->context = context;
    buffer_append(&job->payload, code, size);
    return job;
}

void cell_preload(struct sandbox *sandbox, const struct job_options *options)
{
    struct job *job = job_open(sandbox, &cell, options);
    autobuffer struct buffer request = {0};
    job->preloads = true;
    program_preload_request(&sandbox->resources.image, &request);
    job_begin(job, json_object());
    job_execute(job, &request, EXECUTE_RESULTS);
}

/* The first context to need a Python interpreter gets the warm one. */
static bool start_interpreter(struct job *job, struct context *context)
{
    struct sandbox *sandbox = job->sandbox;
    const struct program *program = &sandbox->config->program;
    bool parked = sandbox->jobs.runner_is_parked && context->language == language_python;
    bool once = job->options.one_shot;
    char *const arguments[] = {"open",
                               context->folder,
                               program->html ? "html" : "",
                               program->served ? "served" : "",
                               once ? "once" : "",
                               once && !sandbox->config->out ? "dropped" : "",
                               NULL};
    autobuffer struct buffer request = {0};
    program_runner_request(program, &sandbox->resources.image,
                           parked ? NULL : context->language->runner, arguments, &request);
    if (!job_execute(job, &request, EXECUTE_RESULTS | (parked ? EXECUTE_PARKED : 0)))
        return false;
    sandbox->jobs.runner_is_parked &= !parked;
    context->process = job->process;
    context->process->holder = &context->process;
    context->count = 0;
    if (!once)
        process_close_input(&context->process->input);
    return true;
}

static void record_code(struct job *job, const char *name)
{
    const struct buffer *code = &job->payload;
    record_attach(
        &job->sandbox->recording.record, name,
        json_pack("{s:s, s:s, s:I}", "role", "code", "path", name, "job", (json_int_t)job->number),
        buffer_data(code), code->size);
    judge_read_code(&job->sandbox->judge, buffer_data(code), code->size);
}

static void start(struct job *job)
{
    struct sandbox *sandbox = job->sandbox;
    struct context *context = job->context;
    if (!context->process && !start_interpreter(job, context))
        return;
    job->context = NULL;
    job->process = context->process;
    job->process->job = job;

    char numbered[RECORD_MAX_NAME + 1];
    snprintf(numbered, sizeof numbered, "cell-%" PRIu64 ".%s", sandbox->jobs.last_number + 1,
             context->language->extension);
    const char *name = job->options.one_shot ? sandbox->config->program.cell_name : numbered;
    job_begin(job, json_pack("{s:s, s:s}", "cell", numbered, "context", context->id));
    if (!job->options.one_shot)
        record_code(job, name);
    /* Nothing runs that could not be recorded. */
    if (sandbox->failed)
        return;

    autofree char **variables = job_variables(job, NULL);
    autobuffer struct buffer request = {0};
    request_write(&request, (char *[]){"cell", (char *)name, NULL}, variables,
                  buffer_data(&job->payload), job->payload.size);
    process_write(&job->process->requests, &request);
    buffer_free(&job->payload);
    json_put(job->notes, "count", json_integer(++context->count));
}

void cells_advance(struct sandbox *sandbox)
{
    for (struct job *job = sandbox->jobs.list, *next; job; job = next) {
        next = job->next;
        const struct process *process = job->context ? job->context->process : NULL;
        if (process && !process->job && (process->killed || process->exited))
            context_restart(job->context);
        if (job->context && (!job->context->process || !job->context->process->job))
            start(job);
    }
}
