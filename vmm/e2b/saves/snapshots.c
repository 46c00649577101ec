#include "e2b/saves/snapshots.h"

#include <string.h>

#include "e2b/saves/store.h"

/* E2B's ids and names may end with a tag, of which there is only the default one here. */
static bool is_called(const char *own, const char *name)
{
    size_t size = strlen(own);
    return size > 0 && strncmp(name, own, size) == 0 &&
           (!name[size] || strcmp(name + size, ":default") == 0);
}

json_t *snapshots_find(const struct tenant *tenant, const char *name)
{
    const char *id;
    json_t *snapshot;
    json_object_foreach (tenant->snapshots, id, snapshot)
        if (is_called(id, name) || is_called(snapshot_name(snapshot), name))
            return snapshot;
    return NULL;
}

json_t *snapshots_remove(struct sandboxes *sandboxes, struct tenant *tenant, const json_t *snapshot)
{
    json_auto_t *id = json_incref(json_object_get(snapshot, "id"));
    json_object_del(tenant->snapshots, json_string_value(id));
    return store_remove(sandboxes, tenant, json_string_value(id));
}

/* A server that was killed may have left both. Those are listed in no order, but with a time. */
void snapshots_add(struct sandboxes *sandboxes, struct tenant *tenant, json_t *snapshot)
{
    const json_t *other = snapshots_find(tenant, snapshot_name(snapshot));
    uint64_t saved = field_count(snapshot, "saved") ?: UINT64_MAX;
    json_put(tenant->snapshots, field_text(snapshot, "id"), json_incref(snapshot));
    if (other)
        snapshots_remove(sandboxes, tenant, field_count(other, "saved") > saved ? snapshot : other);
}

int64_t snapshots_tick(struct sandboxes *sandboxes)
{
    int64_t next = NEVER;
    for (struct tenant *tenant = sandboxes->tenants; tenant; tenant = tenant->next) {
        for (void *each = json_object_iter(tenant->snapshots); each;) {
            const json_t *snapshot = json_object_iter_value(each);
            int64_t expiry = store_time(1000 * field_count(snapshot, "expires"));
            each = json_object_iter_next(tenant->snapshots, each);
            next = MIN(next, expiry);
            if (now_ms() >= expiry)
                snapshots_remove(sandboxes, tenant, snapshot);
        }
    }
    return next;
}
