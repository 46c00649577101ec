/* A whole record in memory, checked and ready to be shown as a timeline or as an HTML page. */
#pragma once

#include <stdio.h>

#include "audit/record_reader.h"
#include "audit/verify.h"
#include "audit/view/event_format.h"

struct record_view {
    struct record_reader reader;
    struct verification verification;
    json_t *summary; /* as from record_reader_summarize(), and perhaps "host_verdict" */
    json_t *events;  /* a line that is not JSON appears as an event of the type "record.damaged" */
    json_t *marks;   /* for each event, the gravest tone of a finding that points at it */
    /* The "finding" events, the gravest first. Each has its "cell" if one was running, and its
     * "origin" event if there is one. */
    json_t *findings;
    int64_t began;
};

/* `name` is as for record_reader_open(). An altered record is read too. Call record_view_free() in
 * any case. */
bool record_view_read(struct record_view *view, const struct home *home, const char *name,
                      const char *key_file, struct error *error);
void record_view_free(struct record_view *view);
#define autoview __attribute__((cleanup(record_view_free)))

/* The first event of a type, or NULL. */
json_t *record_view_find(const struct record_view *view, const char *type);

/* The tone that findings give to the event at this index; TONE_PLAIN if none points at it. */
enum tone record_view_mark(const struct record_view *view, size_t index);

/* How many events from this index on are routine lookups of libraries, which a timeline folds into
 * one line; 0 unless there are several. */
size_t record_view_count_routine(const struct record_view *view, size_t index);

/* Appends up to `limit` bytes of a file that the record keeps. False if it has lost that file. */
bool record_view_read_file(const struct record_view *view, const char *name, size_t limit,
                           struct buffer *out);

/* Seconds from the start of the record. */
double record_view_elapsed(const struct record_view *view, const json_t *event);

/* The verdict; "running" if there is none yet, and "altered" if the record fails its check. */
const char *record_view_verdict(const struct record_view *view);

enum timeline_detail {
    TIMELINE_FINDINGS,
    TIMELINE_FOLDED,
    TIMELINE_ALL,
};

/* In timeline.c and report.c. Errors show in ferror(). */
void timeline_write(const struct record_view *view, enum timeline_detail detail, FILE *out);
void report_write(const struct record_view *view, FILE *out);
