#include "audit/view/session_view.h"

#include "audit/judge/judge.h"

static const char *find_worst(const json_t *tasks)
{
    static const char *const verdicts[] = {"altered", "violation", "suspicious", "incomplete",
                                           "running"};
    for (size_t rank = 0; rank < COUNT(verdicts); rank++)
        for (size_t i = 0; i < json_array_size(tasks); i++)
            if (field_is(json_array_get(tasks, i), "verdict", verdicts[rank]))
                return verdicts[rank];
    return "clean";
}

bool session_view_read(struct session_view *session, const struct home *home, const json_t *rows,
                       const char *key_file, struct error *error)
{
    json_auto_t *findings = must(json_array());
    *session = (struct session_view){home, key_file, must(json_deep_copy(rows))};
    size_t index;
    json_t *task;
    json_array_foreach (session->tasks, index, task) {
        autoview struct record_view view = {0};
        if (!session_view_open(session, index, &view, error))
            return false;
        json_put(task, "verdict", json_text(record_view_verdict(&view)));
        for (size_t i = 0; i < json_array_size(view.findings); i++)
            json_put(json_array_get(view.findings, i), "id", json_text(field_text(task, "id")));
        json_array_extend(findings, view.findings);
    }
    session->findings = judge_sort_findings(findings);
    session->summary = must(json_pack(
        "{s:o, s:s, s:I}", "session", json_text(field_text(json_array_get(rows, 0), "session")),
        "verdict", find_worst(session->tasks), "tasks", (json_int_t)json_array_size(rows)));
    return true;
}

void session_view_free(struct session_view *session)
{
    json_decref(session->tasks);
    json_decref(session->findings);
    json_decref(session->summary);
}

bool session_view_open(const struct session_view *session, size_t index, struct record_view *view,
                       struct error *error)
{
    return record_view_read(view, session->home,
                            field_text(json_array_get(session->tasks, index), "id"),
                            session->key_file, error);
}
