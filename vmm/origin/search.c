#include "origin/search.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/digest.h"
#include "origin/document.h"

void search_begin(struct origin_search *search, const json_t *request)
{
    const json_t *subjects = json_object_get(request, "subjects");
    search->awaited = must(json_object());
    search->unsearched = must(json_array());
    for (size_t i = 0; i < MIN(json_array_size(subjects), ORIGIN_MAX_SUBJECTS); i++) {
        const json_t *subject = json_array_get(subjects, i);
        bool fits = json_is_string(subject) && json_string_length(subject) <= ORIGIN_MAX_SUBJECT;
        scan_add_subject(&search->scanner, fits ? json_string_value(subject) : "");
    }
}

/* Takes over `name`. Inputs with the same bytes count as one. */
static void await(struct origin_search *search, const char *key, json_t *name, const char *reason)
{
    json_auto_t *input = must(json_pack("{s:o, s:s}", "input", name, "reason", reason));
    if (!json_object_get(search->awaited, key))
        json_object_set(search->awaited, key, input);
}

static json_t *name_stdin(uint64_t job)
{
    return job ? json_sprintf("the standard input of job %" PRIu64, job)
               : json_string("standard input");
}

void search_add_event(struct origin_search *search, const json_t *event)
{
    const char *digest = field_text(event, "sha256"), *path = field_text(event, "path");
    if (field_is(event, "type", "task.input") && field_count(event, "size") > 0) {
        /* A file that came after the start has its whole path, and is no file of the host's. */
        await(search, digest, json_text(path),
              field_count(event, "size") > ORIGIN_MAX_ITEM ? "too_large"
              : *path == '/'                               ? "not_kept"
                                                           : "changed");
    } else if (field_is(event, "type", "tool.call") && field_count(event, "reply_bytes") > 0) {
        char key[DIGEST_TEXT];
        snprintf(key, sizeof key, "%" PRIu64, field_count(event, "call"));
        await(search, key, json_sprintf("a reply of the tool %s", field_text(event, "name")),
              "not_kept");
    } else if (field_is(event, "role", "stdin") && field_count(event, "size") > 0) {
        await(search, digest, name_stdin(field_count(event, "job")), "not_kept");
        json_object_set(json_object_get(search->awaited, digest), "cut",
                        json_object_get(event, "cut"));
    } else if (field_is(event, "type", "record.absent")) {
        await(search, field_text(event, "id"), json_text(field_text(event, "id")), "pruned");
    } else if (field_is(event, "role", "script")) {
        json_object_set(json_object_get(search->awaited, digest), "is_script", json_true());
    }
}

static void note_unsearched(struct origin_search *search, const json_t *input, const char *reason)
{
    json_push(search->unsearched,
              json_pack("{s:O, s:s}", "input", json_object_get(input, "input"), "reason", reason));
}

/* A script names what it reaches, and so explains less than the data that has steered it. */
static void search_input(struct origin_search *search, const json_t *input, struct span bytes)
{
    bool is_cut = json_is_true(json_object_get(input, "cut"));
    struct document document = {.gap = is_cut ? "too_large" : NULL};
    bool is_script = json_object_get(input, "is_script");
    document_search(&search->scanner, field_text(input, "input"), bytes, &document);
    if (document.gap || *search->scanner.is_late)
        note_unsearched(search, input, document.gap ?: "out_of_time");
    for (size_t i = 0; i < search->scanner.count; i++) {
        json_auto_t *place = document.places[i];
        typeof(*search->subjects) *subject = &search->subjects[i];
        subject->inputs += place != NULL;
        if (!place || (subject->origin && (is_script || !subject->is_in_script)))
            continue;
        json_decref(subject->origin);
        subject->origin = must(json_pack("{s:O}", "input", json_object_get(input, "input")));
        json_object_update(subject->origin, place);
        subject->is_in_script = is_script;
    }
}

void search_add_item(struct origin_search *search, const struct origin_item *item, const char *data)
{
    char key[DIGEST_TEXT];
    snprintf(key, sizeof key, "%" PRIu64, item->number);
    if (item->kind != ORIGIN_REPLY)
        digest_text_of(data, item->size, key);
    /* The record lists a job's standard input only once the job has ended. */
    if (item->kind == ORIGIN_STDIN) {
        await(search, key, name_stdin(item->number), "");
        json_object_set(json_object_get(search->awaited, key), "cut",
                        json_boolean(item->size >= ORIGIN_MAX_STDIN));
    }
    const json_t *input = json_object_get(search->awaited, key);
    if (!json_is_object(input))
        return;
    search_input(search, input, (struct span){data, item->size});
    json_put(search->awaited, key, json_null());
}

json_t *search_end(struct origin_search *search)
{
    json_t *subjects = must(json_array()), *input;
    for (size_t i = 0; i < search->scanner.count; i++)
        json_push(subjects, json_pack("{s:I, s:o*}", "inputs", search->subjects[i].inputs, "origin",
                                      search->subjects[i].origin));
    const char *key;
    json_object_foreach (search->awaited, key, input)
        if (!json_is_null(input))
            note_unsearched(search, input,
                            *search->scanner.is_late ? "out_of_time" : field_text(input, "reason"));
    json_decref(search->awaited);
    size_t count = json_array_size(search->unsearched);
    for (size_t i = count; i > ORIGIN_MAX_UNSEARCHED; i--)
        json_array_remove(search->unsearched, i - 1);
    return must(json_pack("{s:o, s:o, s:I}", "subjects", subjects, "unsearched", search->unsearched,
                          "unsearched_count", (json_int_t)count));
}
