/* The handlers of the routes. For a route within a sandbox, the request has its `sandbox`. For
 * all but /health and /metrics, it has its `tenant`. */
#pragma once

#include "e2b/request.h"

#define ENVD_VERSION "0.6.4" /* the SDKs choose their features by it */

request_handler api_create, api_list, api_describe, api_connect, api_set_timeout, api_kill;
request_handler api_update_network;
request_handler records_verdict, records_events;
request_handler metrics_health, metrics_export;
request_handler code_execute, code_list_contexts, code_add_context, code_remove_context,
    code_restart_context;
request_handler process_start, process_connect, process_list, process_send_input,
    process_close_input, process_update, process_send_signal;
request_handler files_read, files_write, files_stat, files_list, files_make_folder, files_move,
    files_remove;
request_handler watch_stream, watch_create, watch_poll, watch_remove;
request_handler usage_list;

request_handler pause_sandbox, pause_fork, snapshots_create, snapshots_list, snapshots_delete;

#define NO_PAUSE_WITHOUT_MEMORY "a pause that drops the memory is not supported: keep the memory"

/* Returns the sandbox that the route names, running or paused, or refuses the request. */
struct sandbox *api_find(struct request *request);
struct sandbox *pause_find_running(struct request *request);

/* The request's "timeout", within what max-lifetime leaves to a sandbox of that age. */
uint64_t api_take_timeout(struct request *request, uint64_t age_ms);

json_t *api_describe_with_token(const struct request *request, const struct sandbox *sandbox);

/* Whether the request must wait for its sandbox to be paused or resumed. It begins a resume that
 * needs no client's word, and refuses other traffic to a paused sandbox. */
bool pause_holds_back(struct request *request);

/* Resumes a paused sandbox, and answers with it. */
void pause_resume(struct request *request, struct sandbox *sandbox, uint64_t lifetime_ms);

/* A poll that answers once the save in the request's `argument` has been removed. */
request_handler pause_await_removal;

/* The tenant's snapshot with this id or name, or NULL. */
json_t *snapshots_find(const struct tenant *tenant, const char *name);

/* The head of a call about a file. Refuses the request if the path is unfit. */
json_t *files_about(struct request *request, const char *action, const char *path);

/* Turns a broker's description of a file into E2B's. */
json_t *files_describe(const json_t *entry);

/* Refuses a request for a sandbox that is not running, and says why it ended if its tenant may
 * know. */
void records_explain(struct request *request, enum problem problem, const char *id);

/* Each of these returns a field of `object`, and refuses the request if the field has the wrong
 * type or size. A field that is refused, absent or null gives "", 0 or NULL. */
const char *take_text(struct request *request, const json_t *object, const char *key);
uint64_t take_count(struct request *request, const json_t *object, const char *key);
json_t *take_words(struct request *request, const json_t *object, const char *key);
/* An object of strings, whose keys could be the names of variables. */
json_t *take_pairs(struct request *request, const json_t *object, const char *key);

/* Refuses any user but the task's. */
void check_user(struct request *request, const char *name);
