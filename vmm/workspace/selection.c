#include "workspace/selection.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "base/file/io.h"
#include "base/text.h"
#include "workspace/credentials.h"
#include "workspace/paths.h"

/* A glob with no slash before its end matches at any depth, as in .gitignore. */
static bool glob_matches(const char *glob, const char *path, int flags)
{
    autofree char *copy = text_copy(glob, strlen(glob) - (glob[strlen(glob) - 1] == '/'));
    bool has_stars = strncmp(copy, "**/", 3) == 0, floats = has_stars || !strchr(copy, '/');
    glob = copy + (has_stars ? 3 : *copy == '/' ? 1 : strncmp(copy, "./", 2) == 0 ? 2 : 0);
    flags |= strstr(glob, "**") ? 0 : FNM_PATHNAME;
    while (fnmatch(glob, path, flags) != 0) {
        path = floats ? strchr(path, '/') : NULL;
        if (!path)
            return false;
        path++;
    }
    return true;
}

static bool any_matches(json_t *globs, const char *path, int flags)
{
    const char *glob;
    json_t *unused;
    json_object_foreach (globs, glob, unused)
        if (glob_matches(glob, path, flags))
            return true;
    return false;
}

/* Whether one of the globs spells out a path within the folder. */
static bool any_leads_into(json_t *globs, const char *folder)
{
    const char *glob;
    json_t *unused;
    json_object_foreach (globs, glob, unused)
        for (const char *slash = glob; (slash = strchr(slash + 1, '/'));) {
            autofree char *start = text_copy(glob, (size_t)(slash - glob));
            if (!strstr(start, "**") && glob_matches(start, folder, 0))
                return true;
        }
    return false;
}

bool selection_passes_over(struct selection *selection, const char *path)
{
    const struct workspace_settings *settings = selection->settings;
    if (path_is_reserved(path))
        return true;
    if (any_matches(settings->include, path, 0))
        return false;
    if (any_matches(settings->exclude, path, FNM_LEADING_DIR))
        return true;
    return !any_matches(settings->include, path, FNM_LEADING_DIR) && !path_is_gits(path) &&
           ignore_matches(&selection->ignore, path);
}

static void add_source(struct selection *selection, const char *path, const char *name)
{
    const struct pack_source source = {must(strdup(path)), must(strdup(name))};
    buffer_append(&selection->sources, &source, sizeof source);
}

static bool add_copy(struct selection *selection, const char *name, const struct buffer *text,
                     struct error *error)
{
    int fd = io_memory_file(buffer_data(text), text->size);
    if (fd < 0)
        return fail_errno(error, "cannot copy '%s' without its credentials", name);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    buffer_append(&selection->copies, &fd, sizeof fd);
    add_source(selection, path, name);
    return true;
}

static void note_link(struct selection *selection, const char *link)
{
    char path[PATH_MAX + TREE_MAX_PATH + 2];
    snprintf(path, sizeof path, "%s/%s", selection->folder, link);
    autofree char *real = realpath(path, NULL);
    if (!real || !text_is_within(real, selection->folder))
        return;
    const char *target = real + strlen(selection->folder);
    target += *target == '/';
    if (!json_object_get(selection->aliases, target))
        json_object_set_new_nocheck(selection->aliases, target, must(json_object()));
    path_set_add(json_object_get(selection->aliases, target), link, strlen(link));
    path_set_add(selection->inner_links, link, strlen(link));
}

static bool consider(struct selection *selection, struct walk *walk, struct error *error)
{
    const struct workspace_settings *settings = selection->settings;
    const char *path = walk->path;
    mode_t mode = walk->status.st_mode;
    if (S_ISLNK(mode))
        note_link(selection, path);
    /* The ".git" of a linked worktree names a folder of the host, which the guest lacks. */
    bool left_out = (strcmp(path, ".git") == 0 && !S_ISDIR(mode)) ||
                    (selection_passes_over(selection, path) &&
                     !(S_ISDIR(mode) && any_leads_into(settings->include, path)));
    if (!any_matches(settings->include, path, 0)) {
        autobuffer struct buffer text = {0};
        bool scrubbed = !left_out && credentials_scrub_git_file(walk, &text);
        if (scrubbed || credentials_in_file(walk)) {
            path_set_add(selection->withheld, path, strlen(path));
            return !scrubbed || add_copy(selection, path, &text, error);
        }
    }
    if (left_out)
        walk_prune(walk);
    else
        path_set_add(selection->chosen, path, strlen(path));
    return true;
}

bool selection_open(struct selection *selection, const struct workspace_settings *settings,
                    struct error *error)
{
    *selection = (struct selection){settings,
                                    realpath(settings->folder, NULL),
                                    .root = -1,
                                    .chosen = must(json_object()),
                                    must(json_object()),
                                    must(json_object()),
                                    must(json_object())};
    if (selection->folder)
        selection->root = open(selection->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (selection->root < 0)
        return fail_errno_as(error, ERROR_INPUT, "cannot use '%s' as the --workspace folder",
                             settings->folder);
    if (!ignore_open(&selection->ignore, selection->folder, selection->root, error))
        return false;
    add_source(selection, selection->folder, "");

    __attribute__((cleanup(walk_end))) struct walk walk;
    bool done = false;
    if (!walk_begin(&walk, selection->folder, "", error))
        return false;
    while (json_object_size(selection->chosen) <= TREE_MAX_ENTRIES) {
        if (!walk_next(&walk, &done, error) || (!done && !consider(selection, &walk, error)))
            return false;
        if (done)
            return !selection->ignore.failed ||
                   fail(error, "'git check-ignore' failed in '%s'", selection->folder);
    }
    return fail_as(error, ERROR_INPUT, "the workspace has more than %d files: --exclude some",
                   TREE_MAX_ENTRIES);
}

/* A file that has appeared since the walk has not been looked at, so it stays out. */
static bool is_omitted(void *owner, const struct walk *walk)
{
    const struct selection *selection = owner;
    return !walk->at_start && !json_object_get(selection->chosen, walk->path);
}

struct inputs selection_inputs(struct selection *selection)
{
    return (struct inputs){(const struct pack_source *)buffer_data(&selection->sources),
                           selection->sources.size / sizeof(struct pack_source), .omit = is_omitted,
                           selection};
}

void selection_close(struct selection *selection)
{
    if (!selection->settings)
        return;
    const struct inputs inputs = selection_inputs(selection);
    for (size_t i = 0; i < inputs.count; i++) {
        free((char *)inputs.sources[i].path);
        free((char *)inputs.sources[i].name);
    }
    for (size_t i = 0; i < selection->copies.size / sizeof(int); i++)
        close(((const int *)buffer_data(&selection->copies))[i]);
    buffer_free(&selection->sources);
    buffer_free(&selection->copies);
    json_decref(selection->chosen);
    json_decref(selection->withheld);
    json_decref(selection->aliases);
    json_decref(selection->inner_links);
    ignore_close(&selection->ignore);
    close_fd(&selection->root);
    free(selection->folder);
    *selection = (struct selection){0};
}
