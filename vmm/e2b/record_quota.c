#include "e2b/record_quota.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "audit/lines.h"
#include "audit/record_reader.h"

#define MIN_RECOUNT_INTERVAL_MS 1000
#define RECOUNT_SHARE 50 /* recounts take at most this fraction of the server's time */
#define MIN_ALLOWANCE MIB

uint64_t record_quota_used(const struct sandboxes *sandboxes, const struct tenant *tenant)
{
    uint64_t bytes = tenant->record_bytes;
    for (const struct sandbox *sandbox = sandboxes->newest; sandbox; sandbox = sandbox->next)
        if (sandbox->tenant == tenant && (!sandbox->released || sandbox->phase != PHASE_AWAKE))
            bytes += sandbox->phase >= PHASE_PAUSED ? sandbox->paused_record_bytes
                                                    : sandbox->client.record_bytes;
    return bytes;
}

void record_quota_open(struct sandboxes *sandboxes)
{
    int cache = sandboxes->recount.cache =
        openat(sandboxes->home.folder, HOME_USAGE,
               O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    autolines struct lines lines = {cache};
    lines_next(&lines);
    for (struct tenant *tenant = sandboxes->tenants; tenant; tenant = tenant->next) {
        tenant->is_counted = json_is_integer(json_object_get(lines.event, tenant->name));
        tenant->record_bytes = field_count(lines.event, tenant->name);
    }
}

/* Only the file's first line counts. A write that fails costs the next server some waiting. */
static void save_totals(const struct sandboxes *sandboxes)
{
    json_t *totals = must(json_object());
    for (const struct tenant *tenant = sandboxes->tenants; tenant; tenant = tenant->next)
        if (tenant->is_counted)
            json_object_set_new(totals, tenant->name,
                                json_integer(json_count(tenant->record_bytes)));
    lseek(sandboxes->recount.cache, 0, SEEK_SET);
    json_write_line(sandboxes->recount.cache, totals);
}

static void close_listing(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

#define autolisting __attribute__((cleanup(close_listing)))

static DIR *open_listing(int folder)
{
    autoclose int fd = folder_open(folder, ".", false);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing)
        take_fd(&fd);
    return listing;
}

/* A folder can have any number of entries, so the fiber may pause before each. */
static const char *next_name(DIR *listing)
{
    for (const struct dirent *entry; (entry = readdir(listing));) {
        fiber_yield();
        if (record_name_is_valid(entry->d_name))
            return entry->d_name;
    }
    return NULL;
}

/* These two fail if the server is out of descriptors, rather than count too little. */
static bool count_record(struct sandboxes *sandboxes, const char *id)
{
    autoreader struct record_reader reader = RECORD_READER_CLOSED;
    if (!record_reader_open(&reader, &sandboxes->home, id))
        return errno != EMFILE && errno != ENFILE;
    autolines struct lines lines = {reader.events};
    struct tenant *tenant =
        lines_next(&lines) ? sandboxes_find_tenant(sandboxes, field_text(lines.event, "tenant"))
                           : NULL;
    if (!tenant || reader.running || sandboxes_find(sandboxes, tenant, id) ||
        json_object_get(sandboxes->recount.ended, id))
        return true;
    autolisting DIR *files = open_listing(reader.folder);
    struct stat status;
    for (const char *name; files && (name = next_name(files));)
        if (fstatat(reader.folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            tenant->recounted_bytes += align_up((uint64_t)status.st_size, RECORD_UNIT);
    return files;
}

static bool count_records(struct sandboxes *sandboxes)
{
    autolisting DIR *records = open_listing(sandboxes->home.records);
    for (const char *id; records && (id = next_name(records));)
        if (!count_record(sandboxes, id))
            return false;
    return records;
}

static void run_recount(void *argument)
{
    struct sandboxes *sandboxes = argument;
    struct recount *recount = &sandboxes->recount;
    /* A tenant that a reload adds during the pass comes before this one, and is left out. */
    struct tenant *first = sandboxes->tenants;
    int64_t began = now_ms();
    recount->ended = must(json_object());
    for (struct tenant *tenant = first; tenant; tenant = tenant->next)
        tenant->recounted_bytes = 0;
    bool is_whole = count_records(sandboxes);
    for (struct tenant *tenant = first; tenant; tenant = tenant->next) {
        tenant->record_bytes =
            is_whole ? tenant->recounted_bytes : MAX(tenant->record_bytes, tenant->recounted_bytes);
        tenant->is_counted = true;
    }
    save_totals(sandboxes);
    json_decref(recount->ended);
    recount->ended = NULL;
    recount->is_wanted = false;
    recount->not_before =
        now_ms() + MAX(MIN_RECOUNT_INTERVAL_MS, RECOUNT_SHARE * (now_ms() - began));
}

bool record_quota_is_pending(struct sandboxes *sandboxes, const struct tenant *tenant)
{
    struct recount *recount = &sandboxes->recount;
    uint64_t quota = tenant->limits.max_records;
    if (quota == NO_LIMIT || (tenant->is_counted && record_quota_used(sandboxes, tenant) < quota))
        return false;
    recount->is_wanted |= !tenant->is_counted || now_ms() >= recount->not_before;
    return recount->is_wanted;
}

/* When a tenant's quota fills, the running sandbox with the largest record is taken for the cause,
 * and may not grow. The others did no wrong, but they need a bound too: each may add its share of
 * the quota. */
static void set_record_limits(struct sandboxes *sandboxes, const struct tenant *tenant)
{
    const struct tenant_limits *limits = &tenant->limits;
    uint64_t allowance =
        MIN(limits->max_records, MAX(limits->max_records / limits->max_sandboxes, MIN_ALLOWANCE));
    struct sandbox *largest = NULL;
    for (struct sandbox *sandbox = sandboxes->newest; sandbox; sandbox = sandbox->next) {
        if (sandbox->tenant != tenant || sandbox->released)
            continue;
        sandbox->record_limit = sandbox->client.record_bytes + allowance;
        if (!largest || sandbox->client.record_bytes > largest->client.record_bytes)
            largest = sandbox;
    }
    if (largest)
        largest->record_limit = 0;
}

bool record_quota_is_exceeded(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    uint64_t bytes = sandbox->client.record_bytes;
    if (sandbox->tenant->is_full && bytes != sandbox->checked_bytes &&
        bytes > sandbox->record_limit)
        return !record_quota_is_pending(sandboxes, sandbox->tenant);
    sandbox->checked_bytes = bytes;
    return false;
}

void record_quota_release(struct sandboxes *sandboxes, const struct sandbox *sandbox)
{
    sandbox->tenant->record_bytes += sandbox->client.record_bytes;
    sandbox->tenant->recounted_bytes += sandbox->client.record_bytes;
    json_object_set_new(sandboxes->recount.ended, sandbox_id(sandbox), json_null());
    save_totals(sandboxes);
}

bool record_quota_tick(struct sandboxes *sandboxes)
{
    struct recount *recount = &sandboxes->recount;
    bool was_wanted = recount->is_wanted;
    if (was_wanted)
        fiber_run(&recount->fiber, run_recount, sandboxes);
    for (struct tenant *tenant = sandboxes->tenants; tenant; tenant = tenant->next) {
        bool is_full = tenant->limits.name && tenant->sandboxes > 0 &&
                       record_quota_used(sandboxes, tenant) >= tenant->limits.max_records;
        if (is_full && !tenant->is_full)
            set_record_limits(sandboxes, tenant);
        tenant->is_full = is_full;
    }
    return was_wanted;
}
