#include "broker/record/origins.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/file/io.h"
#include "base/utf8.h"
#include "broker/sandbox.h"

/* A task can cause findings at will, so this and ORIGIN_MAX_SEARCHES bound what one sandbox can
 * make the host do. */
#define MAX_TOTAL_MS 120000

#define MAX_INPUTS 5 /* a subject that stands in more of them is a common name */
#define MIN_SUBJECT 4
#define MAX_TEXT 1024 /* of each string in the answer */

static bool awaits_search(const json_t *finding)
{
    size_t size = strlen(field_text(finding, "subject"));
    return size >= MIN_SUBJECT && size <= ORIGIN_MAX_SUBJECT && record_lacks_origin(finding);
}

static size_t index_of(const json_t *subjects, const json_t *finding)
{
    size_t index = 0;
    while (index < json_array_size(subjects) &&
           !json_equal(json_array_get(subjects, index), json_object_get(finding, "subject")))
        index++;
    return index;
}

/* The gravest findings have the first claim on the search. */
static json_t *choose_subjects(const json_t *findings)
{
    json_auto_t *sorted = judge_sort_findings(findings);
    json_t *subjects = must(json_array()), *finding;
    size_t index;
    json_array_foreach (sorted, index, finding)
        if (awaits_search(finding) && json_array_size(subjects) < ORIGIN_MAX_SUBJECTS &&
            index_of(subjects, finding) == json_array_size(subjects))
            json_array_append(subjects, json_object_get(finding, "subject"));
    return subjects;
}

/* A file with the request, and the inputs that only this process has; or -1. */
static int write_items(const struct sandbox *sandbox, json_t *subjects)
{
    const struct buffer *held = &sandbox->recording.input_audit.held;
    json_auto_t *request = must(json_pack("{s:O}", "subjects", subjects));
    autobuffer struct buffer text = {0};
    json_append(&text, request, 0);
    const struct origin_item item = {ORIGIN_REQUEST, .size = text.size};
    autoclose int file = io_memory_file(&item, sizeof item);
    return io_write_at(file, buffer_data(&text), text.size, sizeof item) &&
                   io_write_at(file, buffer_data(held), held->size, sizeof item + text.size)
               ? take_fd(&file)
               : -1;
}

/* Returns the answer; NULL if the search has failed, or a signal has come. The helper keeps the
 * deadline. This waits outside the loop, since a job is in the middle of ending. */
static json_t *run_search(struct sandbox *sandbox, json_t *subjects)
{
    struct error error;
    autoclose int items = write_items(sandbox, subjects);
    autoclose int answer = io_memory_file("", 0);
    autoclose int socket =
        items < 0 || answer < 0
            ? -1
            : helper_run_on(sandbox, HELPER_SEARCH_ORIGINS, "the search", items, answer, &error);
    struct pollfd waits[] = {{socket, POLLIN}, {sandbox->supervisor->signals.fd, POLLIN}};
    struct program_ending ending;
    autobuffer struct buffer text = {0};
    if (socket < 0 || poll(waits, COUNT(waits), -1) < 0 || !waits[0].revents ||
        !io_read_all(socket, &ending, sizeof ending) || ending.status != 0 ||
        lseek(answer, 0, SEEK_SET) < 0 || !buffer_read_file(&text, answer, ORIGIN_MAX_ANSWER))
        return NULL;
    return json_loadb(buffer_data(&text), text.size, 0, NULL);
}

/* The search parses hostile files, so only the strings and counts of these names are taken from its
 * answer. */
static json_t *take_fields(const json_t *object, const char *const *keys)
{
    json_t *taken = must(json_object());
    for (; *keys; keys++) {
        const char *text = field_text(object, *keys);
        if (*text)
            json_put(taken, *keys, json_bytes(text, utf8_whole(text, strnlen(text, MAX_TEXT))));
        else if (field_count(object, *keys))
            json_put(taken, *keys, json_integer(json_count(field_count(object, *keys))));
    }
    return taken;
}

#define TAKE_FIELDS(object, ...) take_fields(object, (const char *const[]){__VA_ARGS__, NULL})

static void add_unsearched(json_t *fields, const json_t *answer)
{
    const json_t *named = json_object_get(answer, "unsearched");
    json_t *list = must(json_array());
    for (size_t i = 0; i < MIN(json_array_size(named), ORIGIN_MAX_UNSEARCHED); i++)
        json_push(list, TAKE_FIELDS(json_array_get(named, i), "input", "reason"));
    json_put(fields, "unsearched", list);
    json_object_update_new(fields, TAKE_FIELDS(answer, "unsearched_count"));
}

