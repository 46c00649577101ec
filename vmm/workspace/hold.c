#include "workspace/hold.h"

#include "base/text.h"
#include "workspace/credentials.h"
#include "workspace/paths.h"

#define LEADS_OUTSIDE "a link that leads outside the workspace"

uint32_t hold_find_linked_autorun(const struct selection *selection, const char *path)
{
    EACH_PREFIX (size, path) {
        json_t *links = json_object_getn(selection->aliases, path, size), *unused;
        const char *link;
        json_object_foreach (links, link, unused) {
            char alias[2 * TREE_MAX_PATH + 1];
            struct autorun_check check;
            snprintf(alias, sizeof alias, "%s%s", link, path + size);
            autorun_begin(&check, selection->folder, alias);
            if (check.row)
                return check.row;
        }
    }
    return 0;
}

/* Appends the path beneath the root that `target` names from the link `path`. A ".." counts only at
 * the start, because after a name, which may itself be a link, it could lead anywhere. */
static bool resolve(struct buffer *resolved, const char *path, char *target)
{
    const char *slash = strrchr(path, '/');
    buffer_append(resolved, path, slash ? (size_t)(slash - path) : 0);
    if (*target == '/')
        return false;
    bool climbing = true;
    for (char *name; (name = strsep(&target, "/"));) {
        if (strcmp(name, "..") == 0) {
            if (!climbing || resolved->size == 0)
                return false;
            slash = memrchr(path, '/', resolved->size);
            resolved->size = slash ? (size_t)(slash - path) : 0;
        } else if (*name && strcmp(name, ".") != 0) {
            buffer_append(resolved, "/", resolved->size > 0);
            buffer_append(resolved, name, strlen(name));
            climbing = false;
        }
    }
    buffer_append(resolved, "", 1);
    return true;
}

static const char *link_reason(const struct selection *selection, const char *path, char *target)
{
    autobuffer struct buffer resolved = {0};
    if (!resolve(&resolved, path, target))
        return LEADS_OUTSIDE;
    const char *end = buffer_data(&resolved);
    for (size_t size = 0; (size = path_find_link(selection->root, end, size));)
        if (!json_object_getn(selection->inner_links, end, size))
            return LEADS_OUTSIDE;
    if (path_is_gits(end) || credentials_named(end) || json_object_get(selection->withheld, end))
        return "a link to credentials, or to git's own files";
    /* With a link from ".vscode" to "docs", the editor would run "docs/tasks.json". */
    autofree char *folded = autorun_fold(path);
    return strstr(folded, "/.") || strstr(folded, "/hooks/")
               ? "a link in a place where tools look for their settings"
               : NULL;
}

const char *hold_reason(const struct selection *selection, const struct changeset *set,
                        const struct change *change)
{
    if (!change->before.mode && text_has_controls(change->path, strlen(change->path)))
        return "a name with a control character";
    if (json_object_get(selection->withheld, change->path))
        return "a file in the place of one that was left out as credentials";
    if (change->after.mode != MODE_LINK)
        return NULL;
    autofree char *target = text_copy(set->contents + change->after.offset, change->after.size);
    return link_reason(selection, change->path, target);
}
