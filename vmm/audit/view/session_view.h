/* The records of a session, such as one conversation with an agent. A session may have any number
 * of them, so only one at a time is in memory. */
#pragma once

#include "audit/view/record_view.h"

struct session_view {
    const struct home *home;
    const char *key_file;
    json_t *tasks;    /* their summaries, oldest first, with the verdicts of their views */
    json_t *findings; /* those of all their views, the gravest first, each with its task's "id" */
    json_t *summary;  /* "session", "verdict" (the worst), and the number of "tasks" */
};

/* `rows` are from record_list(). Call session_view_free() in any case. */
bool session_view_read(struct session_view *session, const struct home *home, const json_t *rows,
                       const char *key_file, struct error *error);
void session_view_free(struct session_view *session);
#define autosession __attribute__((cleanup(session_view_free)))

/* Reads the task at this index into `view`, which is to be freed in any case. */
bool session_view_open(const struct session_view *session, size_t index, struct record_view *view,
                       struct error *error);

/* In timeline.c and report.c. */
bool timeline_write_session(const struct session_view *session, enum timeline_detail detail,
                            FILE *out, struct error *error);
bool report_write_session(const struct session_view *session, FILE *out, struct error *error);
