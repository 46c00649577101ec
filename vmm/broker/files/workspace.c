#include "broker/files/workspace.h"
#include "broker/result/explain.h"

#include <string.h>

#include "base/text.h"
#include "broker/files/collection.h"
#include "broker/files/inputs.h"

#define MAX_SHOWN 10

bool workspace_open(struct sandbox *sandbox, struct error *error)
{
    const struct sandbox_config *config = sandbox->config;
    struct selection *selection = &sandbox->workspace.selection;
    if (!config->workspace.folder)
        return true;
    if (!selection_open(selection, &config->workspace, error))
        return false;
    const struct inputs inputs = selection_inputs(selection);
    return inputs_check(&inputs, config->settings.disk, error);
}

struct taps {
    struct tracker *tracker;
    const struct tap *next;
};

static void on_sent(void *owner, const char *data, size_t size)
{
    const struct taps *taps = owner;
    tracker_add_sent(taps->tracker, data, size);
    tap_show(taps->next, data, size);
}

static json_t *list_withheld(const struct workspace *workspace)
{
    json_t *list = must(json_array()), *unused;
    const char *path;
    json_object_foreach (workspace->selection.withheld, path, unused)
        json_push(list, json_text(path));
    return list;
}

bool workspace_put(struct sandbox *sandbox, const struct tap *tap, struct error *error)
{
    struct workspace *workspace = &sandbox->workspace;
    if (!workspace->selection.settings)
        return true;
    json_auto_t *withheld = list_withheld(workspace);
    for (size_t i = 0; i < json_array_size(withheld); i++)
        sandbox_raise(sandbox, SOURCE_HOST, "task.input_withheld",
                      json_pack("{s:O}", "path", json_array_get(withheld, i)));
    struct inputs inputs = selection_inputs(&workspace->selection);
    struct taps taps = {&workspace->tracker, tap};
    inputs.tap = (struct tap){on_sent, &taps};
    return tracker_open(&workspace->tracker, &workspace->selection,
                        sandbox->recording.record.folder, error) &&
           inputs_put(&inputs, sandbox, error) && tracker_check(&workspace->tracker, error);
}

bool workspace_save(struct sandbox *sandbox, json_t *state, int *spool, struct error *error)
{
    struct tracker *tracker = &sandbox->workspace.tracker;
    *spool = tracker->selection ? tracker->spool : -1;
    if (!tracker->selection || !tracker_save(tracker, error))
        return !tracker->selection;
    json_put(state, "workspace",
             json_pack("{s:I, s:I}", "sent", json_count(tracker->sent_size), "size",
                       json_count(tracker->size)));
    return true;
}

bool workspace_reopen(struct sandbox *sandbox, struct error *error)
{
    const struct workspace_settings *settings = &sandbox->config->workspace;
    return !settings->folder || selection_open(&sandbox->workspace.selection, settings, error);
}

bool workspace_load(struct sandbox *sandbox, int spool, const json_t *saved, struct error *error)
{
    struct workspace *workspace = &sandbox->workspace;
    return !workspace->selection.settings || spool < 0 ||
           (tracker_open(&workspace->tracker, &workspace->selection,
                         sandbox->recording.record.folder, error) &&
            tracker_load(&workspace->tracker, spool, field_count(saved, "sent"),
                         field_count(saved, "size"), error));
}

struct workspace_collect {
    struct collection collection;
    struct workspace *workspace;
    bool in_entry, has_too_many;
    uint64_t entries, entry_left, bytes_left;
};

static bool on_entry(struct workspace_collect *collect, const struct packet *packet)
{
    struct workspace *workspace = collect->workspace;
    const struct tree_entry *entry = &packet->message.entry;
    const char *path = packet->data;
    if (!collection_take_path(&collect->collection, packet) || entry->kind >= TREE_KINDS ||
        entry->refusal >= REFUSALS || entry->size > collect->bytes_left ||
        collect->entries++ > TREE_MAX_ENTRIES)
        return false;
    collect->in_entry = true;
    collect->entry_left = entry->size;
    collect->bytes_left -= entry->size;
    if (entry->kind != TREE_REFUSED)
        return tracker_begin_entry(&workspace->tracker, entry, path);
    collect->has_too_many |= entry->refusal == REFUSED_TOO_MANY;
    if (!selection_passes_over(&workspace->selection, path))
        json_object_set_new_nocheck(workspace->left_behind, path, json_integer(entry->refusal));
    return true;
}

