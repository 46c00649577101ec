/* All of a record in memory, to be told to a person: as a timeline, or as a page. */
#pragma once

#include <stdio.h>

#include "audit/phrase.h"
#include "audit/stored.h"
#include "audit/verify.h"

struct story {
    struct stored stored;
    struct judgement judgement;
    json_t *summary; /* as from stored_summarize() */
    json_t *events;  /* a line that is no event has become one of the type "record.damaged" */
    json_t *marks;   /* for each event, the gravest tone of a finding that points at it */
    int64_t began;
};

/* `name` is as for stored_open(). An altered record is read too. Call story_free() in any case. */
bool story_read(struct story *story, const struct home *home, const char *name,
                const char *key_file, struct error *error);
void story_free(struct story *story);
#define autostory __attribute__((cleanup(story_free)))

/* The first event of a type, or NULL. */
json_t *story_find(const struct story *story, const char *type);

/* The tone that findings give to the event at this index; TONE_PLAIN if none points at it. */
enum tone story_mark(const struct story *story, size_t index);

/* Seconds from the start of the record. */
double story_elapsed(const struct story *story, const json_t *event);

/* The verdict, or "running"; but "altered" if the record cannot be believed. */
const char *story_verdict(const struct story *story);

/* In timeline.c and report.c. Errors show in ferror(). */
void timeline_write(const struct story *story, FILE *out);
void report_write(const struct story *story, FILE *out);
