/* The route of E2B's API that lists a tenant's sandboxes. */
#include <fnmatch.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <string.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "e2b/routes/handlers.h"

/* The filter is itself a query string, whose names and values the SDKs encode twice. */
static bool has_metadata(const struct sandbox *sandbox, const char *filter)
{
    autofree char *copy = text_copy(filter, SIZE_MAX);
    for (char *rest = copy, *pair; *filter && (pair = strsep(&rest, "&"));) {
        char *parts[] = {strsep(&pair, "="), pair};
        if (!parts[1])
            return false;
        for (size_t i = 0; i < COUNT(parts); i++) {
            for (char *plus = parts[i]; (plus = strchr(plus, '+'));)
                *plus = ' ';
            MHD_http_unescape(parts[i]);
            MHD_http_unescape(parts[i]);
        }
        const char *value = json_string_value(
            json_object_get(json_object_get(sandbox->listing, "metadata"), parts[0]));
        if (!value || strcmp(value, parts[1]) != 0)
            return false;
    }
    return true;
}

/* Lists are sorted by this key, which never changes. A page's token is its last sandbox's key. */
static void place_of(const struct sandbox *sandbox, char place[MAX_ARGUMENT])
{
    snprintf(place, MAX_ARGUMENT, "%016" PRIx64 "%s", (uint64_t)sandbox->started + INT64_MAX,
             sandbox_id(sandbox));
}

static int compare_places(const void *a, const void *b, void *ascending)
{
    char first[MAX_ARGUMENT], second[MAX_ARGUMENT];
    place_of(*(struct sandbox *const *)a, first);
    place_of(*(struct sandbox *const *)b, second);
    return *(bool *)ascending ? strcmp(first, second) : strcmp(second, first);
}

static bool is_listed(struct request *request, const struct sandbox *sandbox, int64_t since)
{
    const char *state = request_query(request, "state"),
               *template = request_query(request, "template");
    json_auto_t *started = api_describe_time(sandbox->started);
    return (!*state || strstr(state, api_state_of(sandbox))) &&
           (!*template || field_is(sandbox->listing, "templateID", template)) &&
           timestamp_of(json_string_value(started)) >= since &&
           has_metadata(sandbox, request_query(request, "metadata"));
}

static bool parse_since(const char *text, int64_t *since)
{
    /* Python writes UTC as an offset. */
    const char *offset = strstr(text, "+00:00");
    autofree char *plain = text_copy(text, offset ? (size_t)(offset - text) : strlen(text));
    return !*text || timestamp_parse(plain, since);
}

static bool is_empty_or(struct request *request, const char *name, const char *pattern)
{
    const char *value = request_query(request, name);
    return !*value || fnmatch(pattern, value, FNM_EXTMATCH) == 0;
}

void api_list(struct request *request)
{
    const struct sandboxes *sandboxes = &request->server->sandboxes;
    const char *after = request_query(request, "nextToken");
    bool ascending = strcmp(request_query(request, "order"), "asc") == 0;
    size_t most = take_page_size(request);
    int64_t since = 0;
    if (!parse_since(request_query(request, "startedAfter"), &since)) {
        reply_problem(request, PROBLEM_INVALID, "'startedAfter' must be a time in UTC");
        return;
    }
    if (!is_empty_or(request, "order", "@(asc|desc)") ||
        !is_empty_or(request, "state", "@(running|paused)?(,running|,paused)")) {
        reply_problem(request, PROBLEM_INVALID,
                      "'order' must be asc or desc, and 'state' running, paused or both");
        return;
    }
    autobuffer struct buffer all = {0};
    char place[MAX_ARGUMENT];
    for (struct sandbox *sandbox = sandboxes->newest; sandbox; sandbox = sandbox->next) {
        if (sandbox->tenant != request->tenant || !sandbox->started ||
            (sandbox->client.state != CLIENT_READY && sandbox->phase == PHASE_AWAKE))
            continue;
        place_of(sandbox, place);
        bool follows = ascending ? strcmp(place, after) > 0 : strcmp(place, after) < 0;
        if ((!*after || follows) && is_listed(request, sandbox, since))
            buffer_append(&all, &sandbox, sizeof(struct sandbox *));
    }
    struct sandbox **found = (struct sandbox **)buffer_data(&all);
    size_t count = all.size / sizeof(struct sandbox *);
    qsort_r(found, count, sizeof(struct sandbox *), compare_places, &ascending);
    json_t *page = must(json_array());
    for (size_t i = 0; i < MIN(count, most); i++) {
        json_push(page, api_describe_sandbox(request->server, found[i]));
        place_of(found[i], place);
    }
    bool has_more = count > json_array_size(page);
    reply_json(request, 200, page);
    if (has_more)
        reply_header(request, "X-Next-Token", place);
}
