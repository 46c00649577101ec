/* mvbox image: the table of its subcommands, and those that only tend the store. */
#include "cli/image/image.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "cli/commands.h"
#include "proto/monitor.h"

enum {
    IMPORT,
    BUILD,
    LIST,
    EXPORT,
    REMOVE,
    PRUNE,
};

/* Which images are built in depends on the build. */
static json_t *list_built_in(const char *folder)
{
    json_t *rows = must(json_array());
    autofree struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        autofree struct dirent *entry = entries[i];
        __attribute__((cleanup(image_close))) struct image image = {.fd = -1};
        struct error unused;
        if (*entry->d_name != '.' && image_open(&image, entry->d_name, folder, &unused))
            json_push(rows, json_pack("{s:o, s:n, s:I}", "name", json_text(entry->d_name), "id",
                                      "size", json_count(image.size)));
    }
    return rows;
}

static void print_rows(json_t *rows)
{
    size_t index, width = strlen("NAME");
    json_t *row;
    json_array_foreach (rows, index, row)
        width = MAX(width, json_string_length(json_object_get(row, "name")));
    printf("%-*s  %-*s  %s\n", (int)width, "NAME", STORE_SHORT_ID, "ID", "SIZE");
    json_array_foreach (rows, index, row) {
        const char *name = json_string_value(json_object_get(row, "name"));
        const char *digits = identity_digits(json_string_value(json_object_get(row, "id")));
        printf("%-*s  %-*.*s  %s\n", (int)width, name ? name : "-", STORE_SHORT_ID, STORE_SHORT_ID,
               digits ? digits : "built-in",
               SIZE_TEXT((uint64_t)json_integer_value(json_object_get(row, "size"))));
    }
}

static bool list(struct image_work *work, struct error *error)
{
    if (!supervisor_open(&work->supervisor, error) || !store_open(&work->store, false, error))
        return false;
    supervisor_close(&work->supervisor);
    json_auto_t *imported = store_list(&work->store, error);
    if (!imported)
        return false;
    json_auto_t *rows = list_built_in(SUPERVISOR_PATH(&work->supervisor, PATH_IMAGES));
    json_array_extend(rows, imported);
    if (!work->options->json)
        print_rows(rows);
    return !work->options->json || json_write_line(STDOUT_FILENO, json_incref(rows)) ||
           fail_errno_as(error, ERROR_OUTPUT, "cannot write to standard output");
}

static bool remove_image(struct image_work *work, struct error *error)
{
    return store_open(&work->store, true, error) &&
           store_remove(&work->store, work->options->line.operands[0], error);
}

static bool prune(struct image_work *work, struct error *error)
{
    uint64_t freed = 0;
    if (!store_open(&work->store, true, error) || !store_prune(&work->store, &freed, error))
        return false;
    printf("freed %s\n", SIZE_TEXT(freed));
    return true;
}

static bool (*const runs[])(struct image_work *work, struct error *error) = {
    [IMPORT] = image_import, [BUILD] = image_build,   [LIST] = list,
    [EXPORT] = image_export, [REMOVE] = remove_image, [PRUNE] = prune,
};

static int run(struct options *options)
{
    static struct image_work work = {.store = STORE_CLOSED, .draft.folder = -1};
    struct error error;
    work.options = options;
    work.progress.shown = !options->image.quiet;
    options->image.max_size = MIN(options->image.max_size, MONITOR_MAX_IMAGE);
    bool done = runs[options->command - image_commands](&work, &error);
    draft_end(&work.draft);
    if (done)
        return EXIT_SUCCESS;
    log_line("%s", error.message);
    if (error.code == ERROR_CANCELLED)
        return work.supervisor.cancelled_by == SIGINT ? 130 : 143;
    return work.status ? work.status : EXIT_ERROR;
}

const char image_note[] =
    "SOURCE is a 'docker save' archive, an OCI layout, a root as a folder or a tar archive, a\n"
    "bundle, - for standard input, or a registry's reference such as node:22-slim.";

const struct command image_commands[] = {
    [IMPORT] = {"image import", "SOURCE NAME", FOR_IMPORT, run,
                "Make an image of SOURCE, and print its id", image_note},
    [BUILD] = {"image build", "NAME", FOR_BUILD | FOR_SANDBOX, run,
               "Run COMMAND as root in a VM, and save the result as an image",
               .program = "-- COMMAND [ARG...]"},
    [LIST] = {"image list", "", FOR_JSON, run, "List the built-in and the imported images"},
    [EXPORT] = {"image export", "IMAGE FILE", FOR_EXPORT, run,
                "Write a bundle for another host; - is standard output"},
    [REMOVE] = {"image remove", "IMAGE", 0, run,
                "Remove a name or an id; running tasks keep their image"},
    [PRUNE] = {"image prune", "", 0, run,
               "Remove the images that have no name, and what killed imports left"},
    {NULL},
};
