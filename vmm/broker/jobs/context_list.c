#include "broker/jobs/context_list.h"

#include "broker/sandbox.h"

json_t *context_describe(const struct context *context)
{
    return must(json_pack("{s:s, s:s, s:o}", "id", context->id, "language", context->language->name,
                          "cwd", json_text(context->folder)));
}

json_t *contexts_describe(const struct jobs *jobs)
{
    json_t *list = must(json_array());
    json_auto_t *others = must(json_array());
    for (const struct context *context = jobs->contexts; context; context = context->next)
        json_push(context->is_default ? list : others, context_describe(context));
    json_array_extend(list, others);
    return list;
}

static void on_finish(struct job *job, const struct part_done *done, json_t *answer)
{
    if (done && !done->failure)
        context_of_language(job->sandbox, language_find("javascript"));
    job->sandbox->jobs.knows_languages |= done != NULL;
    json_put(answer, "answer", contexts_describe(&job->sandbox->jobs));
}

struct job *contexts_open_discovery(struct sandbox *sandbox, const struct job_options *options)
{
    static const struct job_kind kind = {"file", "its output", .on_finish = on_finish};
    struct job *job = job_open(sandbox, &kind, options);
    job->options.timeout_ms = sandbox->resources.settings.start_timeout_ms;
    job->options.max_output = 0;
    return job;
}

void contexts_discover(struct job *job)
{
    const char *program = language_find("javascript")->runner[0];
    job_begin(job, json_pack("{s:s, s:s}", "action", "which", "path", program));
    job_execute_builtin(job, json_pack("[s, s]", "which", program));
}
