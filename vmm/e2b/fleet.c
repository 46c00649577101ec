#include "e2b/fleet.h"

#include <inttypes.h>
#include <string.h>

#include "audit/record_reader.h"
#include "base/text.h"
#include "e2b/environment.h"

#define MIN_CENSUS_MS 1000
#define CENSUS_SHARE 50 /* censuses take at most this fraction of the server's time */

static struct tenant *find_tenant(const struct fleet *fleet, const char *name)
{
    struct tenant *tenant = fleet->tenants;
    while (tenant && strcmp(tenant->name, name) != 0)
        tenant = tenant->next;
    return tenant;
}

static json_t *complete_terms(json_t *terms, const struct quota *quota)
{
    if (quota->policy)
        json_push(json_object_get(must(terms), "settings"),
                  json_pack("[s, O]", "policy", quota->policy));
    json_object_update_new(terms, json_pack("{s:O, s:b, s:b}", "tenant", quota->name, "apart",
                                            !quota->shares_pages, "served", true));
    return terms;
}

/* Measures what the records take now, since "mvbox audit prune" may have removed some. */
static void take_census(struct fleet *fleet)
{
    struct home home;
    struct error error;
    bool matters = false;
    int64_t began = now_ms();
    for (struct tenant *tenant = fleet->tenants; tenant; tenant = tenant->next)
        matters |= tenant->quota && tenant->quota->max_records != NO_LIMIT;
    json_auto_t *ids =
        home_open(&home, false, &error) && matters ? folder_names(home.records) : NULL;
    for (struct tenant *tenant = fleet->tenants; ids && tenant; tenant = tenant->next)
        tenant->record_bytes = 0;
    const char *id;
    json_t *unused;
    json_object_foreach (ids, id, unused) {
        autoreader struct record_reader stored = RECORD_READER_CLOSED;
        autolines struct lines lines = {record_reader_open(&stored, &home, id) ? stored.events
                                                                               : -1};
        struct tenant *tenant =
            lines_next(&lines) ? find_tenant(fleet, field_text(lines.event, "tenant")) : NULL;
        if (tenant && !stored.running && !fleet_find(fleet, tenant, id))
            tenant->record_bytes += folder_size(stored.folder, RECORD_UNIT);
    }
    home_close(&home);
    fleet->next_census = now_ms() + MAX(MIN_CENSUS_MS, CENSUS_SHARE * (now_ms() - began));
}

uint64_t fleet_record_bytes(const struct fleet *fleet, const struct tenant *tenant)
{
    uint64_t bytes = tenant->record_bytes;
    for (const struct box *box = fleet->boxes; box; box = box->next)
        bytes += box->tenant == tenant && !box->settled ? box->client.record_bytes : 0;
    return bytes;
}

static bool has_room_for_records(struct fleet *fleet, const struct tenant *tenant)
{
    uint64_t most = tenant->quota->max_records;
    if (fleet_record_bytes(fleet, tenant) >= most && now_ms() >= fleet->next_census)
        take_census(fleet);
    return fleet_record_bytes(fleet, tenant) < most;
}

/* This keeper has the whole environment, since only it can tell which secrets the policy names. It
 * hears no request and no guest. */
static bool rehearse(struct fleet *fleet, struct quota *quota, json_t *image, struct error *error)
{
    struct loop loop = {0};
    struct client client;
    json_t *terms = json_pack("{s:[[s, O]], s:b}", "settings", "image", image, "rehearse", true);
    bool sound = client_open(&client, &loop, fleet->mvbox, environ, complete_terms(terms, quota),
                             NULL, error);
    if (sound) {
        client_wait(&client);
        quota->sandbox_memory = MAX(quota->sandbox_memory, field_count(client.facts, "memory"));
        json_object_update(quota->variables, json_object_get(client.facts, "secrets"));
        sound = client.facts ||
                misused(error, "the tenant '%s' cannot run '%s': %s",
                        json_string_value(quota->name), json_string_value(image), client.reason);
    }
    client_close(&client);
    loop_free(&loop);
    return sound;
}

