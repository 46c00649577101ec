/* mvbox diff and mvbox apply. */
#include <string.h>

#include "audit/record_list.h"
#include "audit/record_reader.h"
#include "audit/verify.h"
#include "base/text.h"
#include "cli/commands.h"
#include "workspace/apply.h"
#include "workspace/patch.h"

#define autochangeset __attribute__((cleanup(changeset_free)))

/* The record lists the file of changes with its digest, so checking the record checks them too. */
static bool load(const char *operand, struct changeset *set, struct error *error)
{
    __attribute__((cleanup(home_close))) struct home home;
    if (!home_open(&home, false, error))
        return false;
    autofree char *name = record_list_resolve(&home, operand, error);
    if (!name)
        return false;
    autoverifier struct verifier verifier;
    struct verification found;
    if (!verifier_open(&verifier, &home, NULL, name, LEDGER_LOOK_UP, error) ||
        !verifier_check(&verifier, name, &found, error))
        return false;
    if (found.integrity == INTEGRITY_RUNNING || found.integrity == INTEGRITY_PAUSED)
        return fail_as(error, ERROR_INPUT, "'%s' is still running: its changes come when it ends",
                       name);
    if (found.integrity != INTEGRITY_INTACT)
        return fail_as(error, ERROR_INPUT, "cannot use the record '%s' (%s): %s", name,
                       integrity_name(found.integrity), found.reason);
    autoreader struct record_reader reader = RECORD_READER_CLOSED;
    return (record_reader_open(&reader, &home, name) || record_reader_fail(name, error)) &&
           changeset_load(set, reader.folder, name, error);
}

int command_diff(struct options *options)
{
    autochangeset struct changeset set = {0};
    autobuffer struct buffer text = {0};
    struct error error;
    enum patch_form form = isatty(STDOUT_FILENO) ? PATCH_READABLE : PATCH_EXACT;
    bool valid = !options->json || !options->review.stat ||
                 misused(&error, "give either --stat or --json, not both");
    if (!valid || !load(options->line.operands[0], &set, &error))
        return command_fail(&error);
    if (options->json) {
        json_auto_t *list = changeset_describe(&set);
        json_append(&text, list, JSON_ENSURE_ASCII);
        buffer_append(&text, "\n", 1);
    } else if (!patch_make(&set, options->review.stat ? PATCH_STAT : form, &text, &error)) {
        return command_fail(&error);
    }
    fwrite(buffer_data(&text), 1, text.size, stdout);
    fflush(stdout);
    EACH_CHANGE (change, &set)
        if (change->held && !options->json)
            log_line("apply will hold back '%.1000s': %s", change->path, change->held);
    return EXIT_SUCCESS;
}

static const char *without_dot(const char *path)
{
    return strncmp(path, "./", 2) == 0 ? path + 2 : path;
}

/* Whether the change is the file, or lies in the folder, that the user has named. */
static bool lies_in(const struct change *change, const char *named)
{
    return strcmp(named, ".") == 0 || strcmp(named, "./") == 0 ||
           text_is_within(change->path, without_dot(named));
}

static bool is_named(const struct change *change, const char *named)
{
    return strcmp(change->path, without_dot(named)) == 0;
}

static bool check_name(const struct changeset *set, const char *named,
                       bool (*matches)(const struct change *, const char *), struct error *error)
{
    EACH_CHANGE (change, set)
        if (matches(change, named))
            return true;
    return misused(error, "'%s' is not among the changes: name a file as 'mvbox diff' does", named);
}

/* Leaves in `set` only the changes to apply, and names those that are held back. */
static bool choose(struct changeset *set, char *const *paths, json_t *trusted, struct error *error)
{
    const char *named;
    json_t *unused;
    for (char *const *path = paths; *path; path++)
        if (!check_name(set, *path, lies_in, error))
            return false;
    json_object_foreach (trusted, named, unused)
        if (!check_name(set, named, is_named, error))
            return false;

    struct buffer chosen = {0};
    EACH_CHANGE (change, set) {
        bool is_wanted = !*paths, is_trusted = false;
        for (char *const *path = paths; *path; path++)
            is_wanted |= lies_in(change, *path);
        json_object_foreach (trusted, named, unused)
            is_trusted |= is_named(change, named);
        if (is_trusted || (is_wanted && !change->held))
            buffer_append(&chosen, change, sizeof *change);
        else if (is_wanted)
            log_line("held back '%.1000s': %s; read it, and name it with --trust to apply it",
                     change->path, change->held);
    }
    buffer_free(&set->changes);
    set->changes = chosen;
    return true;
}

int command_apply(struct options *options)
{
    char *const *operands = options->line.operands;
    autochangeset struct changeset set = {0};
    struct error error;
    size_t applied;
    if (!load(operands[0], &set, &error) ||
        !choose(&set, operands + 1, options->review.trusted, &error) ||
        !apply_changes(&set, &applied, &error))
        return command_fail(&error);
    log_line("applied %zu change%s to '%s'", applied, applied == 1 ? "" : "s", set.folder);
    return EXIT_SUCCESS;
}
