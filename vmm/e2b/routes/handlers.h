/* The handlers of the routes. For a route within a sandbox, the request has its `sandbox`. For
 * all but /health and /metrics, it has its `tenant`. */
#pragma once

#include "e2b/request.h"

#define ENVD_VERSION "0.6.4" /* the SDKs choose their features by it */

request_handler api_create, api_list, api_describe, api_set_timeout, api_kill, api_update_network;
request_handler pause_sandbox, pause_connect, fork_sandbox;
request_handler templates_create, templates_list, templates_delete;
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

/* Returns the sandbox that the route names, running or paused, or refuses the request. */
struct sandbox *api_find(struct request *request);
struct sandbox *pause_find_running(struct request *request);

/* The request's "timeout", within what max-lifetime leaves to a sandbox of that age. */
uint64_t api_take_timeout(struct request *request, uint64_t age_ms);

json_t *api_describe_time(int64_t monotonic_ms);
const char *api_state_of(const struct sandbox *sandbox);
json_t *api_describe_sandbox(const struct server *server, const struct sandbox *sandbox);
json_t *api_describe_with_token(const struct request *request, const struct sandbox *sandbox);

/* Whether the request must wait for its sandbox to be paused or resumed. It begins a resume that
 * needs no client's word, and refuses other traffic to a paused sandbox. */
bool pause_holds_back(struct request *request);

/* Refuses a request whose field `key` asks to save or resume the files without the memory. */
void pause_check_memory(struct request *request, const char *key);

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

/* The hosts that a request leaves open, as a new reference; NULL for all of the policy's. */
json_t *take_hosts(struct request *request, const json_t *network);

/* How many items a page of a list may have, by the query's "limit". */
size_t take_page_size(struct request *request);

/* Refuses any user but the task's. */
void check_user(struct request *request, const char *name);