static bool check_quota(struct fleet *fleet, const struct config *config, struct quota *quota,
                        struct error *error)
{
    const char *name;
    json_t *image;
    void *next;
    /* Of the defaults, an installation may lack one, and a policy may name only one. */
    json_object_foreach_safe(quota->images, next, name, image)
    {
        if (rehearse(fleet, quota, image, error))
            continue;
        if (!quota->has_default_images || json_object_size(quota->images) == 1)
            return false;
        say("an image is left out: %s", error->message);
        json_object_del(quota->images, name);
    }
    return quota->sandbox_memory <= MIN(quota->max_memory, config->max_memory) ||
           misused(error,
                   "a sandbox of the tenant '%s' takes %s, which is more than max-memory: raise "
                   "that, or lower the policy's memory",
                   json_string_value(quota->name), SIZE_TEXT(quota->sandbox_memory));
}

bool fleet_configure(struct fleet *fleet, struct config *config, struct error *error)
{
    for (struct quota *quota = config->quotas; quota; quota = quota->next)
        if (!check_quota(fleet, config, quota, error))
            return false;
    fleet->config = config;
    for (struct tenant *tenant = fleet->tenants; tenant; tenant = tenant->next)
        tenant->quota = NULL;
    for (const struct quota *quota = config->quotas; quota; quota = quota->next) {
        struct tenant *tenant = find_tenant(fleet, json_string_value(quota->name));
        if (!tenant) {
            tenant = must(malloc(sizeof *tenant));
            *tenant = (struct tenant){fleet->tenants, must(strdup(json_string_value(quota->name)))};
            fleet->tenants = tenant;
        }
        tenant->quota = quota;
    }
    take_census(fleet);
    return true;
}

static bool has_room(const struct fleet *fleet, const struct tenant *tenant, struct error *error)
{
    const struct quota *quota = tenant->quota;
    if (tenant->sandboxes >= quota->max_sandboxes)
        return fail(error,
                    "the tenant has %" PRIu64 " sandboxes, which is its quota: kill one, or wait",
                    tenant->sandboxes);
    if (!range_within(tenant->memory, quota->sandbox_memory, quota->max_memory))
        return fail(error,
                    "the tenant's sandboxes have their quota of %s of memory: kill one, or wait",
                    SIZE_TEXT(quota->max_memory));
    if (fleet->sandboxes >= fleet->config->max_sandboxes)
        return fail(error, "the server runs as many sandboxes as it may: try again later");
    return range_within(fleet->memory, quota->sandbox_memory, fleet->config->max_memory) ||
           fail(error, "the server has no memory for another sandbox: try again later");
}

static void count(struct fleet *fleet, const struct box *box, int sign)
{
    fleet->sandboxes += (uint64_t)sign;
    fleet->memory += (uint64_t)sign * box->memory;
    box->tenant->sandboxes += (uint64_t)sign;
    box->tenant->memory += (uint64_t)sign * box->memory;
}

static void destroy(struct box *box)
{
    client_close(&box->client);
    json_decref(box->listing);
    free(box);
}