/* The fields of the event for one of the subjects. `answer` may be NULL. */
static json_t *describe(json_t *subjects, size_t index, const json_t *answer)
{
    const json_t *result = json_array_get(json_object_get(answer, "subjects"), index);
    const json_t *origin = json_object_get(result, "origin"),
                 *cell = json_object_get(origin, "cell");
    uint64_t inputs = field_count(result, "inputs");
    json_t *fields =
        must(json_pack("{s:O, s:s, s:I}", "subject", json_array_get(subjects, index), "outcome",
                       !result               ? "not_searched"
                       : !origin             ? "nowhere"
                       : inputs > MAX_INPUTS ? "common"
                                             : "found",
                       "inputs", json_count(inputs)));
    if (field_is(fields, "outcome", "nowhere"))
        add_unsearched(fields, answer);
    if (!field_is(fields, "outcome", "found"))
        return fields;
    json_object_update_new(fields,
                           TAKE_FIELDS(origin, "input", "member", "line", "encoding", "excerpt"));
    if (cell)
        json_put(fields, "cell", TAKE_FIELDS(cell, "row", "column", "reference"));
    return fields;
}

/* Takes over `fields`. */
static void record_origin(struct sandbox *sandbox, json_t *fields)
{
    struct origins *origins = &sandbox->origins;
    if (sandbox->config->record.omits_excerpts)
        json_object_del(fields, "excerpt");
    json_put(origins->found, field_text(fields, "subject"), fields);

    json_t *event = must(json_copy(fields));
    const char *excerpt = field_text(fields, "excerpt");
    if (*excerpt) {
        char name[RECORD_MAX_NAME + 1];
        snprintf(name, sizeof name, "excerpt-%" PRIu64, sandbox->events.count + 1);
        record_attach(&sandbox->recording.record, name, json_pack("{s:s}", "role", "excerpt"),
                      excerpt, strlen(excerpt));
        json_object_del(event, "excerpt");
        json_put(event, "excerpt_file", json_string(name));
    }
    sandbox_raise(sandbox, SOURCE_HOST, "origin", event);
}

void origins_search(struct sandbox *sandbox, json_t *findings)
{
    struct origins *origins = &sandbox->origins;
    if (!sandbox->recording.has_inputs || json_array_size(findings) == 0)
        return;
    json_auto_t *subjects = choose_subjects(findings);
    json_auto_t *answer = NULL;
    if (json_array_size(subjects) == 0)
        return;
    int64_t began = now_ms();
    if (origins->searches++ < ORIGIN_MAX_SEARCHES && origins->spent_ms < MAX_TOTAL_MS)
        answer = run_search(sandbox, subjects);
    origins->spent_ms += now_ms() - began;

    origins->found = origins->found ?: must(json_object());
    /* Past the limits, only the findings say that there was no search. */
    json_auto_t *none = must(json_pack("{s:s}", "outcome", "not_searched"));
    for (size_t i = 0; origins->searches <= ORIGIN_MAX_SEARCHES && i < json_array_size(subjects);
         i++)
        record_origin(sandbox, describe(subjects, i, answer));
    size_t index;
    json_t *finding;
    json_array_foreach (findings, index, finding) {
        if (!awaits_search(finding))
            continue;
        bool was_searched = answer && index_of(subjects, finding) < json_array_size(subjects);
        json_object_set(none, "subject", json_object_get(finding, "subject"));
        record_mark_origin(finding, was_searched ? origins_find(origins, finding) : none);
    }
}

json_t *origins_find(const struct origins *origins, const json_t *finding)
{
    return json_object_get(origins->found, field_text(finding, "subject"));
}

json_t *origins_reveal(const struct origins *origins, const json_t *findings)
{
    json_t *revealed = must(json_array()), *finding;
    size_t index;
    json_array_foreach (findings, index, finding) {
        json_t *copy = must(json_copy(finding)), *whole = origins_find(origins, finding);
        /* A later job's search may have found the subject elsewhere. */
        json_auto_t *brief = TAKE_FIELDS(whole, "input", "line");
        if (json_equal(brief, json_object_get(finding, "origin"))) {
            json_t *origin = TAKE_FIELDS(whole, "input", "member", "line", "encoding", "excerpt");
            json_object_set(origin, "cell", json_object_get(whole, "cell"));
            json_put(copy, "origin", origin);
        }
        json_push(revealed, copy);
    }
    return revealed;
}

json_t *origins_save(const struct origins *origins)
{
    return must(json_pack("{s:O*, s:I, s:I}", "found", origins->found, "searches",
                          (json_int_t)origins->searches, "spent_ms",
                          (json_int_t)origins->spent_ms));
}

void origins_load(struct sandbox *sandbox, const json_t *saved, bool forks)
{
    sandbox->origins = (struct origins){
        must(json_object()), (unsigned)MIN(field_count(saved, "searches"), ORIGIN_MAX_SEARCHES),
        (int64_t)MIN(field_count(saved, "spent_ms"), MAX_TOTAL_MS)};
    const char *subject;
    json_t *fields;
    json_object_foreach (json_object_get(saved, "found"), subject, fields) {
        if (sandbox->config->record.omits_excerpts)
            json_object_del(fields, "excerpt");
        if (forks && json_is_object(fields))
            record_origin(sandbox, json_incref(fields));
        else
            json_object_set(sandbox->origins.found, subject, fields);
    }
}

void origins_free(struct origins *origins)
{
    json_decref(origins->found);
    origins->found = NULL;
}
