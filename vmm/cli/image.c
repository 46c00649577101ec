/* mvbox image: its subcommands and their options, and those that only tend the store. */
#include "cli/image.h"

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

static const struct action actions[] = {
    [IMPORT] = {"import", "SOURCE NAME", "Make an image of SOURCE, and print its id"},
    [BUILD] = {"build", "NAME",
               "Run COMMAND as root in a VM, and save the result; see 'mvbox run --help'",
               "[RUN-OPTIONS] -- COMMAND [ARG...]"},
    [LIST] = {"list", "", "List the built-in and the imported images"},
    [EXPORT] = {"export", "NAME FILE", "Write a bundle for another host; - is standard output"},
    [REMOVE] = {"remove", "NAME", "Remove a name or an id; running tasks keep their image"},
    [PRUNE] = {"prune", "", "Remove the images that have no name, and what killed imports left"},
};

static const char *flag_id(void *field, const char *value)
{
    flag_text(field, value);
    return identity_digits(value) ? NULL : "'sha256:' and 64 digits, as export has printed them";
}

static const char *flag_modules(void *field, const char *value)
{
    json_t **modules = field;
    *modules = *modules ? *modules : must(json_array());
    for (size_t size; *(value += strspn(value, ", ")); value += size) {
        size = strcspn(value, ", ");
        json_push(*modules, json_bytes(value, size));
    }
    return json_array_size(*modules) ? NULL : "the name of a Python module";
}

#define AT(member) offsetof(struct builtin, member)
#define MAKERS (BIT(IMPORT) | BIT(BUILD))

static const struct flag flags[] = {
    {"--ref", "TAG", BIT(IMPORT), flag_text, AT(ref), "Which image, if SOURCE holds several"},
    {"--id", "ID", BIT(IMPORT), flag_id, AT(id), "Refuse an image with another id"},
    {"--insecure", NULL, BIT(IMPORT), flag_switch, AT(insecure),
     "Allow a registry with plain HTTP or an unknown certificate"},
    {"--from", "IMAGE", BIT(BUILD), flag_text, AT(from), "What to build on (default: python)"},
    {"--preload", "MODULE", BIT(BUILD), flag_modules, AT(preload),
     "Have Python import it ahead of each cell; repeatable"},
    {"--max-size", "SIZE", MAKERS, flag_size, AT(max_size), "Of all files together (default: 16G)"},
    {"--max-files", "N", MAKERS, flag_count, AT(max_files), "Their number (default: 1000000)"},
    {"--quiet", NULL, MAKERS | BIT(EXPORT), flag_switch, AT(quiet), "Show no progress"},
    {"--json", NULL, BIT(LIST), flag_switch, AT(json), "Print JSON"},
};

static const struct family family = {
    "image",
    actions,
    COUNT(actions),
    flags,
    COUNT(flags),
    "SOURCE",
    "SOURCE is a 'docker save' archive, an OCI layout, a root as a folder or a tar archive, a\n"
    "bundle, - for standard input, or a registry's reference such as node:22-slim."};

static void add_built_in(json_t *rows, const char *folder, const char *name)
{
    struct image image;
    struct error unused;
    if (image_open(&image, name, folder, &unused))
        json_push(rows,
                  json_pack("{s:s, s:n, s:I}", "name", name, "id", "size", (json_int_t)image.size));
    image_close(&image);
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

static bool list(struct builtin *builtin, struct error *error)
{
    if (!supervisor_open(&builtin->supervisor, error) || !store_open(&builtin->store, false, error))
        return false;
    supervisor_close(&builtin->supervisor);
    json_auto_t *rows = must(json_array()), *imported = store_list(&builtin->store, error);
    if (!imported)
        return false;
    add_built_in(rows, SUPERVISOR_PATH(&builtin->supervisor, PATH_IMAGES), "base");
    add_built_in(rows, SUPERVISOR_PATH(&builtin->supervisor, PATH_IMAGES), "python");
    json_array_extend(rows, imported);
    if (!builtin->json)
        print_rows(rows);
    return !builtin->json || json_write_line(STDOUT_FILENO, json_incref(rows)) ||
           fail_errno_as(error, ERROR_OUTPUT, "cannot write to standard output");
}

static bool remove_image(struct builtin *builtin, struct error *error)
{
    return store_open(&builtin->store, true, error) &&
           store_remove(&builtin->store, builtin->call.operands[0], error);
}

static bool prune(struct builtin *builtin, struct error *error)
{
    uint64_t freed = 0;
    if (!store_open(&builtin->store, true, error) || !store_prune(&builtin->store, &freed, error))
        return false;
    printf("freed %s\n", SIZE_TEXT(freed));
    return true;
}

static bool (*const runs[])(struct builtin *builtin, struct error *error) = {
    [IMPORT] = image_import, [BUILD] = image_build,   [LIST] = list,
    [EXPORT] = image_export, [REMOVE] = remove_image, [PRUNE] = prune,
};

int command_image(char **arguments)
{
    static struct builtin builtin = {
        .max_size = 16 * GIB, .max_files = 1000000, .store = STORE_CLOSED, .draft.folder = -1};
    struct error error;
    bool done = subcommand_parse(&family, arguments, &builtin, &builtin.call, &error);
    builtin.progress.shown = !builtin.quiet;
    builtin.max_size = MIN(builtin.max_size, MONITOR_MAX_IMAGE);
    done = done && (builtin.call.helped || runs[builtin.call.action](&builtin, &error)) &&
           subcommand_flush(&error);
    draft_end(&builtin.draft);
    if (done)
        return EXIT_SUCCESS;
    say("%s", error.message);
    if (error.code == ERROR_CANCELLED)
        return builtin.supervisor.cancelled_by == SIGINT ? 130 : 143;
    return builtin.status ? builtin.status : EXIT_ERROR;
}