struct box *fleet_admit(struct fleet *fleet, struct tenant *tenant, json_t *terms,
                        const struct buffer *choices, enum problem *problem, struct error *error)
{
    json_auto_t *owned = must(terms);
    const struct quota *quota = tenant->quota;
    *problem = has_room_for_records(fleet, tenant) ? PROBLEM_BUSY : PROBLEM_NO_SPACE;
    if (*problem == PROBLEM_NO_SPACE)
        error_set(error, ERROR_HOST, 0,
                  "the tenant's records fill their quota of %s, and nothing runs without a record: "
                  "ask the operator to prune them",
                  SIZE_TEXT(quota->max_records));
    if (*problem == PROBLEM_NO_SPACE || !has_room(fleet, tenant, error)) {
        tenant->tallies[TALLY_REFUSED]++;
        return NULL;
    }
    struct box *box = must(malloc(sizeof *box));
    *box = (struct box){fleet->boxes, tenant, .memory = quota->sandbox_memory, .admitted = now_ms(),
                        .deadline = NEVER};
    json_put(owned, "memory", json_integer((json_int_t)box->memory));
    autofree char **variables = environment_select(quota->variables);
    if (!client_open(&box->client, fleet->loop, fleet->mvbox, variables,
                     complete_terms(json_incref(owned), quota), choices, error)) {
        *problem = error->code == ERROR_BUSY ? PROBLEM_BUSY : PROBLEM_INTERNAL;
        tenant->tallies[TALLY_FAILED]++;
        destroy(box);
        return NULL;
    }
    count(fleet, box, 1);
    return fleet->boxes = box;
}

struct box *fleet_find(const struct fleet *fleet, const struct tenant *tenant, const char *id)
{
    for (struct box *box = fleet->boxes; box; box = box->next)
        if (box->started && !box->settled && (!tenant || box->tenant == tenant) &&
            strcmp(box_id(box), id) == 0)
            return box;
    return NULL;
}

void fleet_end_all(struct fleet *fleet, const char *reason)
{
    for (struct box *box = fleet->boxes; box; box = box->next)
        client_end(&box->client, false, reason);
}

static void settle(struct fleet *fleet, struct box *box)
{
    struct tenant *tenant = box->tenant;
    const json_t *ending = box->client.ending;
    bool lost =
        !ending || field_is(ending, "status", "error") || field_is(ending, "status", "guest_fault");
    box->settled = true;
    count(fleet, box, -1);
    tenant->record_bytes += box->client.record_bytes;
    tenant->tallies[TALLY_FAILED] += !box->started;
    tenant->tallies[TALLY_LOST] += box->started && lost;
    if (lost)
        say("the sandbox %s%sof '%s' %s: %s", box_id(box), box->started ? " " : "", tenant->name,
            box->started ? "was lost" : "did not start", box->client.reason);
}

static void oversee(struct fleet *fleet, struct box *box)
{
    struct tenant *tenant = box->tenant;
    struct client *client = &box->client;
    if (client->facts && !box->started) {
        box->started = now_ms();
        box->deadline = box->started + (int64_t)box->lifetime_ms;
        tenant->tallies[TALLY_CREATED]++;
        tenant->tallies[TALLY_START_MS] += (uint64_t)(box->started - box->admitted);
    }
    tenant->tallies[TALLY_VIOLATIONS] += client->has_violation && !box->violation_counted;
    box->violation_counted = client->has_violation;
    if (client->state == CLIENT_ENDED && !box->settled)
        settle(fleet, box);
    if (!tenant->quota)
        client_end(client, false, "its tenant was removed");
    /* One that is starting is left to finish, since it may be building the snapshot. */
    if (client->state != CLIENT_READY || !tenant->quota)
        return;
    if (!box->claimed && box->users == 0)
        client_end(client, false, "its client left before it had started");
    else if (now_ms() >= box->deadline)
        client_end(client, true, "its time was up");
    else if (box->checked_bytes != client->record_bytes && !has_room_for_records(fleet, tenant))
        client_end(client, false, "its tenant's records filled their quota");
    box->checked_bytes = client->record_bytes;
}

int64_t fleet_tick(struct fleet *fleet)
{
    int64_t deadline = NEVER;
    for (struct box **place = &fleet->boxes, *box; (box = *place);) {
        oversee(fleet, box);
        if (box->settled && box->client.pid == 0 && box->users == 0) {
            *place = box->next;
            destroy(box);
            continue;
        }
        deadline = MIN(deadline, client_tick(&box->client));
        deadline = MIN(deadline, box->client.state == CLIENT_READY ? box->deadline : NEVER);
        place = &box->next;
    }
    return deadline;
}
