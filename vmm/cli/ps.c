/* mvbox ps and mvbox kill. */
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "broker/registry.h"
#include "broker/result/result_json.h"
#include "broker/save/saved.h"
#include "cli/commands.h"
#include "cli/pause.h"

static json_t *describe(const struct listing *listing)
{
    return json_pack("{s:s, s:s, s:i, s:I, s:I, s:o, s:I, s:I, s:o, s:o?, s:o?, s:o?}", "id",
                     listing->id, "state", listing->pid ? "running" : "paused", "pid", listing->pid,
                     "uid", (json_int_t)listing->uid, "started", (json_int_t)listing->started,
                     "image", json_text(listing->image), "cpus", (json_int_t)listing->cpus,
                     "memory_bytes", (json_int_t)listing->memory, "command",
                     json_text(listing->command), "tenant",
                     *listing->tenant ? json_text(listing->tenant) : NULL, "name",
                     *listing->name ? json_text(listing->name) : NULL, "verdict",
                     *listing->verdict ? json_text(listing->verdict) : NULL);
}

static void print_row(const struct listing *listing)
{
    autobuffer struct buffer image = {0};
    autobuffer struct buffer command = {0};
    autobuffer struct buffer tenant = {0};
    text_escape(&tenant, *listing->tenant ? listing->tenant : "-", MAX(strlen(listing->tenant), 1));
    autobuffer struct buffer name = {0};
    text_escape(&name, *listing->name ? listing->name : "-", MAX(strlen(listing->name), 1));
    text_escape(&image, listing->image, strlen(listing->image));
    text_escape(&command, listing->command, strlen(listing->command));
    uint64_t age = (uint64_t)time(NULL) - (uint64_t)listing->started;
    printf("%-16s %8d %6" PRIu64 "s  %-10.*s %4u %9s  %-10.*s %-12.*s %.*s\n", listing->id,
           listing->pid, age, (int)tenant.size, buffer_data(&tenant), listing->cpus,
           SIZE_TEXT(listing->memory), (int)image.size, buffer_data(&image), (int)name.size,
           buffer_data(&name), (int)command.size, buffer_data(&command));
}

/* Lists the sandboxes that pass the filter. The caller frees *listings. */
static bool list(const struct filter *filter, struct listing **listings, size_t *count,
                 struct error *error)
{
    struct buffer both = {0};
    if (!registry_list(&both, error))
        return false;
    if (!paused_list(&both, error))
        log_line("warning: %s", error->message);
    *listings = (struct listing *)both.memory;
    *count = 0;
    for (size_t i = 0; i < both.size / sizeof **listings; i++)
        if (filter_allows(filter->tenants, (*listings)[i].tenant))
            (*listings)[(*count)++] = (*listings)[i];
    return true;
}

int command_ps(struct options *options)
{
    autofree struct listing *listings = NULL;
    size_t count;
    struct error error;
    if (!list(&options->filter, &listings, &count, &error))
        return command_fail(&error);

    if (options->json) {
        json_t *all = json_array();
        for (size_t i = 0; i < count; i++)
            json_push(all, describe(&listings[i]));
        return json_write_line(STDOUT_FILENO, all) ? EXIT_SUCCESS : EXIT_ERROR;
    }
    printf("%-16s %8s %7s  %-10s %4s %9s  %-10s %-12s %s\n", "ID", "PID", "AGE", "TENANT", "CPUS",
           "MEMORY", "IMAGE", "NAME", "COMMAND");
    for (size_t i = 0; i < count; i++)
        print_row(&listings[i]);
    return EXIT_SUCCESS;
}

static bool end(const char *selector)
{
    struct error error;
    struct listing listing;
    bool is_paused;
    if (sandbox_select(selector, &listing, &is_paused, &error) &&
        (is_paused
             ? saved_discard(listing.id, "it was ended by 'mvbox kill' while it was paused", &error)
             : registry_kill(listing.id, &error)))
        return true;
    log_line("%s", error.message);
    return false;
}

/* Ends those of `ids` that pass the filter; with no ids, all sandboxes that do. */
static bool end_selected(const struct filter *filter, char **ids)
{
    autofree struct listing *listings = NULL;
    size_t count;
    struct error error;
    if (!list(filter, &listings, &count, &error)) {
        log_line("%s", error.message);
        return false;
    }
    bool ended = true;
    for (size_t i = 0; !*ids && i < count; i++)
        ended &= end(listings[i].id);
    for (; *ids; ids++) {
        size_t i = 0;
        while (i < count && strcmp(listings[i].id, *ids) != 0)
            i++;
        if (i == count)
            log_line("the tenant has no sandbox '%s': 'mvbox ps' lists those that run", *ids);
        ended &= i < count && end(*ids);
    }
    return ended;
}

int command_kill(struct options *options)
{
    char **ids = options->line.operands;
    if (options->filter.tenants)
        return end_selected(&options->filter, ids) ? EXIT_SUCCESS : EXIT_ERROR;
    bool ended = *ids;
    if (!*ids)
        log_line("name a sandbox, as 'mvbox ps' lists it, or give --tenant NAME");
    for (; *ids; ids++)
        ended &= end(*ids);
    return ended ? EXIT_SUCCESS : EXIT_ERROR;
}
