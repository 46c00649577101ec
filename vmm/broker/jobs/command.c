#include "broker/jobs/command.h"

#include <string.h>

#include "broker/sandbox.h"

#define MAX_DESCRIBED (16 * KIB)
#define COST_OF_ITEM 16 /* against that limit, so that it bounds empty strings too */

void command_start_program(struct sandbox *sandbox, const struct program *program,
                           const struct job_options *options)
{
    static const struct job_kind kind = {"command", "its output"};
    struct job *job = job_open(sandbox, &kind, options);
    autobuffer struct buffer request = {0};
    const struct image *image = &sandbox->resources.image;
    autofree char *folder = guest_path(sandbox, program_folder(program->workdir));
    program_request(program, image, program->workdir ? folder : NULL, &request);
    job_begin(job, json_object());
    job_execute(job, &request, program->builds ? EXECUTE_BUILD : 0);
}

static void on_part(struct job *job, const struct part *part, const char *data)
{
    (void)data;
    if (part->kind != PART_STARTED || job->pid)
        return;
    job->pid = MAX(part->pid, 1);
    job_announce(job);
}

static void on_finish(struct job *job, const struct part_done *done, json_t *answer)
{
    const char *program =
        json_string_value(json_array_get(json_object_get(job->options.request, "words"), 0));
    if (job->pid || job->stopped)
        return;
    answer_failure(answer, done && done->failure ? done->failure : EAGAIN,
                   "cannot run '%.200s' in '%.300s'", program, field_text(job->notes, "cwd"));
    /* The SDKs take "not found" to mean that the sandbox is gone. */
    if (field_count(answer, "problem") == PROBLEM_NOT_FOUND)
        json_put(answer, "problem", json_integer(PROBLEM_INVALID));
    if (!done && *field_text(answer, "detail"))
        json_put(answer, "message", json_sprintf("the command %s", field_text(answer, "detail")));
}

struct terminal_size command_terminal(const json_t *request)
{
    const json_t *size = json_object_get(request, "terminal");
    return (struct terminal_size){(uint16_t)field_count(size, "rows"),
                                  (uint16_t)field_count(size, "columns")};
}

struct job *command_open(struct sandbox *sandbox, const struct job_options *options)
{
    static const struct job_kind kind = {"command", "its output", .on_part = on_part,
                                         .on_finish = on_finish};
    return job_open(sandbox, &kind, options);
}

bool command_start(struct job *job)
{
    json_t *words = json_object_get(job->options.request, "words");
    const char *asked = field_text(job->options.request, "cwd");
    bool is_exec = field_is(job->options.request, "do", "exec");
    autofree char *folder = job_path(job, *asked ? asked : job->sandbox->jobs.folder);
    json_put(job->notes, "cwd", json_text(folder));
    job->options.terminal = command_terminal(job->options.request);
    job_begin(job, json_pack("{s:O, s:o, s:o*}", "command", words, "cwd", json_text(folder),
                             "terminal", job_has_terminal(job) ? json_true() : NULL));
    json_t *builtin = must(json_pack("[s, o]", is_exec ? "exec" : "run", json_text(folder)));
    json_array_extend(builtin, words);
    return job_execute_builtin(job, builtin);
}

bool command_is_running(const struct job *job)
{
    return job->pid && !job->process->killed;
}

/* Returns as much of the string as *room allows, and takes that from it. */
static json_t *clip(const json_t *string, size_t *room)
{
    size_t size = MIN(json_string_length(string), *room);
    *room -= MIN(size + COST_OF_ITEM, *room);
    return json_bytes(size ? json_string_value(string) : "", size);
}

static json_t *clip_list(const json_t *list)
{
    json_t *clipped = must(json_array());
    size_t room = MAX_DESCRIBED;
    for (size_t i = 0; i < json_array_size(list) && room > 0; i++)
        json_push(clipped, clip(json_array_get(list, i), &room));
    return clipped;
}

json_t *command_describe(const struct job *job)
{
    const json_t *request = job->options.request, *given = json_object_get(request, "given");
    json_t *variables = must(json_object()), *value;
    json_t *entry = must(json_pack("{s:i, s:o, s:o*, s:o}", "pid", job->pid, "words",
                                   clip_list(json_object_get(request, "words")), "given",
                                   given ? clip_list(given) : NULL, "env", variables));
    size_t room = MAX_DESCRIBED;
    const char *name;
    json_object_foreach (json_object_get(request, "env"), name, value) {
        if (strlen(name) >= room)
            break;
        room -= strlen(name);
        json_put(variables, name, clip(value, &room));
    }
    static const char *const texts[] = {"cwd", "tag"};
    for (size_t i = 0; i < COUNT(texts); i++)
        if ((value = json_object_get(request, texts[i])))
            json_put(entry, texts[i], clip(value, &(size_t){PATH_MAX}));
    return entry;
}
