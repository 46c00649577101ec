#include "e2b/saves/store.h"

#include <string.h>
#include <time.h>

#include "base/text.h"
#include "base/timestamp.h"

/* The saves of one drain expire together, and must not each get a broker at once. */
#define MAX_REMOVERS 4
#define EXPIRY_MARGIN 2 /* in seconds, since the broker rounds the time up */

struct removal {
    struct removal *next;
    struct tenant *tenant;
    json_t *request, *outcome;
    struct client client;
    bool has_begun;
};

uint64_t store_expiry(const struct sandbox *sandbox)
{
    return (uint64_t)time(NULL) + field_count(sandbox->info, "expiry_ms") / 1000 + EXPIRY_MARGIN;
}

int64_t store_time(uint64_t calendar_ms)
{
    return (int64_t)MIN(calendar_ms, INT64_MAX / 2) - timestamp_now() / 1000 + now_ms();
}

/* Any of the tenant's profiles will do. A failure becomes the client's reason. */
static void ask(struct sandboxes *sandboxes, const struct tenant *tenant, struct client *client,
                const json_t *request)
{
    const json_t *profile = json_object_iter_value(json_object_iter(tenant->limits.templates));
    struct error error = {.message = "the tenant has no template, or was removed"};
    autobuffer struct buffer text = {0};
    json_append(&text, request, 0);
    if (!profile || !client_open(client, sandboxes->loop, sandboxes->launcher,
                                 (uint32_t)json_integer_value(profile), &text, &error))
        snprintf(client->reason, sizeof client->reason, "%.300s", error.message);
}

json_t *store_list(struct sandboxes *sandboxes, const struct tenant *tenant, struct error *error)
{
    __attribute__((cleanup(client_close))) struct client client = {0};
    json_auto_t *request = must(json_pack("{s:b}", "saves", true));
    ask(sandboxes, tenant, &client, request);
    client_wait(&client);
    if (!client.saves)
        error_set(error, ERROR_HOST, 0, "%s", client.reason);
    return json_incref(client.saves);
}

json_t *store_remove(struct sandboxes *sandboxes, struct tenant *tenant, const char *save)
{
    struct removal **place = &sandboxes->removals, *removal = must(malloc(sizeof *removal));
    *removal = (struct removal){NULL, tenant, must(json_pack("{s:s}", "discard", save)),
                                must(json_object())};
    while (*place)
        place = &(*place)->next;
    return (*place = removal)->outcome;
}

static void finish(struct removal *removal)
{
    if (!removal->client.saves) {
        log_line("cannot remove the save %s: %s", field_text(removal->request, "discard"),
                 removal->client.reason);
        json_put(removal->outcome, "refusal",
                 refusal_make(PROBLEM_INTERNAL, "the save was not removed from the disk: %s",
                              removal->client.reason));
    }
    json_put(removal->outcome, "done", json_true());
    client_close(&removal->client);
    json_decref(removal->request);
    json_decref(removal->outcome);
    free(removal);
}

int64_t store_tick(struct sandboxes *sandboxes)
{
    int64_t next = NEVER;
    size_t running = 0;
    for (struct removal **place = &sandboxes->removals, *removal;
         (removal = *place) && running < MAX_REMOVERS;) {
        if (!removal->has_begun)
            ask(sandboxes, removal->tenant, &removal->client, removal->request);
        removal->has_begun = true;
        if (removal->client.pid) {
            running++;
            place = &removal->next;
        } else {
            *place = removal->next;
            finish(removal);
            next = 0;
        }
    }
    return next;
}
