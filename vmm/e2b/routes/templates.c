/* The routes of E2B's API that make, list and remove snapshots, which are a tenant's own
 * templates. */
#include <string.h>

#include "e2b/routes/handlers.h"
#include "e2b/saves/copies.h"
#include "e2b/saves/snapshots.h"

#define MAX_NAME 63
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

static json_t *describe(const json_t *snapshot)
{
    return must(json_pack(*snapshot_name(snapshot) ? "{s:s, s:[s]}" : "{s:s, s:[]}", "snapshotID",
                          field_text(snapshot, "id"), "names", snapshot_name(snapshot)));
}

static void reply_with_snapshot(struct request *request)
{
    reply_json(request, 201, describe(json_object_get(request->state, "snapshot")));
}

void templates_create(struct request *request)
{
    const struct tenant *tenant = request->tenant;
    const char *name = take_text(request, request->json, "name");
    pause_check_memory(request, "memory");
    if (strlen(name) > MAX_NAME || name[strspn(name, NAME_CHARACTERS)])
        reply_problem(request, PROBLEM_INVALID,
                      "a snapshot's name has up to %d letters, digits, _ and -", MAX_NAME);
    if (json_object_get(tenant->limits.templates, name) || json_object_get(tenant->snapshots, name))
        reply_problem(request, PROBLEM_EXISTS,
                      "the tenant has a template '%s': choose another name", name);
    struct sandbox *sandbox = pause_find_running(request);
    if (sandbox)
        request_await(request, copies_snapshot(&request->server->sandboxes, sandbox, name),
                      reply_with_snapshot);
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void templates_list(struct request *request)
{
    json_t *snapshots = request->tenant->snapshots, *snapshot;
    const char *name = request_query(request, "name"), *after = request_query(request, "nextToken");
    const char *sandbox = request_query(request, "sandboxID"), *id;
    const json_t *named = snapshots_find(request->tenant, name);
    size_t most = take_page_size(request), count = 0;
    autofree const char **ids = must(calloc(json_object_size(snapshots) + 1, sizeof *ids));
    json_object_foreach (snapshots, id, snapshot)
        if (strcmp(id, after) > 0 && (!*name || snapshot == named) &&
            (!*sandbox || field_is(snapshot, "sandbox", sandbox)))
            ids[count++] = id;
    qsort(ids, count, sizeof *ids, compare_ids);
    json_t *page = must(json_array());
    char last[MAX_ARGUMENT] = "";
    for (size_t i = 0; i < MIN(count, most); i++) {
        json_push(page, describe(json_object_get(snapshots, ids[i])));
        snprintf(last, sizeof last, "%s", i + 1 < count ? ids[i] : "");
    }
    reply_json(request, 200, page);
    if (*last)
        reply_header(request, "X-Next-Token", last);
}

void templates_delete(struct request *request)
{
    struct tenant *tenant = request->tenant;
    const json_t *snapshot = snapshots_find(tenant, request->argument);
    if (snapshot)
        request_await(request, snapshots_remove(&request->server->sandboxes, tenant, snapshot),
                      reply_with_nothing);
    else
        reply_problem(request, PROBLEM_NOT_FOUND, "there is no snapshot '%s'", request->argument);
}