static bool on_message(void *owner, const struct packet *packet)
{
    struct workspace_collect *collect = owner;
    struct tracker *tracker = &collect->workspace->tracker;
    const struct message *message = &packet->message;
    if (message->type == MESSAGE_PROGRESS)
        return collection_take_progress(&collect->collection);
    if (!collect->in_entry)
        return message->type == MESSAGE_ENTRY && on_entry(collect, packet);
    if (message->type == MESSAGE_ENTRY_BYTES && packet->size <= collect->entry_left) {
        collect->entry_left -= packet->size;
        tracker_add_bytes(tracker, packet->data, packet->size);
        return true;
    }
    if (message->type != MESSAGE_ENTRY_END || collect->entry_left > 0)
        return false;
    collect->in_entry = false;
    tracker_end_entry(tracker, message->autorun);
    return !message->autorun.row || autorun_reason(message->autorun.row);
}

bool workspace_collect(struct sandbox *sandbox, struct error *error)
{
    struct workspace *workspace = &sandbox->workspace;
    struct tracker *tracker = &workspace->tracker;
    if (!tracker->selection)
        return true;
    tracker_restart(tracker);
    json_decref(workspace->left_behind);
    workspace->left_behind = must(json_object());

    uint64_t max_bytes = sandbox->resources.settings.disk;
    struct workspace_collect collect = {{sandbox, {.on_message = on_message, .owner = &collect}},
                                        workspace,
                                        .bytes_left = max_bytes};
    const struct message message = {MESSAGE_COLLECT,
                                    .collect.frame = {max_bytes, .as_changes = true}};
    if (!guest_send_text(sandbox, MESSAGE_OUT_PATH, workspace->selection.folder, error) ||
        !collection_run(&collect.collection, message, error))
        return false;
    if (collect.in_entry)
        return fail_as(error, ERROR_GUEST, "the guest's files stop in the middle of one");
    if (collect.has_too_many)
        return fail_as(error, ERROR_OUTPUT,
                       "more than %d files have changed, counting ignored ones, so no change was "
                       "kept: have the task remove what it has built or installed",
                       TREE_MAX_ENTRIES);
    if (!tracker_finish(tracker, error)) {
        if (error->code == ERROR_GUEST)
            sandbox_fail(sandbox, error);
        return false;
    }
    EACH_CHANGE (change, &tracker->set) {
        const struct tracked *file = tracker_find(tracker, change->path, strlen(change->path));
        if (file->autorun.row && change->after.mode)
            collection_report_autorun(&collect.collection, change->path, file->autorun);
    }
    return true;
}

/* NULL unless there are changes that may leave the sandbox. */
static const struct changeset *find_changes(const struct sandbox *sandbox)
{
    const struct changeset *set = &sandbox->workspace.tracker.set;
    return set->folder && !sandbox->withheld ? set : NULL;
}

void workspace_store(struct sandbox *sandbox)
{
    const struct changeset *set = find_changes(sandbox);
    if (set)
        changeset_store(set, &sandbox->recording.record);
}

void workspace_describe(const struct sandbox *sandbox, json_t *result)
{
    const struct changeset *set = find_changes(sandbox);
    json_put(result, "changes", set ? changeset_describe(set) : json_array());
    json_put(result, "withheld_inputs", list_withheld(&sandbox->workspace));
    json_t *refusals = set ? sandbox->workspace.left_behind : NULL, *refusal;
    const char *path;
    json_object_foreach (refusals, path, refusal)
        json_push(json_object_get(result, "refused_files"),
                  returned_file_describe(&(struct returned_file){
                      (char *)path, true, (enum refusal)json_integer_value(refusal)}));
}

void workspace_explain(const struct sandbox *sandbox, json_t *lines)
{
    const struct workspace *workspace = &sandbox->workspace;
    const struct changeset *set = find_changes(sandbox);
    const char *path;
    json_t *value;
    size_t count = 0;
    json_object_foreach (workspace->selection.withheld, path, value)
        if (count++ < MAX_SHOWN)
            explain_add(lines, "the credentials in '%.200s' were left out; --include sends them",
                        path);
    if (count > MAX_SHOWN)
        explain_add(lines, "so were those in %zu more files; --json lists them", count - MAX_SHOWN);
    if (!set)
        return;
    count = 0;
    json_object_foreach (workspace->left_behind, path, value)
        if (count++ < MAX_SHOWN)
            explain_add(lines, "'%.200s' was not returned: %s", path,
                        refusal_text((enum refusal)json_integer_value(value)));
    if (workspace->selection.ignore.failed)
        explain_add(lines,
                    "warning: git stopped answering, so ignored files may be among the changes");
    if (workspace->tracker.has_commits)
        explain_add(lines,
                    "the task's commits and branches are not kept, only the files as it left them");
    count = changeset_count(set);
    if (count > 0)
        explain_add(lines, "%zu file%s changed: see 'mvbox diff %s', and then 'mvbox apply %s'",
                    count, count == 1 ? "" : "s", sandbox->id, sandbox->id);
}

void workspace_close(struct workspace *workspace)
{
    tracker_close(&workspace->tracker);
    selection_close(&workspace->selection);
    json_decref(workspace->left_behind);
    workspace->left_behind = NULL;
}
