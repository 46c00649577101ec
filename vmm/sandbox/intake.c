#include "sandbox/intake.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#define MAX_SCRIPTS 16
#define SEPARATORS " \t\n;&|<>()'\"`"

const char *keep_inputs_name(enum keep_inputs keep)
{
    static const char *const names[] = {
        [KEEP_NEVER] = "never", [KEEP_ON_FINDING] = "on-finding", [KEEP_ALWAYS] = "always"};
    return names[keep];
}

static bool is_interpreter(const char *word)
{
    return fnmatch("@(sh|ash|bash|dash|zsh|python*([0-9.])|node|perl|ruby|php|lua|Rscript)",
                   basename(word), FNM_EXTMATCH) == 0;
}

static const char *within_task(const char *path)
{
    if (strncmp(path, "/task/", strlen("/task/")) == 0)
        path += strlen("/task/");
    while (strncmp(path, "./", strlen("./")) == 0)
        path += strlen("./");
    return path;
}

static void note_path(json_t *named, const char *word, bool interpreted)
{
    const char *path = within_task(word);
    if (!json_is_true(json_object_get(named, path)))
        json_object_set_new_nocheck(named, path, json_boolean(interpreted));
}

/* Each word is also split as a shell would, roughly, for the sake of "sh -c 'python3 job'". */
static json_t *find_paths(char *const *command)
{
    json_t *named = must(json_object());
    bool interpreted = false;
    for (; command && *command; command++) {
        char *copy = must(strdup(*command));
        note_path(named, *command, interpreted);
        for (char *rest, *part = strtok_r(copy, SEPARATORS, &rest); part;
             part = strtok_r(NULL, SEPARATORS, &rest)) {
            bool is_option = part[0] == '-' && part[1];
            note_path(named, part, interpreted);
            interpreted = is_option ? interpreted : is_interpreter(part);
        }
        free(copy);
    }
    return named;
}

/* Of a file that the command names. Data must not be kept unasked, so that is not enough. */
static bool is_script(const struct intake *intake, const char *path)
{
    return json_is_true(json_object_get(intake->named, path)) ||
           fnmatch("*.@(py|sh|bash|js|mjs|pl|rb|php|lua|awk|R)", path, FNM_EXTMATCH) == 0 ||
           (intake->start.size >= 2 && memcmp(buffer_data(&intake->start), "#!", 2) == 0);
}

/* The number makes the name unique; the rest only helps a person to find the file. */
static void name_copy(char name[RECORD_MAX_NAME + 1], const char *role, unsigned number,
                      const char *path)
{
    snprintf(name, RECORD_MAX_NAME + 1, "%s-%u-%.64s", role, number, basename(path));
    for (; *name; name++)
        if (!isalnum((unsigned char)*name) && !strchr(".-", *name))
            *name = '_';
}

static bool is_file(const struct tree_entry *entry)
{
    return entry->kind == TREE_FILE || entry->kind == TREE_PROGRAM;
}

static bool begin_entry(void *owner, const struct tree_entry *entry, const char *path,
                        struct error *error)
{
    struct intake *intake = owner;
    (void)error;
    digest_begin(&intake->digest);
    buffer_consume(&intake->start, intake->start.size);
    intake->keeps_start = entry->kind == TREE_SYMLINK ||
                          (intake->scripts < MAX_SCRIPTS && json_object_get(intake->named, path));
    if (is_file(entry) && intake->keep != KEEP_NEVER) {
        char name[RECORD_MAX_NAME + 1];
        name_copy(name, "input", ++intake->files, path);
        attachment_begin(&intake->copy, intake->record, name);
    }
    return true;
}

static bool take_bytes(void *owner, const char *data, size_t size, struct error *error)
{
    struct intake *intake = owner;
    (void)error;
    if (intake->copy.record)
        attachment_add(&intake->copy, data, size);
    else
        digest_add(&intake->digest, data, size);
    if (intake->keeps_start)
        buffer_append(&intake->start, data, MIN(size, COPY_LIMIT - intake->start.size));
    return true;
}

static void end_file(struct intake *intake, const struct tree_entry *entry, const char *path)
{
    const struct buffer *start = &intake->start;
    json_t *input = digest_describe(intake->copy.record ? &intake->copy.digest : &intake->digest);
    json_put(input, "path", json_text(path));
    events_raise(intake->record->events, SOURCE_HOST, "task.input", input);
    if (intake->copy.record)
        json_push(intake->copies,
                  attachment_end(&intake->copy, json_pack("{s:s, s:o}", "role", "input", "path",
                                                          json_text(path))));
    if (!intake->keeps_start || !is_script(intake, path))
        return;
    char name[RECORD_MAX_NAME + 1];
    name_copy(name, "script", ++intake->scripts, path);
    record_attach(intake->record, name,
                  json_pack("{s:s, s:o, s:b}", "role", "script", "path", json_text(path), "cut",
                            entry->size > start->size),
                  buffer_data(start), start->size);
}

static bool end_entry(void *owner, const struct tree_entry *entry, const char *path,
                      struct error *error)
{
    struct intake *intake = owner;
    (void)error;
    if (is_file(entry))
        end_file(intake, entry, path);
    else if (entry->kind == TREE_SYMLINK)
        events_raise(intake->record->events, SOURCE_HOST, "task.input",
                     json_pack("{s:o, s:o}", "path", json_text(path), "link",
                               json_bytes(buffer_data(&intake->start), intake->start.size)));
    return true;
}

static void see(void *owner, const char *data, size_t size)
{
    struct intake *intake = owner;
    struct error error;
    /* The tree is our own. One that cannot be read would leave inputs unrecorded. */
    if (!intake->record->chain.failure && !unpack_write(&intake->unpack, data, size, &error))
        intake->record->chain.failure = EBADMSG;
}

struct tap intake_begin(struct intake *intake, struct record *record, char *const *command,
                        enum keep_inputs keep)
{
    static const struct unpack_sink sink = {begin_entry, take_bytes, end_entry};
    *intake = (struct intake){record, .keep = keep, find_paths(command), must(json_array())};
    unpack_begin(&intake->unpack, UINT64_MAX, &sink, intake);
    return (struct tap){see, intake};
}

void intake_add(struct intake *intake, const char *path, const char *data, size_t size)
{
    const struct tree_entry entry = {size, .kind = TREE_FILE};
    begin_entry(intake, &entry, path, NULL);
    intake->keeps_start = true; /* any later command may run it */
    take_bytes(intake, data, size, NULL);
    end_file(intake, &entry, path);
}

void intake_end(struct intake *intake, bool keep_copies)
{
    if (!intake->record)
        return;
    if (intake->copy.record)
        record_drop(intake->record, attachment_end(&intake->copy, json_object()));
    size_t index;
    json_t *listing;
    json_array_foreach (intake->copies, index, listing)
        (keep_copies ? record_keep : record_drop)(intake->record, json_incref(listing));
    json_decref(intake->copies);
    json_decref(intake->named);
    buffer_free(&intake->start);
    intake->record = NULL;
}
