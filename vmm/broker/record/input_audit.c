#include "broker/record/input_audit.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define MAX_SCRIPTS 16
#define MAX_HOLDING 4 /* of further files under way, only small ones are held */
#define SEPARATORS " \t\n;&|<>()'\"`"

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

/* Finds the paths that a command names. Each word is also split roughly as a shell would, to handle
 * "sh -c 'python3 job'". */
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

/* Whether a file that the command names is a script. Being named is not enough, because a data file
 * must not be kept unless the user asks. */
static bool is_script(const struct input_audit *input_audit, const char *path,
                      const struct buffer *start)
{
    return json_is_true(json_object_get(input_audit->named, path)) ||
           fnmatch("*.@(py|sh|bash|js|mjs|pl|rb|php|lua|awk|R)", path, FNM_EXTMATCH) == 0 ||
           (start->size >= 2 && memcmp(buffer_data(start), "#!", 2) == 0);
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

void input_file_begin(struct input_audit *input_audit, struct input_file *file, const char *path)
{
    char name[RECORD_MAX_NAME + 1];
    digest_begin(&file->digest);
    file->keeps_start = true; /* any later command may run it */
    if (input_audit->keep == KEEP_NEVER) {
        /* Those of the first tree can be read from the host again. */
        file->is_held = (file != &input_audit->current || input_audit->folder) &&
                        input_audit->holding < MAX_HOLDING;
        input_audit->holding += file->is_held;
        return;
    }
    name_copy(name, "input", ++input_audit->files, path);
    attachment_begin(&file->copy, input_audit->record, name);
}

void input_file_add(struct input_file *file, const char *data, size_t size)
{
    if (file->copy.record)
        attachment_add(&file->copy, data, size);
    else
        digest_add(&file->digest, data, size);
    size_t limit = file->is_held ? HELD_INPUTS_MAX : file->keeps_start ? COPY_LIMIT : 0;
    /* A buffer that grew step by step would be copied, and so take twice the memory. */
    if (file->is_held && file->start.size + size > COPY_LIMIT)
        buffer_reserve(&file->start, limit - file->start.size);
    buffer_append(&file->start, data, MIN(size, limit - file->start.size));
}

static void stop_holding(struct input_audit *input_audit, struct input_file *file)
{
    input_audit->holding -= file->is_held;
    file->is_held = false;
}

void input_file_end(struct input_audit *input_audit, struct input_file *file, const char *path)
{
    autobuffer struct buffer start = {0};
    const struct digest digest = file->copy.record ? file->copy.digest : file->digest;
    buffer_move(&file->start, &start);
    stop_holding(input_audit, file);
    if (*path == '/' && !file->copy.record && start.size == digest.size)
        held_inputs_add(&input_audit->held, (struct origin_item){ORIGIN_FILE, .size = start.size},
                        buffer_data(&start));
    start.size = MIN(start.size, COPY_LIMIT);
    json_t *input = digest_describe(&digest);
    json_put(input, "path", json_text(path));
    events_raise(input_audit->record->events, SOURCE_HOST, "task.input", input);
    if (file->copy.record)
        json_push(input_audit->copies,
                  attachment_end(&file->copy, json_pack("{s:s, s:o}", "role", "input", "path",
                                                        json_text(path))));
    if (!file->keeps_start || !is_script(input_audit, path, &start))
        return;
    char name[RECORD_MAX_NAME + 1];
    name_copy(name, "script", ++input_audit->scripts, path);
    record_attach(input_audit->record, name,
                  json_pack("{s:s, s:o, s:b}", "role", "script", "path", json_text(path), "cut",
                            digest.size > start.size),
                  buffer_data(&start), start.size);
}

static bool begin_entry(void *owner, const struct tree_entry *entry, const char *path,
                        struct error *error)
{
    struct input_audit *input_audit = owner;
    struct input_file *file = &input_audit->current;
    (void)error;
    buffer_free(&file->start);
    stop_holding(input_audit, file);
    if (is_file(entry))
        input_file_begin(input_audit, file, path);
    else
        digest_begin(&file->digest);
    file->keeps_start = entry->kind == TREE_SYMLINK ||
                        (input_audit->scripts < MAX_SCRIPTS &&
                         (input_audit->folder || json_object_get(input_audit->named, path)));
    return true;
}

static bool take_bytes(void *owner, const char *data, size_t size, struct error *error)
{
    struct input_audit *input_audit = owner;
    (void)error;
    input_file_add(&input_audit->current, data, size);
    return true;
}

static bool end_entry(void *owner, const struct tree_entry *entry, const char *path,
                      struct error *error)
{
    struct input_audit *input_audit = owner;
    autofree char *full = NULL;
    (void)error;
    if (input_audit->folder)
        path = must(asprintf(&full, "%s/%s", input_audit->folder, path) < 0 ? NULL : full);
    if (is_file(entry))
        input_file_end(input_audit, &input_audit->current, path);
    else if (entry->kind == TREE_SYMLINK)
        events_raise(input_audit->record->events, SOURCE_HOST, "task.input",
                     json_pack("{s:o, s:o}", "path", json_text(path), "link",
                               json_bytes(buffer_data(&input_audit->current.start),
                                          input_audit->current.start.size)));
    return true;
}

static void on_tree_data(void *owner, const char *data, size_t size)
{
    struct input_audit *input_audit = owner;
    struct error error;
    /* The broker made this tree, so it should parse. If not, inputs would go unrecorded. */
    if (!input_audit->record->chain.failure &&
        !unpack_write(&input_audit->unpack, data, size, &error))
        input_audit->record->chain.failure = EBADMSG;
}

static const struct unpack_sink sink = {begin_entry, take_bytes, end_entry};

struct tap input_audit_begin(struct input_audit *input_audit, struct record *record,
                             char *const *command, enum keep_inputs keep)
{
    *input_audit =
        (struct input_audit){record, .keep = keep, find_paths(command), must(json_array())};
    unpack_begin(&input_audit->unpack, UINT64_MAX, &sink, input_audit);
    return (struct tap){on_tree_data, input_audit};
}

/* A tree that was cut off may have left one. */
static void drop_partial_copy(struct input_audit *input_audit)
{
    if (input_audit->current.copy.record)
        record_drop(input_audit->record, attachment_end(&input_audit->current.copy, json_object()));
}

struct tap input_audit_add_tree(struct input_audit *input_audit, const char *folder)
{
    drop_partial_copy(input_audit);
    free(input_audit->folder);
    input_audit->folder = must(strdup(folder[1] ? folder : ""));
    unpack_begin(&input_audit->unpack, UINT64_MAX, &sink, input_audit);
    return (struct tap){on_tree_data, input_audit};
}

json_t *input_audit_save(const struct input_audit *input_audit)
{
    return json_pack("{s:i, s:O*, s:i, s:i}", "keep", input_audit->keep, "copies",
                     input_audit->copies, "files", input_audit->files, "scripts",
                     input_audit->scripts);
}

void input_audit_load(struct input_audit *input_audit, struct record *record, const json_t *saved,
                      bool has_copies)
{
    input_audit_begin(input_audit, record, NULL, (enum keep_inputs)field_count(saved, "keep"));
    input_audit->files = (unsigned)field_count(saved, "files");
    input_audit->scripts = (unsigned)field_count(saved, "scripts");
    json_t *listing;
    size_t index;
    json_array_foreach (json_object_get(saved, "copies"), index, listing)
        if (has_copies && record_name_is_valid(field_text(listing, "name")))
            json_push(input_audit->copies, json_incref(listing));
}

void input_audit_end(struct input_audit *input_audit, bool keep_copies)
{
    if (!input_audit->record)
        return;
    drop_partial_copy(input_audit);
    free(input_audit->folder);
    size_t index;
    json_t *listing;
    json_array_foreach (input_audit->copies, index, listing)
        (keep_copies ? record_keep : record_drop)(input_audit->record, json_incref(listing));
    json_decref(input_audit->copies);
    json_decref(input_audit->named);
    buffer_free(&input_audit->held);
    buffer_free(&input_audit->current.start);
    input_audit->record = NULL;
}
