/* One search: what the record says that the task was given, what has been seen of that, and the
 * best place so far for each subject. */
#pragma once

#include "origin/scan.h"

struct origin_search {
    struct scanner scanner;
    /* The inputs, by the SHA-256 of a file or the number of a tool's reply. Each is null once it
     * has been searched, and before that {"input": its name, "reason": why it may never come,
     * "is_script", "cut"}. */
    json_t *awaited;
    json_t *unsearched;
    struct {
        json_t *origin; /* or NULL */
        bool is_in_script;
        json_int_t inputs;
    } subjects[ORIGIN_MAX_SUBJECTS];
};

/* `search` is zeroed, but for its scanner's `is_late`. */
void search_begin(struct origin_search *search, const json_t *request);

/* Takes each event of the record, before any item. */
void search_add_event(struct origin_search *search, const json_t *event);
void search_add_item(struct origin_search *search, const struct origin_item *item,
                     const char *data);

/* Frees the search, and returns the answer of proto/origin.h. */
json_t *search_end(struct origin_search *search);
